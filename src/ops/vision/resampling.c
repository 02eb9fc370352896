#include "ops/vision/resampling.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "ops/vision/arguments.h"

enum {
    ROI = 1,
    SCALES,
    SIZES
};

enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
    TF_CROP_AND_RESIZE
};

enum {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    FLOOR,
    CEIL
};

enum {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER
};

static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
static const char *const transforms[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL,
};
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
static const char *const aspect_policies[] = {"stretch", "not_larger", "not_smaller", NULL};

/* Longer than any memory holds, and exact as a double. */
static const double longest_side = 0x1p52;

qd_status qd_resampling_read(const qd_node *node, qd_resampling *plan, qd_error *err)
{
    QD_TRY(qd_read_choice(node, "mode", modes, &plan->mode, err));
    QD_TRY(qd_read_choice(node, "coordinate_transformation_mode", transforms, &plan->transform, err));
    QD_TRY(qd_read_choice(node, "keep_aspect_ratio_policy", aspect_policies, &plan->aspect_policy, err));
    if (plan->mode == QD_RESIZE_NEAREST)
        QD_TRY(qd_read_choice(node, "nearest_mode", roundings, &plan->rounding, err));
    QD_TRY(qd_check_flag(node, "antialias", err));
    QD_TRY(qd_check_flag(node, "exclude_outside", err));
    plan->antialias = qd_attr_int(node, "antialias", 0);
    plan->excludes_outside = qd_attr_int(node, "exclude_outside", 0);
    plan->cubic_a = qd_attr_float(node, "cubic_coeff_a", -0.75F);
    if (plan->antialias && plan->mode == QD_RESIZE_NEAREST)
        return qd_fail(err, QD_INVALID_MODEL, "attribute 'antialias' needs the mode 'linear' or 'cubic'");
    return QD_OK;
}

static double narrow(const qd_resampling *plan, double value)
{
    return plan->is_double ? value : (float)value;
}

/* Sizes */

static qd_status expect_count(const qd_tensor *list, const char *name, int count, qd_error *err)
{
    size_t actual = list ? qd_tensor_count(list) : 0;
    if (actual != (size_t)count)
        return qd_fail(err, QD_INVALID_DATA, "'%s' has %zu values, and needs %d", name, actual, count);
    return QD_OK;
}

static qd_status set_output(qd_resize_axis *axis, double side, qd_error *err)
{
    if (side > longest_side)
        return qd_fail(err, QD_INVALID_DATA, "a side of %g is too large", side);
    axis->output = (size_t)side;
    return QD_OK;
}

static qd_status apply_scales(qd_resampling *plan, const qd_axes *axes, const qd_tensor *scales, qd_error *err)
{
    QD_TRY(expect_count(scales, "scales", axes->count, err));
    for (int i = 0; i < axes->count; i++) {
        qd_resize_axis *axis = &plan->axes[axes->items[i]];
        axis->scale = qd_tensor_number(scales, (size_t)i);
        if (!isfinite(axis->scale) || axis->scale <= 0)
            return qd_fail(err, QD_INVALID_DATA, "'scales' holds %g, and must be positive and finite", axis->scale);
        /* In float32, as ONNX Runtime has it: 0.7 of 10 is then 7, though the scale is a little under 0.7. */
        float side = (float)(axis->scale * (double)axis->input);
        QD_TRY(set_output(axis, axis->scale == 1 ? (double)axis->input : side, err));
    }
    return QD_OK;
}

static qd_status keep_aspect(qd_resampling *plan, const qd_axes *axes, qd_error *err)
{
    double scale = plan->axes[axes->items[0]].scale;
    for (int i = 1; i < axes->count; i++) {
        double other = plan->axes[axes->items[i]].scale;
        scale = plan->aspect_policy == NOT_LARGER ? fmin(scale, other) : fmax(scale, other);
    }
    for (int i = 0; i < axes->count; i++) {
        qd_resize_axis *axis = &plan->axes[axes->items[i]];
        axis->scale = scale;
        QD_TRY(set_output(axis, round(narrow(plan, scale * (double)axis->input)), err));
    }
    return QD_OK;
}

