/* Products of float32 matrices: C = activation(alpha A B + bias + residual). For a constant B, packed.h is faster.
 * OpenBLAS multiplies each block on one thread; the blocks of a whole batch share one parallel loop. They do not
 * depend on the number of threads, so neither do the results. */
#ifndef QD_KERNELS_SGEMM_SGEMM_H
#define QD_KERNELS_SGEMM_SGEMM_H

#include "base/threads.h"
#include "kernels/qgemm/output_stage.h"
#include "kernels/window.h"

typedef struct qd_sgemm_operand {
    const float *data;
    size_t stride;
    bool transposed;
} qd_sgemm_operand;

typedef struct qd_sgemm_problem {
    qd_sgemm_operand a;
    qd_sgemm_operand b;
    float *c;
    size_t c_stride;
    float alpha;
    const float *bias; /* One for each column; may be NULL. */
    bool accumulates;  /* Whether C holds a term to add to; if so there is no bias. */
    qd_activation activation;
    const float *residual; /* Laid out like C; may be NULL. */
} qd_sgemm_problem;

typedef struct qd_sgemm_size {
    size_t count;
    size_t m;
    size_t n;
    size_t k;
    /* If set, the rows of A are patches: its data is channels-last images, and its stride the floats in a pixel. */
    const qd_window *window;
} qd_sgemm_size;

/* Fills in problem `index`. It is called from several threads, once for each block. */
typedef void qd_sgemm_describe(const void *context, size_t index, qd_sgemm_problem *problem);

/* Fails if a side is longer than OpenBLAS can count. */
qd_status qd_sgemm_check(const qd_sgemm_size *size, qd_error *err);

size_t qd_sgemm_scratch_bytes(const qd_sgemm_size *size, const qd_threads *threads);

void qd_sgemm(const qd_sgemm_size *size, qd_sgemm_describe *describe, const void *context, qd_threads *threads,
              void *scratch);

#endif
