/* Depthwise convolution in float32, channels-last: each output channel is made from one input channel. */
#ifndef QD_KERNELS_SGEMM_DEPTHWISE_H
#define QD_KERNELS_SGEMM_DEPTHWISE_H

#include "kernels/sgemm/sgemm.h"

typedef struct qd_float_depthwise {
    const qd_window *window;
    size_t images;
    size_t channels;   /* Of the input. */
    size_t multiplier; /* Output channels for each of those. */

    const float *input;
    const float *weights;  /* From qd_float_depthwise_pack. */
    const float *bias;     /* May be NULL. */
    const float *residual; /* Laid out like the output; may be NULL. */
    float *output;
    qd_activation activation;
} qd_float_depthwise;

/* From [filter][tap] to [tap][filter]. Free the result with qd_free; it is NULL if memory is short. */
float *qd_float_depthwise_pack(const float *weights, size_t filters, size_t taps);

/* Reads only the window and the three sizes. Fails if no memory could hold that much. */
qd_status qd_float_depthwise_scratch(const qd_float_depthwise *conv, const qd_threads *threads, size_t *bytes,
                                     qd_error *err);

void qd_float_depthwise_run(const qd_float_depthwise *conv, qd_threads *threads, void *scratch);

#endif
