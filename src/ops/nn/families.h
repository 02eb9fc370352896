/* The layers of neural networks, in floating point. */
#define QD_NN_FAMILIES(X) X(conv) X(gelu) X(layout) X(matmul) X(normalize) X(pool) X(softmax) X(tap)
