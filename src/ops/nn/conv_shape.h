/* A convolution as a matrix product for each group, for the float and the integer operators. */
#ifndef QD_OPS_NN_CONV_SHAPE_H
#define QD_OPS_NN_CONV_SHAPE_H

#include "ops/nn/window_shape.h"

#define QD_CONV_ATTRIBUTES QD_WINDOW_ATTRIBUTES " kernel_shape:ints group:int"

typedef struct qd_conv_shape {
    qd_window window;
    bool has_patches; /* False if the input's pixels are the rows of A as they lie. */
    size_t groups;
    size_t input_channels;
    size_t output_channels;
    size_t m; /* Output pixels, in all images. */
    size_t n; /* Output channels of a group. */
    size_t k; /* Taps, times the input channels of a group. */
    qd_shape output;
} qd_conv_shape;

/* Fails unless channels-last weights agree with the node's 'kernel_shape' and 'group'. */
qd_status qd_conv_check_weights(const qd_node *node, const qd_shape *weights, qd_error *err);

/* All three shapes are channels-last. `bias` may be NULL. */
qd_status qd_conv_shape_infer(const qd_node *node, const qd_shape *input, const qd_shape *weights,
                              const qd_tensor *bias, qd_conv_shape *shape, qd_error *err);

#endif
