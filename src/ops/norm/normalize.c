/* The normalisations that only say which axes span a slice, and how its spread is measured. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/norm/slices.h"
#include "ops/norm/strand.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"

#define ALL_SLOTS (~0U)

static qd_status start_plan(qd_call *call, qd_spread spread, float epsilon, qd_error *err)
{
    qd_slices *slices = call->params;
    slices->spread = spread;
    slices->epsilon = qd_attr_float(call->node, "epsilon", epsilon);
    qd_call_set_output(call, 0, call->inputs[0]->dtype, &call->inputs[0]->shape);
    return qd_expect_strands(call, ALL_SLOTS, err);
}

/* A node's optional outputs end with the factors. */
static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_slices *slices = call->params;
    bool has_means = slices->spread == QD_DEVIATION;
    qd_slice_tensors tensors = {
        .x = call->inputs[0],
        .gains = qd_call_input(call, 1),
        .biases = qd_call_input(call, 2),
        .y = call->outputs[0],
        .means = has_means ? qd_call_output(call, 1) : NULL,
        .factors = qd_call_output(call, has_means ? 2 : 1),
    };
    qd_slices_normalize(slices, &tensors, call->threads);
    return QD_OK;
}

/* Over the last axes */

/* Statistics are never less precise than the data or float32, so the type matters only where it is that of outputs. */
static qd_status check_stash_type(const qd_node *node, qd_error *err)
{
    int64_t code = qd_attr_int(node, "stash_type", QD_F32);
    if (!qd_dtype_is_supported(code) || !qd_dtype_is_float((qd_dtype)code))
        return qd_fail(err, QD_UNSUPPORTED, "'stash_type' is %s, which is not supported", qd_dtype_name(code));
    return QD_OK;
}

static qd_status plan_last_axes(qd_call *call, qd_spread spread, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    const qd_tensor *biases = qd_call_input(call, 2);
    int first;
    QD_TRY(start_plan(call, spread, 1e-5F, err));
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), shape->rank, &first, err));
    QD_TRY(qd_operand_broadcasts_to(call, 1, shape, err));
    QD_TRY(qd_operand_broadcasts_to(call, 2, shape, err));

    bool spans_slice[QD_MAX_RANK] = {0};
    qd_shape statistics = *shape;
    for (int axis = first; axis < shape->rank; axis++) {
        spans_slice[axis] = true;
        statistics.dims[axis] = 1;
    }
    qd_slices_plan(call->params, shape, spans_slice, &call->inputs[1]->shape,
                   biases ? &biases->shape : &QD_SCALAR_SHAPE);
    for (size_t slot = 1; slot <= 2; slot++)
        qd_call_set_output(call, slot, (qd_dtype)qd_attr_int(call->node, "stash_type", QD_F32), &statistics);
    return QD_OK;
}

static qd_status infer_layer(qd_call *call, qd_error *err)
{
    return plan_last_axes(call, QD_DEVIATION, err);
}

static qd_status infer_rms(qd_call *call, qd_error *err)
{
    QD_TRY(plan_last_axes(call, QD_ROOT_MEAN_SQUARE, err));
    call->outputs[0]->dtype = call->inputs[1]->dtype;
    return QD_OK;
}

/* Over groups of channels */

static qd_status check_group(const qd_node *node, qd_error *err)
{
    int64_t groups = qd_attr_int(node, "num_groups", 0);
    if (groups <= 0)
        return qd_fail(err, QD_INVALID_MODEL, "'num_groups' is %" PRId64 ", and must be positive", groups);
    return check_stash_type(node, err);
}

