/* The layers of neural networks, in floating point. */
#define QD_NN_FAMILIES(X)
