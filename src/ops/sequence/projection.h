/* The product that a larger operator makes with its own weights: y = x W + bias, for dense rows of x and y.
 * The weights are float32, for SGEMM, or 8-bit codes, for QGEMM. */
#ifndef QD_OPS_SEQUENCE_PROJECTION_H
#define QD_OPS_SEQUENCE_PROJECTION_H

#include "graph/tensor.h"
#include "kernels/qgemm/qgemm.h"
#include "kernels/sgemm/sgemm.h"

/* Weights in the form that their kernels like best. Zeroed, it holds none. */
typedef struct qd_packed_projection {
    float *floats;
    qd_packed_weights *codes;
} qd_packed_projection;

typedef struct qd_projection {
    size_t inputs;
    size_t outputs;
    const float *bias; /* May be NULL. */
    qd_packed_projection packed;

    bool is_quantized;
    const float *floats;
    bool is_transposed; /* Whether `floats` has a row for each output. */
    qd_qgemm_b codes;
    const float *scales;
    size_t scale_step; /* 1, or 0 if all outputs share one. */
} qd_projection;

/* Reads only the sizes and the weights, with their zero points. */
qd_status qd_projection_pack(const qd_projection *projection, qd_packed_projection *packed, qd_error *err);
void qd_packed_projection_deinit(qd_packed_projection *packed);

/* Checks the sizes, and gives the scratch for `rows` rows, as a multiple of QD_ALIGNMENT. Reads no pointer. */
qd_status qd_projection_plan(const qd_projection *projection, size_t rows, const qd_threads *threads,
                             size_t *scratch_bytes, qd_error *err);

typedef struct qd_projected_rows {
    size_t count;
    const void *x;
    /* Of x, which is then codes, like the weights. If it is NULL, x is float32; for quantized weights, that is first
     * quantized over its own range, as by DynamicQuantizeLinear. */
    const qd_coding *coding;
    float *y;
} qd_projected_rows;

void qd_project(const qd_projection *projection, qd_projected_rows rows, qd_threads *threads, void *scratch);

#endif
