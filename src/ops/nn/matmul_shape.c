#include "ops/nn/matmul_shape.h"

#include "base/numbers.h"
#include "ops/shared/broadcast.h"
#include "ops/shared/common.h"

static qd_shape batch_of(const qd_shape *operand)
{
    qd_shape batch = *operand;
    batch.rank = QD_MAX(operand->rank - 2, 0);
    return batch;
}

qd_status qd_matmul_shape_infer_apart(const qd_shape *a, const qd_shape *b, qd_matmul_shape *shape, qd_error *err)
{
    if (a->rank == 0 || b->rank == 0 || a->dims[a->rank - 1] != b->dims[QD_MAX(b->rank - 2, 0)])
        return qd_fail(err, QD_INVALID_DATA, "shapes %s and %s cannot be multiplied", qd_shape_format(a).text,
                       qd_shape_format(b).text);
    qd_shape a_batch = batch_of(a);
    qd_shape b_batch = batch_of(b);
    *shape = (qd_matmul_shape){
        .m = a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1,
        .n = b->rank > 1 ? (size_t)b->dims[b->rank - 1] : 1,
        .k = (size_t)a->dims[a->rank - 1],
        .batch = a_batch,
    };
    QD_TRY(qd_broadcast_shape(&shape->batch, &b_batch, err));

    /* A vector's missing axis is missing from the output too. */
    shape->output = shape->batch;
    if (a->rank > 1)
        shape->output.dims[shape->output.rank++] = (int64_t)shape->m;
    if (b->rank > 1)
        shape->output.dims[shape->output.rank++] = (int64_t)shape->n;
    QD_TRY(qd_shape_check(&shape->output, QD_INVALID_DATA, err));

    shape->count = qd_shape_count(&shape->batch);
    for (int axis = 0; axis < shape->batch.rank; axis++) {
        shape->a_strides[axis] = (size_t)qd_broadcast_stride(&a_batch, shape->batch.rank, axis);
        shape->b_strides[axis] = (size_t)qd_broadcast_stride(&b_batch, shape->batch.rank, axis);
    }
    return QD_OK;
}

qd_status qd_matmul_shape_infer(const qd_shape *a, const qd_shape *b, qd_matmul_shape *shape, qd_error *err)
{
    QD_TRY(qd_matmul_shape_infer_apart(a, b, shape, err));
    qd_shape b_batch = batch_of(b);
    if (qd_shape_count(&b_batch) == 1) {
        shape->m *= shape->count;
        shape->count = 1;
        shape->batch.rank = 0;
    }
    return QD_OK;
}

qd_matrix_pair qd_matmul_operands(const qd_matmul_shape *shape, size_t index)
{
    qd_matrix_pair pair = {0, 0};
    for (int axis = shape->batch.rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)shape->batch.dims[axis];
        pair.a += index % size * shape->a_strides[axis];
        pair.b += index % size * shape->b_strides[axis];
        index /= size;
    }
    return pair;
}
