/* The part of the dispatch table (kernels.h) that takes and gives floats. */
#ifndef QD_KERNELS_FLOAT_KERNELS_H
#define QD_KERNELS_FLOAT_KERNELS_H

#include <stddef.h>

typedef struct qd_layer_norm {
    const float *gains;
    const float *biases; /* May be NULL. */
    size_t count;
    float epsilon;
} qd_layer_norm;

typedef struct qd_moments {
    float mean;
    float inverse_deviation;
} qd_moments;

typedef struct qd_float_kernels {
    /* Vectors. An output may be exactly the input. */
    void (*gelu)(const float *values, size_t count, float *results);
    void (*softmax)(const float *values, size_t count, float *results);
    qd_moments (*layer_norm)(const qd_layer_norm *norm, const float *values, float *results);
} qd_float_kernels;

#endif
