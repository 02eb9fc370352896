/* Operators that move the steps of each sequence in a batch by a number of its own. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/strided.h"

static qd_status expect_one_each(const qd_call *call, size_t slot, int64_t batch, qd_error *err)
{
    const qd_tensor *numbers = qd_call_input(call, slot);
    if (numbers && !qd_shape_equal(&numbers->shape, &QD_SHAPE(batch)))
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, for a batch of %" PRId64, slot,
                       qd_shape_format(&numbers->shape).text, batch);
    return qd_expect_indices(call, slot, err);
}

/* ReverseSequence */

static qd_status check_reverse(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_flag(node, "batch_axis", err));
    QD_TRY(qd_check_flag(node, "time_axis", err));
    if (qd_attr_int(node, "batch_axis", 1) == qd_attr_int(node, "time_axis", 0))
        return qd_fail(err, QD_INVALID_MODEL, "attributes 'batch_axis' and 'time_axis' must differ");
    return QD_OK;
}

static qd_status infer_reverse(qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    if (input->shape.rank < 2)
        return qd_fail(err, QD_INVALID_DATA, "%s has no axes of batch and time", qd_shape_format(&input->shape).text);
    qd_call_set_output(call, 0, input->dtype, &input->shape);
    return expect_one_each(call, 1, input->shape.dims[qd_attr_int(call->node, "batch_axis", 1)], err);
}

static qd_status run_reverse(const qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    int time_axis = (int)qd_attr_int(call->node, "time_axis", 0);
    int64_t steps = input->shape.dims[time_axis];
    ptrdiff_t step_stride = qd_stride(&input->shape, time_axis);
    size_t step_bytes = (size_t)qd_stride(&input->shape, 1) * qd_dtype_bytes(input->dtype);
    for (int64_t row = 0; row < input->shape.dims[!time_axis]; row++) {
        int64_t length = qd_tensor_int(call->inputs[1], (size_t)row);
        if (length < 0 || length > steps)
            return qd_fail(err, QD_INVALID_DATA, "length %" PRId64 " is out of range [0, %" PRId64 "]", length, steps);
        ptrdiff_t first = row * qd_stride(&input->shape, !time_axis);
        for (int64_t step = 0; step < steps; step++) {
            int64_t source = step < length ? length - 1 - step : step;
            memcpy(qd_element(call->outputs[0], first + step * step_stride),
                   qd_element(input, first + source * step_stride), step_bytes);
        }
    }
    return QD_OK;
}

/* TensorScatter. Its params are the axis of the steps. */

enum {
    CACHE,
    UPDATE,
    STARTS
};

static const char *const write_modes[] = {"linear", "circular", NULL};

static qd_status check_write(const qd_node *node, qd_error *err)
{
    return qd_check_word(node, "mode", write_modes, err);
}

static qd_status infer_write(qd_call *call, qd_error *err)
{
    const qd_tensor *cache = call->inputs[CACHE];
    const qd_shape *update = &call->inputs[UPDATE]->shape;
    int *axis = call->params;
    QD_TRY(qd_expect_dtype(call, UPDATE, cache->dtype, err));
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -2), cache->shape.rank, axis, err));
    if (*axis == 0)
        return qd_fail(err, QD_INVALID_MODEL, "attribute 'axis' may not name the axis of the batch");
    qd_shape across = *update;
    across.dims[*axis] = cache->shape.dims[*axis];
    if (!qd_shape_equal(&across, &cache->shape) || update->dims[*axis] > cache->shape.dims[*axis])
        return qd_fail(err, QD_INVALID_DATA, "an update of shape %s does not fit a cache of shape %s",
                       qd_shape_format(update).text, qd_shape_format(&cache->shape).text);
    qd_call_set_output(call, 0, cache->dtype, &cache->shape);
    return expect_one_each(call, STARTS, cache->shape.dims[0], err);
}

static qd_status find_start(const qd_call *call, size_t row, int64_t room, int64_t steps, size_t *start, qd_error *err)
{
    int64_t given = qd_call_input(call, STARTS) ? qd_tensor_int(call->inputs[STARTS], row) : 0;
    bool is_circular = qd_word_index(call->node, "mode", write_modes);
    if (given < 0 || (!is_circular && given > room - steps))
        return qd_fail(err, QD_INVALID_DATA,
                       "cannot write %" PRId64 " steps from %" PRId64 " on, in a cache of %" PRId64, steps, given,
                       room);
    *start = (size_t)(given % room);
    return QD_OK;
}

static qd_status run_write(const qd_call *call, qd_error *err)
{
    const qd_tensor *cache = call->inputs[CACHE];
    int axis = *(const int *)call->params;
    qd_around room = qd_around_axis(&cache->shape, axis);
    size_t steps = (size_t)call->inputs[UPDATE]->shape.dims[axis];
    size_t step_bytes = room.inner * qd_dtype_bytes(cache->dtype);
    size_t sequences_per_row = qd_shape_product(&cache->shape, 1, axis);
    qd_copy_whole(call->threads, cache, call->outputs[0]->data);
    for (size_t i = 0; i < room.outer && steps > 0; i++) {
        size_t start = 0;
        QD_TRY(find_start(call, i / sequences_per_row, (int64_t)room.length, (int64_t)steps, &start, err));
        const char *from = (const char *)call->inputs[UPDATE]->data + i * steps * step_bytes;
        char *to = (char *)call->outputs[0]->data + i * room.length * step_bytes;
        size_t before_end = QD_MIN(steps, room.length - start);
        memcpy(to + start * step_bytes, from, before_end * step_bytes);
        memcpy(to, from + before_end * step_bytes, (steps - before_end) * step_bytes);
    }
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "ReverseSequence",
        .inputs = {2, 2},
        .outputs = {1, 1},
        .attributes = "batch_axis:int time_axis:int",
        .flags = QD_OP_KEEPS_SCALE,
        .check = check_reverse,
        .infer = infer_reverse,
        .run = run_reverse,
    },
    {
        .name = "TensorScatter",
        .inputs = {2, 3},
        .outputs = {1, 1},
        .attributes = "axis:int mode:string",
        .params_bytes = sizeof(int),
        .check = check_write,
        .infer = infer_write,
        .run = run_write,
    },
};

const qd_op_family qd_ops_steps = {ops, QD_COUNT(ops)};
