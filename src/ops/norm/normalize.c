/* LayerNormalization, and BatchNormalization for inference. */
#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/shared/broadcast.h"
#include "ops/shared/common.h"
#include "ops/shared/float32.h"
#include "ops/shared/strided.h"

typedef struct layer_rows {
    size_t count;
    size_t length;
    float epsilon;
    /* A gain or bias that is not simply one value for each element of a row is spread out in scratch first:
     * over one row if that is enough, else over all of them. */
    struct row_operand {
        bool is_spread;
        size_t offset;
        size_t row_stride;
        qd_walk walk;
    } operands[2];
} layer_rows;

static qd_status plan_operand(qd_call *call, size_t slot, int axis, qd_error *err)
{
    const qd_shape *x = &call->inputs[0]->shape;
    const qd_shape *own = &call->inputs[slot]->shape;
    layer_rows *rows = call->params;
    qd_shape both = *x;
    if (qd_broadcast_shape(&both, own, err) != QD_OK || !qd_shape_equal(&both, x))
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, which does not broadcast to %s", slot,
                       qd_shape_format(own).text, qd_shape_format(x).text);

    bool varies_by_row = qd_shape_product(own, 0, own->rank - (x->rank - axis)) != 1;
    struct row_operand *operand = &rows->operands[slot - 1];
    operand->is_spread = varies_by_row || qd_shape_count(own) != rows->length;
    if (!operand->is_spread)
        return QD_OK;
    for (int i = x->rank - 1; i >= (varies_by_row ? 0 : axis); i--)
        qd_copy_wrap(&operand->walk, x->dims[i], qd_broadcast_stride(own, x->rank, i));
    operand->row_stride = varies_by_row ? rows->length : 0;
    operand->offset = call->scratch_bytes / sizeof(float);
    call->scratch_bytes += qd_walk_count(&operand->walk) * sizeof(float);
    return QD_OK;
}

static qd_status infer_layer(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    layer_rows *rows = call->params;
    int axis;
    QD_TRY(qd_expect_all_float32(call, err));
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), shape->rank, &axis, err));
    rows->count = qd_shape_product(shape, 0, axis);
    rows->length = qd_shape_product(shape, axis, shape->rank);
    rows->epsilon = qd_attr_float(call->node, "epsilon", 1e-5F);
    QD_TRY(plan_operand(call, 1, axis, err));
    if (qd_call_input(call, 2))
        QD_TRY(plan_operand(call, 2, axis, err));

    qd_shape statistics = *shape;
    for (int i = axis; i < shape->rank; i++)
        statistics.dims[i] = 1;
    qd_call_set_output(call, 0, QD_F32, shape);
    qd_call_set_output(call, 1, QD_F32, &statistics);
    qd_call_set_output(call, 2, QD_F32, &statistics);
    return QD_OK;
}

static const float *operand_row(const qd_call *call, size_t slot, size_t row)
{
    const struct row_operand *operand = &((const layer_rows *)call->params)->operands[slot - 1];
    if (!operand->is_spread)
        return qd_input_data(call, slot);
    return (const float *)call->scratch + operand->offset + row * operand->row_stride;
}

static void normalize_rows(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const layer_rows *rows = call->params;
    const qd_kernels *kernels = qd_active_kernels();
    const qd_tensor *means = qd_call_output(call, 1);
    const qd_tensor *inverse_deviations = qd_call_output(call, 2);
    for (size_t row = begin; row < end; row++) {
        qd_layer_norm norm = {operand_row(call, 1, row), operand_row(call, 2, row), rows->length, rows->epsilon};
        qd_moments moments =
            kernels->floats.layer_norm(&norm, (const float *)call->inputs[0]->data + row * rows->length,
                                       (float *)call->outputs[0]->data + row * rows->length);
        if (means)
            ((float *)means->data)[row] = moments.mean;
        if (inverse_deviations)
            ((float *)inverse_deviations->data)[row] = moments.inverse_deviation;
    }
}