static qd_status apply_sizes(qd_resampling *plan, const qd_axes *axes, const qd_tensor *sizes, qd_error *err)
{
    QD_TRY(expect_count(sizes, "sizes", axes->count, err));
    for (int i = 0; i < axes->count; i++) {
        qd_resize_axis *axis = &plan->axes[axes->items[i]];
        int64_t size = qd_tensor_int(sizes, (size_t)i);
        if (size < 0 || (size > 0 && axis->input == 0))
            return qd_fail(err, QD_INVALID_DATA, "a side of %zu cannot become %" PRId64, axis->input, size);
        axis->output = (size_t)size;
        axis->scale = axis->input > 0 ? narrow(plan, (double)size / (double)axis->input) : 1;
    }
    return plan->aspect_policy == STRETCH ? QD_OK : keep_aspect(plan, axes, err);
}

static qd_status apply_crop(qd_resampling *plan, const qd_axes *axes, const qd_tensor *roi, qd_error *err)
{
    QD_TRY(expect_count(roi, "roi", 2 * axes->count, err));
    for (int i = 0; i < axes->count; i++) {
        qd_resize_axis *axis = &plan->axes[axes->items[i]];
        axis->crop_start = qd_tensor_number(roi, (size_t)i);
        axis->crop_end = qd_tensor_number(roi, (size_t)axes->count + (size_t)i);
    }
    return QD_OK;
}

qd_status qd_resampling_infer(const qd_call *call, qd_resampling *plan, qd_shape *output, qd_error *err)
{
    const qd_tensor *x = call->inputs[0];
    QD_TRY(qd_resampling_read(call->node, plan, err));
    plan->is_double = x->dtype == QD_F64 && plan->mode != QD_RESIZE_NEAREST;
    plan->rank = x->shape.rank;
    for (int i = 0; i < plan->rank; i++)
        plan->axes[i] = (qd_resize_axis){(size_t)x->shape.dims[i], (size_t)x->shape.dims[i], 1, 0, 1};

    qd_axes axes;
    QD_TRY(qd_read_axes_or_all(call->node, plan->rank, &axes, err));
    const qd_tensor *scales = qd_given_input(call, SCALES);
    const qd_tensor *sizes = qd_given_input(call, SIZES);
    if (!scales == !sizes)
        return qd_fail(err, QD_INVALID_DATA, "it needs exactly one of 'scales' and 'sizes'");
    QD_TRY(qd_expect_indices(call, SIZES, err));
    QD_TRY(scales ? apply_scales(plan, &axes, scales, err) : apply_sizes(plan, &axes, sizes, err));
    if (plan->transform == TF_CROP_AND_RESIZE)
        QD_TRY(apply_crop(plan, &axes, qd_given_input(call, ROI), err));

    *output = x->shape;
    for (int i = 0; i < plan->rank; i++)
        output->dims[i] = (int64_t)plan->axes[i].output;
    return qd_shape_check(output, QD_INVALID_DATA, err);
}

/* Coordinates */

bool qd_resampling_crops(const qd_resampling *plan, int axis)
{
    return plan->axes[axis].crop_start != 0 || plan->axes[axis].crop_end != 1;
}

bool qd_resampling_moves(const qd_resampling *plan, int axis)
{
    const qd_resize_axis *a = &plan->axes[axis];
    return a->output != a->input || a->scale != 1 || qd_resampling_crops(plan, axis);
}

static double cropped(const qd_resampling *plan, const qd_resize_axis *axis, double position)
{
    double last = (double)axis->input - 1;
    if (axis->output == 1)
        return narrow(plan, axis->crop_start + axis->crop_end) * last / 2;
    double fraction = narrow(plan, position * narrow(plan, axis->crop_end - axis->crop_start));
    double offset = narrow(plan, narrow(plan, fraction * last) / ((double)axis->output - 1));
    return narrow(plan, axis->crop_start * last) + offset;
}

