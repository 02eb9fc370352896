/* The layers of neural networks, in floating point. */
#define QD_NN_FAMILIES(X) X(conv) X(conv_transpose) X(gelu) X(layout) X(matmul) X(softmax) X(tap)
