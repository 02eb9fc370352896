/* Resize, on any axes of a tensor of any rank. Upsample arrives as this too. */
#include "ops/vision/resize.h"

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/strided.h"

static qd_status check(const qd_node *node, qd_error *err)
{
    qd_resampling plan;
    return qd_resampling_read(node, &plan, err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    qd_resampling *plan = call->params;
    qd_dtype dtype = call->inputs[0]->dtype;
    qd_shape shape;
    QD_TRY(qd_resampling_infer(call, plan, &shape, err));
    bool filters = plan->mode != QD_RESIZE_NEAREST;
    if (filters && (dtype == QD_BOOL || dtype == QD_I64 || dtype == QD_U64))
        return qd_fail(err, QD_UNSUPPORTED, "%s is supported only in the mode 'nearest'", qd_dtype_name(dtype));
    qd_call_set_output(call, 0, dtype, &shape);

    /* As in PyTorch and ONNX Runtime, scales too near 1 to change any side change nothing. */
    call->is_view = qd_shape_equal(&shape, &call->inputs[0]->shape);
    for (int axis = 0; axis < plan->rank; axis++)
        call->is_view &= !qd_resampling_crops(plan, axis);
    if (!call->is_view && qd_shape_count(&shape) > 0)
        call->scratch_bytes =
            filters ? qd_resize_filter_scratch_bytes(plan, call) : qd_resize_nearest_scratch_bytes(plan);
    return QD_OK;
}

/* Overwrites what a crop took from outside the input along one axis. */
static void extrapolate(const qd_call *call, int axis)
{
    const qd_resampling *plan = call->params;
    const qd_tensor *y = call->outputs[0];
    float given = qd_attr_float(call->node, "extrapolation_value", 0);
    qd_scalar value;
    qd_convert(QD_F32, &given, y->dtype, &value, 1);

    size_t side = plan->axes[axis].output;
    size_t rows = qd_shape_product(&y->shape, 0, axis + 1);
    size_t width = (size_t)qd_stride(&y->shape, axis);
    for (size_t position = 0; position < side; position++) {
        if (!qd_resampling_is_outside(plan, axis, position))
            continue;
        for (size_t row = position; row < rows; row += side)
            qd_fill(y->dtype, &value, qd_element(y, (ptrdiff_t)(row * width)), width);
    }
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_resampling *plan = call->params;
    if (plan->mode == QD_RESIZE_NEAREST)
        qd_resize_nearest(plan, call);
    else
        qd_resize_filter(plan, call);
    for (int axis = 0; axis < plan->rank; axis++)
        if (qd_resampling_crops(plan, axis))
            extrapolate(call, axis);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "Resize",
        .inputs = {1, 4},
        .outputs = {1, 1},
        .attributes = "antialias:int axes:ints coordinate_transformation_mode:string cubic_coeff_a:float "
                      "exclude_outside:int extrapolation_value:float keep_aspect_ratio_policy:string mode:string "
                      "nearest_mode:string",
        .shape_inputs = QD_SLOT(1) | QD_SLOT(2) | QD_SLOT(3),
        .params_bytes = sizeof(qd_resampling),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_resize = {ops, QD_COUNT(ops)};