static double transformed(const qd_resampling *plan, const qd_resize_axis *axis, double position)
{
    double input = (double)axis->input;
    double output = (double)axis->output;
    double centre = (position + 0.5) / axis->scale;
    switch (plan->transform) {
    case HALF_PIXEL_SYMMETRIC:
        return input / 2 * (1 - narrow(plan, output / narrow(plan, axis->scale * input))) + centre - 0.5;
    case PYTORCH_HALF_PIXEL:
        return output > 1 ? narrow(plan, centre) - 0.5 : 0;
    case ALIGN_CORNERS:
        return output > 1 ? narrow(plan, position * (input - 1)) / (output - 1) : 0;
    case ASYMMETRIC:
        return position / axis->scale;
    case TF_HALF_PIXEL_FOR_NN:
        return centre;
    case TF_CROP_AND_RESIZE:
        return cropped(plan, axis, position);
    default:
        return narrow(plan, centre) - 0.5;
    }
}

/* Never more than a step outside the input, and never NaN. */
static double coordinate(const qd_resampling *plan, int axis, size_t position)
{
    double x = narrow(plan, transformed(plan, &plan->axes[axis], (double)position));
    return x > -1 ? QD_MIN(x, (double)plan->axes[axis].input) : -1;
}

static size_t clamp_index(const qd_resize_axis *axis, double index)
{
    return (size_t)QD_CLAMP(index, 0, (double)axis->input - 1);
}

bool qd_resampling_is_outside(const qd_resampling *plan, int axis, size_t position)
{
    double x = coordinate(plan, axis, position);
    return x < 0 || x > (double)plan->axes[axis].input - 1;
}

size_t qd_resampling_nearest(const qd_resampling *plan, int axis, size_t position)
{
    /* A division can leave a true tie this far off, and ONNX Runtime still counts it as one. */
    static const double slack = 1e-6;
    static const double rounds_up_above[] = {
        [ROUND_PREFER_FLOOR] = 0.5 + slack, [ROUND_PREFER_CEIL] = 0.5 - slack, [FLOOR] = 1, [CEIL] = 0};
    double x = coordinate(plan, axis, position);
    double below = floor(x);
    return clamp_index(&plan->axes[axis], below + (x - below > rounds_up_above[plan->rounding]));
}

/* Antialiasing stretches the filter over all the elements that one position of a smaller output stands for. */
static double filter_scale(const qd_resampling *plan, int axis)
{
    return plan->antialias ? QD_MIN(plan->axes[axis].scale, 1) : 1;
}

size_t qd_resampling_tap_count(const qd_resampling *plan, int axis)
{
    double radius = plan->mode == QD_RESIZE_CUBIC ? 2 : 1;
    return 2 * (size_t)ceil(radius / filter_scale(plan, axis));
}

void qd_resampling_taps(const qd_resampling *plan, int axis, size_t position, qd_tap *taps)
{
    size_t count = qd_resampling_tap_count(plan, axis);
    double x = coordinate(plan, axis, position);
    double first = floor(x) + 1 - (double)count / 2;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        double index = first + (double)i;
        double distance = (index - x) * filter_scale(plan, axis);
        taps[i].row = clamp_index(&plan->axes[axis], index);
        if (plan->excludes_outside && (double)taps[i].row != index)
            taps[i].weight = 0;
        else if (plan->mode == QD_RESIZE_CUBIC)
            taps[i].weight = qd_cubic_weight(distance, plan->cubic_a);
        else
            taps[i].weight = qd_linear_weight(distance);
        total += taps[i].weight;
    }
    for (size_t i = 0; i < count && total != 0; i++)
        taps[i].weight /= total;
}
