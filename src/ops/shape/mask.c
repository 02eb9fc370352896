/* Operators that mark out a part of a tensor: a triangle, a diagonal, or one place in each row. */
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/strided.h"

/* Trilu */

static qd_status check_trilu(const qd_node *node, qd_error *err)
{
    return qd_check_flag(node, "upper", err);
}

static qd_status infer_trilu(qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    if (input->shape.rank < 2)
        return qd_fail(err, QD_INVALID_DATA, "%s holds no matrix", qd_shape_format(&input->shape).text);
    QD_TRY(qd_expect_indices(call, 1, err));
    qd_call_set_output(call, 0, input->dtype, &input->shape);
    return qd_expect_scalar(call, 1, err);
}

static qd_status run_trilu(const qd_call *call, qd_error *err)
{
    const qd_tensor *output = call->outputs[0];
    int64_t rows = output->shape.dims[output->shape.rank - 2];
    int64_t columns = output->shape.dims[output->shape.rank - 1];
    int64_t all_rows = (int64_t)qd_tensor_count(output) / columns;
    bool keeps_upper = qd_attr_int(call->node, "upper", 1);
    int64_t diagonal = 0;
    QD_TRY(qd_read_integer(call, 1, &diagonal, err));
    diagonal = QD_CLAMP(diagonal, -rows, columns);

    qd_copy_whole(call->threads, call->inputs[0], output->data);
    for (int64_t row = 0; row < all_rows; row++) {
        int64_t border = QD_CLAMP(row % rows + diagonal + !keeps_upper, 0, columns);
        int64_t cleared = keeps_upper ? border : columns - border;
        memset(qd_element(output, row * columns + (keeps_upper ? 0 : border)), 0,
               (size_t)cleared * qd_dtype_bytes(output->dtype));
    }
    return QD_OK;
}

/* EyeLike */

static qd_status check_eye(const qd_node *node, qd_error *err)
{
    return qd_check_dtype_attr(node, "dtype", err);
}

static qd_status infer_eye(qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    if (input->shape.rank != 2)
        return qd_fail(err, QD_INVALID_DATA, "%s is no matrix", qd_shape_format(&input->shape).text);
    qd_call_set_output(call, 0, (qd_dtype)qd_attr_int(call->node, "dtype", input->dtype), &input->shape);
    return QD_OK;
}

static qd_status run_eye(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_tensor *output = call->outputs[0];
    int64_t rows = output->shape.dims[0];
    int64_t columns = output->shape.dims[1];
    int64_t diagonal = qd_attr_int(call->node, "k", 0);
    diagonal = QD_CLAMP(diagonal, -rows, columns);
    memset(output->data, 0, qd_tensor_bytes(output));
    for (int64_t row = QD_MAX(0, -diagonal); row < rows && row + diagonal < columns; row++)
        qd_convert(QD_I64, &(int64_t){1}, output->dtype, qd_element(output, row * columns + row + diagonal), 1);
    return QD_OK;
}

/* OneHot. Its params are the new axis. */

enum {
    INDICES,
    DEPTH,
    OFF_AND_ON
};

static qd_status infer_one_hot(qd_call *call, qd_error *err)
{
    const qd_shape *indices = &call->inputs[INDICES]->shape;
    const qd_tensor *values = call->inputs[OFF_AND_ON];
    int *axis = call->params;
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), indices->rank + 1, axis, err));
    QD_TRY(qd_expect_scalar(call, DEPTH, err));
    if (qd_tensor_count(values) != 2)
        return qd_fail(err, QD_INVALID_DATA, "there are %zu values, and must be two", qd_tensor_count(values));
    qd_shape shape = {0};
    QD_TRY(qd_append_dims(&shape, indices, 0, *axis, err));
    QD_TRY(qd_append_dims(&shape, &QD_SHAPE(qd_tensor_int(call->inputs[DEPTH], 0)), 0, 1, err));
    QD_TRY(qd_append_dims(&shape, indices, *axis, indices->rank, err));
    qd_call_set_output(call, 0, values->dtype, &shape);
    return QD_OK;
}

static qd_status run_one_hot(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_tensor *output = call->outputs[0];
    const qd_tensor *values = call->inputs[OFF_AND_ON];
    qd_around around = qd_around_axis(&output->shape, *(const int *)call->params);
    int64_t depth = (int64_t)around.length;
    qd_fill(output->dtype, values->data, output->data, qd_tensor_count(output));
    for (size_t i = 0; i < around.outer * around.inner; i++) {
        int64_t index = qd_tensor_int(call->inputs[INDICES], i);
        if (index < -depth || index >= depth)
            continue;
        size_t hot = (size_t)(index < 0 ? index + depth : index);
        size_t place = (i / around.inner * around.length + hot) * around.inner + i % around.inner;
        qd_fill(output->dtype, qd_element(values, 1), qd_element(output, (ptrdiff_t)place), 1);
    }
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "Trilu",
        .inputs = {1, 2},
        .outputs = {1, 1},
        .attributes = "upper:int",
        .check = check_trilu,
        .infer = infer_trilu,
        .run = run_trilu,
    },
    {
        .name = "EyeLike",
        .inputs = {1, 1},
        .outputs = {1, 1},
        .attributes = "dtype:int k:int",
        .check = check_eye,
        .infer = infer_eye,
        .run = run_eye,
    },
    {
        .name = "OneHot",
        .inputs = {3, 3},
        .outputs = {1, 1},
        .attributes = "axis:int",
        .shape_inputs = QD_SLOT(DEPTH),
        .params_bytes = sizeof(int),
        .infer = infer_one_hot,
        .run = run_one_hot,
    },
};

const qd_op_family qd_ops_mask = {ops, QD_COUNT(ops)};
