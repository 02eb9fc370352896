/* NumPy's rule for the shapes of a matrix product, for the float and the integer operators. */
#ifndef QD_OPS_NN_MATMUL_SHAPE_H
#define QD_OPS_NN_MATMUL_SHAPE_H

#include "graph/tensor.h"

typedef struct qd_matmul_shape {
    size_t count; /* Of matrices in the output. Where there is only one B, all of A's rows form one tall matrix. */
    size_t m;
    size_t n;
    size_t k;
    qd_shape output;
    qd_shape batch;
    size_t a_strides[QD_MAX_RANK]; /* In matrices, along the axes of `batch`. */
    size_t b_strides[QD_MAX_RANK];
} qd_matmul_shape;

qd_status qd_matmul_shape_infer(const qd_shape *a, const qd_shape *b, qd_matmul_shape *shape, qd_error *err);

/* Likewise, but keeps the matrices of A apart, as they must be if they are stored transposed. */
qd_status qd_matmul_shape_infer_apart(const qd_shape *a, const qd_shape *b, qd_matmul_shape *shape, qd_error *err);

typedef struct qd_matrix_pair {
    size_t a;
    size_t b;
} qd_matrix_pair;

/* Which matrices of the operands make matrix `index` of the output. */
qd_matrix_pair qd_matmul_operands(const qd_matmul_shape *shape, size_t index);

#endif
