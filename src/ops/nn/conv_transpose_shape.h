/* A transposed convolution as a matrix product for each group and then a scatter, for the float and the integer
 * operators. Each input pixel, times the weights, gives a row of *terms*, laid out [group][tap][channel of the group].
 * Each output pixel is the sum of the terms that land on it. */
#ifndef QD_OPS_NN_CONV_TRANSPOSE_SHAPE_H
#define QD_OPS_NN_CONV_TRANSPOSE_SHAPE_H

#include "base/threads.h"
#include "ops/nn/conv_shape.h"

#define QD_CONV_TRANSPOSE_ATTRIBUTES QD_CONV_ATTRIBUTES " output_padding:ints output_shape:ints"

typedef struct qd_conv_transpose_shape {
    qd_window window; /* Of the convolution that this reverses: its `input` is the output here. */
    size_t groups;
    size_t input_channels;
    size_t output_channels;
    size_t m;           /* Input pixels, in all images. */
    size_t n;           /* Taps, times the output channels of a group. */
    size_t k;           /* Input channels of a group. */
    size_t terms_bytes; /* Of m rows of `groups * n` terms, each of 32 bits. */
    qd_shape output;
} qd_conv_transpose_shape;

/* An operator's `check`. */
qd_status qd_conv_transpose_check(const qd_node *node, qd_error *err);

/* All three shapes are channels-last, so the weights are a k by n matrix for each group. `bias` may be NULL. */
qd_status qd_conv_transpose_shape_infer(const qd_node *node, const qd_shape *input, const qd_shape *weights,
                                        const qd_tensor *bias, qd_conv_transpose_shape *shape, qd_error *err);

typedef struct qd_transposed_terms {
    const qd_conv_transpose_shape *shape;
    qd_dtype dtype; /* Of the three arrays: QD_F32, or QD_I32, whose sums wrap. */
    const void *terms;
    const void *bias; /* One for each output channel; may be NULL. */
    void *output;     /* Overwritten. */
} qd_transposed_terms;

void qd_conv_transpose_scatter(const qd_transposed_terms *scatter, qd_threads *threads);

#endif
