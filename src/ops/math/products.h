/* A batch of products of dense matrices, C = A B, in float32, float64 or 64-bit integers, which wrap. */
#ifndef QD_OPS_MATH_PRODUCTS_H
#define QD_OPS_MATH_PRODUCTS_H

#include "graph/tensor.h"
#include "kernels/sgemm/sgemm.h"

/* Matrices that lie one after another. */
typedef struct qd_matrices {
    const void *data;
    size_t row_stride;
    size_t column_stride;
    bool is_transposed;
} qd_matrices;

typedef struct qd_products {
    qd_dtype dtype;
    qd_sgemm_size size; /* No side is 0. */
    qd_matrices a;
    qd_matrices b;
    void *c;
} qd_products;

/* Checks the size, and says how much scratch a run needs. It reads no elements. */
qd_status qd_products_plan(const qd_products *batch, const qd_threads *threads, size_t *scratch_bytes, qd_error *err);

void qd_products_run(const qd_products *batch, qd_threads *threads, void *scratch);

#endif
