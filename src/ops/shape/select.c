/* Compress and NonZero, whose outputs are as long as a mask has elements that are not zero. */
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

/* Among the first `count` elements. */
static size_t count_true(const qd_tensor *mask, size_t count)
{
    size_t found = 0;
    qd_chunk chunk;
    for (size_t done = 0; done < count; done += QD_CHUNK) {
        size_t length = QD_MIN(count - done, (size_t)QD_CHUNK);
        const uint8_t *flags = qd_elements_as(mask, (ptrdiff_t)done, length, QD_BOOL, &chunk);
        for (size_t i = 0; i < length; i++)
            found += flags[i] != 0;
    }
    return found;
}

static qd_status infer_non_zero(qd_call *call, qd_error *err)
{
    (void)err;
    const qd_tensor *input = call->inputs[0];
    int64_t found = (int64_t)count_true(input, qd_tensor_count(input));
    qd_call_set_output(call, 0, QD_I64, &QD_SHAPE(input->shape.rank, found));
    return QD_OK;
}

static qd_status run_non_zero(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_tensor *input = call->inputs[0];
    size_t count = qd_tensor_count(input);
    int64_t found = call->outputs[0]->shape.dims[1];
    int64_t *column = call->outputs[0]->data;
    int64_t places[QD_MAX_RANK] = {0};
    qd_chunk chunk;
    for (size_t done = 0; done < count; done += QD_CHUNK) {
        size_t length = QD_MIN(count - done, (size_t)QD_CHUNK);
        const uint8_t *flags = qd_elements_as(input, (ptrdiff_t)done, length, QD_BOOL, &chunk);
        for (size_t i = 0; i < length; i++) {
            for (int axis = 0; flags[i] && axis < input->shape.rank; axis++)
                column[axis * found] = places[axis];
            column += flags[i] != 0;
            for (int axis = input->shape.rank - 1; axis >= 0 && ++places[axis] == input->shape.dims[axis]; axis--)
                places[axis] = 0;
        }
    }
    return QD_OK;
}

/* Its params are the input around the axis. A condition that is too short is false for the rest. */
static qd_status infer_compress(qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    const qd_tensor *condition = call->inputs[1];
    QD_TRY(qd_expect_dtype(call, 1, QD_BOOL, err));
    qd_shape shape = qd_attr_find(call->node, "axis") ? input->shape : QD_SHAPE((int64_t)qd_tensor_count(input));
    int axis = 0;
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", 0), shape.rank, &axis, err));
    qd_around *around = call->params;
    *around = qd_around_axis(&shape, axis);

    size_t count = qd_tensor_count(condition);
    size_t found = count_true(condition, count);
    if (condition->shape.rank != 1 || (count > around->length && found > count_true(condition, around->length)))
        return qd_fail(err, QD_INVALID_DATA, "a condition of shape %s does not fit an axis of %zu",
                       qd_shape_format(&condition->shape).text, around->length);
    shape.dims[axis] = (int64_t)found;
    qd_call_set_output(call, 0, input->dtype, &shape);
    return QD_OK;
}

static qd_status run_compress(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_around *around = call->params;
    const uint8_t *flags = call->inputs[1]->data;
    size_t length = QD_MIN(around->length, qd_tensor_count(call->inputs[1]));
    size_t slice_bytes = around->inner * qd_dtype_bytes(call->inputs[0]->dtype);
    const char *from = call->inputs[0]->data;
    char *to = call->outputs[0]->data;
    for (size_t outer = 0; outer < around->outer; outer++, from += around->length * slice_bytes) {
        for (size_t i = 0; i < length; i++) {
            if (flags[i]) {
                memcpy(to, from + i * slice_bytes, slice_bytes);
                to += slice_bytes;
            }
        }
    }
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "NonZero",
        .inputs = {1, 1},
        .outputs = {1, 1},
        .shape_inputs = QD_SLOT(0),
        .infer = infer_non_zero,
        .run = run_non_zero,
    },
    {
        .name = "Compress",
        .inputs = {2, 2},
        .outputs = {1, 1},
        .attributes = "axis:int",
        .flags = QD_OP_KEEPS_SCALE,
        .shape_inputs = QD_SLOT(1),
        .params_bytes = sizeof(qd_around),
        .infer = infer_compress,
        .run = run_compress,
    },
};

const qd_op_family qd_ops_select = {ops, QD_COUNT(ops)};