/* InstanceNormalization has a group for each channel. */
static qd_status infer_groups(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    QD_TRY(start_plan(call, QD_DEVIATION, 1e-5F, err));
    if (shape->rank < 2)
        return qd_fail(err, QD_INVALID_DATA, "an input of shape %s has no channels", qd_shape_format(shape).text);
    int64_t channels = shape->dims[1];
    int64_t groups = qd_attr_int(call->node, "num_groups", QD_MAX(channels, 1));
    if (channels % groups != 0)
        return qd_fail(err, QD_INVALID_DATA, "%" PRId64 " channels do not make %" PRId64 " equal groups", channels,
                       groups);
    QD_TRY(qd_operand_has_shape(call, 1, QD_SHAPE(channels), err));
    QD_TRY(qd_operand_has_shape(call, 2, QD_SHAPE(channels), err));
    if (channels == 0)
        return QD_OK;

    int64_t plane = (int64_t)qd_shape_product(shape, 2, shape->rank);
    qd_shape by_channel = QD_SHAPE(groups, channels / groups, 1);
    qd_slices_plan(call->params, &QD_SHAPE(shape->dims[0], groups, channels / groups, plane),
                   (const bool[]){false, false, true, true}, &by_channel, &by_channel);
    return QD_OK;
}

/* Over any axes */

static qd_status infer_mean_variance(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    QD_TRY(start_plan(call, QD_PADDED_DEVIATION, 1e-9F, err));
    static const int64_t default_axes[] = {0, 2, 3};
    size_t count;
    const int64_t *axes = qd_attr_ints(call->node, "axes", &count);
    if (!axes) {
        axes = default_axes;
        count = QD_COUNT(default_axes);
    }

    bool spans_slice[QD_MAX_RANK];
    for (int axis = 0; axis < QD_MAX_RANK; axis++)
        spans_slice[axis] = count == 0;
    for (size_t i = 0; i < count; i++) {
        int axis;
        QD_TRY(qd_resolve_axis(axes[i], shape->rank, &axis, err));
        spans_slice[axis] = true;
    }
    qd_slices_plan(call->params, shape, spans_slice, &QD_SCALAR_SHAPE, &QD_SCALAR_SHAPE);
    return QD_OK;
}

static qd_status check_lp(const qd_node *node, qd_error *err)
{
    int64_t p = qd_attr_int(node, "p", 2);
    if (p != 1 && p != 2)
        return qd_fail(err, QD_INVALID_MODEL, "'p' is %" PRId64 ", and must be 1 or 2", p);
    return QD_OK;
}

static qd_status infer_lp(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    int axis;
    QD_TRY(start_plan(call, qd_attr_int(call->node, "p", 2) == 1 ? QD_L1_NORM : QD_L2_NORM, 0, err));
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), shape->rank, &axis, err));
    bool spans_slice[QD_MAX_RANK] = {0};
    spans_slice[axis] = true;
    qd_slices_plan(call->params, shape, spans_slice, &QD_SCALAR_SHAPE, &QD_SCALAR_SHAPE);
    return QD_OK;
}

#define NORMALIZATION(op_name, least_inputs, most_inputs, most_outputs, op_attributes, op_check, op_infer)          \
    {                                                                                                               \
        .name = (op_name), .inputs = {least_inputs, most_inputs}, .outputs = {1, most_outputs},                     \
        .attributes = (op_attributes), .params_bytes = sizeof(qd_slices), .check = (op_check), .infer = (op_infer), \
        .run = run,                                                                                                 \
    }

#define LAST_AXES "axis:int epsilon:float stash_type:int"

static const qd_op ops[] = {
    NORMALIZATION("LayerNormalization", 2, 3, 3, LAST_AXES, check_stash_type, infer_layer),
    NORMALIZATION("RMSNormalization", 2, 2, 1, LAST_AXES, check_stash_type, infer_rms),
    /* ONNX Runtime's name for the same, which it puts in the default domain. */
    NORMALIZATION("SimplifiedLayerNormalization", 2, 2, 2, LAST_AXES, check_stash_type, infer_rms),
    NORMALIZATION("InstanceNormalization", 3, 3, 1, "epsilon:float", NULL, infer_groups),
    NORMALIZATION("GroupNormalization", 3, 3, 1, "epsilon:float num_groups:int! stash_type:int", check_group,
                  infer_groups),
    NORMALIZATION("MeanVarianceNormalization", 1, 1, 1, "axes:ints epsilon:float", NULL, infer_mean_variance),
    NORMALIZATION("LpNormalization", 1, 1, 1, "axis:int p:int", check_lp, infer_lp),
};

const qd_op_family qd_ops_normalize = {ops, QD_COUNT(ops)};