static qd_status run_layer(const qd_call *call, qd_error *err)
{
    (void)err;
    const layer_rows *rows = call->params;
    for (size_t i = 0; i < QD_COUNT(rows->operands); i++) {
        const struct row_operand *operand = &rows->operands[i];
        if (operand->is_spread)
            qd_copy(NULL, &operand->walk, QD_F32, call->inputs[i + 1]->data, (float *)call->scratch + operand->offset);
    }
    qd_parallel_ranges(call->threads, rows->count, qd_grain(rows->length), normalize_rows, (void *)call);
    return QD_OK;
}

static qd_status check_layer(const qd_node *node, qd_error *err)
{
    if (qd_attr_int(node, "stash_type", QD_F32) != QD_F32 && (qd_node_output(node, 1) || qd_node_output(node, 2)))
        return qd_fail(err, QD_UNSUPPORTED, "statistics are given only as float32, which 'stash_type' is not");
    return QD_OK;
}

static qd_status check_batch(const qd_node *node, qd_error *err)
{
    if (qd_attr_int(node, "training_mode", 0) != 0 || qd_node_output(node, 1) || qd_node_output(node, 2))
        return qd_fail(err, QD_UNSUPPORTED, "'training_mode' is not supported: export the model for inference");
    return QD_OK;
}

static size_t channels_of(const qd_shape *shape)
{
    return shape->rank > 1 ? (size_t)shape->dims[1] : 1;
}

static qd_status infer_batch(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    QD_TRY(qd_expect_all_float32(call, err));
    for (size_t slot = 1; slot < 5; slot++)
        if (qd_tensor_count(call->inputs[slot]) != channels_of(shape))
            return qd_fail(err, QD_INVALID_DATA, "input %zu has %zu values for %zu channels", slot,
                           qd_tensor_count(call->inputs[slot]), channels_of(shape));
    qd_call_set_output(call, 0, QD_F32, shape);
    return QD_OK;
}

static size_t plane_size(const qd_shape *shape)
{
    return qd_shape_product(shape, 2, shape->rank);
}

static void normalize_planes(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const qd_shape *shape = &call->inputs[0]->shape;
    const float *gains = call->inputs[1]->data;
    const float *biases = call->inputs[2]->data;
    const float *means = call->inputs[3]->data;
    const float *variances = call->inputs[4]->data;
    float epsilon = qd_attr_float(call->node, "epsilon", 1e-5F);
    size_t size = plane_size(shape);
    for (size_t plane = begin; plane < end; plane++) {
        size_t channel = plane % channels_of(shape);
        float gain = gains[channel] / sqrtf(variances[channel] + epsilon);
        float mean = means[channel];
        float bias = biases[channel];
        const float *x = (const float *)call->inputs[0]->data + plane * size;
        float *y = (float *)call->outputs[0]->data + plane * size;
        for (size_t i = 0; i < size; i++)
            y[i] = (x[i] - mean) * gain + bias;
    }
}

static qd_status run_batch(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_shape *shape = &call->inputs[0]->shape;
    size_t size = plane_size(shape);
    qd_parallel_ranges(call->threads, qd_shape_count(shape) / size, qd_grain(size), normalize_planes, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "LayerNormalization",
        .inputs = {2, 3},
        .outputs = {1, 3},
        .attributes = "axis:int epsilon:float stash_type:int",
        .params_bytes = sizeof(layer_rows),
        .check = check_layer,
        .infer = infer_layer,
        .run = run_layer,
    },
    {
        .name = "BatchNormalization",
        .inputs = {5, 5},
        .outputs = {1, 3},
        .attributes = "epsilon:float momentum:float training_mode:int",
        .check = check_batch,
        .infer = infer_batch,
        .run = run_batch,
    },
};

const qd_op_family qd_ops_normalize = {ops, QD_COUNT(ops)};
