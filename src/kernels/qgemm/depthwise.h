/* Depthwise convolution of 8-bit, channels-last images: each filter reads one channel. As a matrix product that would
 * have one useful column in sixteen, so it has a driver of its own, which shares QGEMM's output stage and promises. */
#ifndef QD_KERNELS_QGEMM_DEPTHWISE_H
#define QD_KERNELS_QGEMM_DEPTHWISE_H

#include "base/threads.h"
#include "kernels/qgemm/output_stage.h"
#include "kernels/qgemm/weights.h"
#include "kernels/window.h"

/* Immutable, and fit for any instruction set. */
typedef struct qd_depthwise_weights qd_depthwise_weights;

/* `b` has a row for each tap, and a column for each filter. */
qd_status qd_depthwise_pack(const qd_qgemm_b *b, size_t taps, size_t filters, qd_depthwise_weights **weights,
                            qd_error *err);
void qd_depthwise_destroy(qd_depthwise_weights *weights);

typedef struct qd_depthwise_size {
    const qd_window *window;
    size_t images;
    size_t channels;
    size_t multiplier; /* Filter f reads channel f / multiplier. */
} qd_depthwise_size;

typedef struct qd_depthwise_problem {
    qd_depthwise_size size;
    const uint8_t *images;
    qd_coding coding;
    const qd_depthwise_weights *weights;
    qd_output_stage output; /* Its rows are pixels, and its columns filters. */
} qd_depthwise_problem;

/* False if the size overflows. */
bool qd_depthwise_scratch_bytes(const qd_depthwise_size *size, const qd_threads *threads, size_t *bytes);

/* The output may not be empty. `scratch` is aligned to 64 bytes. */
void qd_depthwise(const qd_depthwise_problem *problem, qd_threads *threads, void *scratch);

#endif
