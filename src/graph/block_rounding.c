/* Each step has its twin in formats/blocks.h. All of them are exact, or round once just where the twin does. */
#include "graph/block_rounding.h"

static qd_value *build_int(const qd_builder *b, int64_t number)
{
    return qd_build_ints(b, &number, 1);
}

static qd_value *apply(const qd_builder *b, const char *op, qd_value *value, float number)
{
    return QD_BUILD(b, op, value, qd_build_float(b, number));
}

static qd_value *build_clip(const qd_builder *b, qd_value *value, float least, float most)
{
    qd_value *lower = qd_build_float(b, least);
    return QD_BUILD(b, "Clip", value, lower, qd_build_float(b, most));
}

static qd_value *build_either(const qd_builder *b, qd_value *condition, float if_true, float if_false)
{
    qd_value *first = qd_build_float(b, if_true);
    return QD_BUILD(b, "Where", condition, first, qd_build_float(b, if_false));
}

/* Numbers */

/* 2^floor(log2(magnitude)) times `factor`, a power of two; Log would not be exact. This is Rump's method: times
 * 2^23 + 1, a number has its binade for a last bit, and times 1 - 2^-24 it then loses just that bit.
 * The magnitude times the factor must be below 2^104. */
static qd_value *build_binade(const qd_builder *b, qd_value *magnitude, float factor)
{
    qd_value *raised = apply(b, "Mul", magnitude, (0x1p23F + 1) * factor);
    return QD_BUILD(b, "Sub", raised, apply(b, "Mul", raised, 1 - 0x1p-24F));
}

/* Likewise for any finite magnitude. */
static qd_value *build_any_binade(const qd_builder *b, qd_value *magnitude)
{
    qd_value *shrinkage = build_either(b, apply(b, "Greater", magnitude, 1), 0x1p-32F, 1);
    qd_value *shrunk = QD_BUILD(b, "Mul", magnitude, shrinkage);
    return QD_BUILD(b, "Div", build_binade(b, shrunk, 1), shrinkage);
}

/* An integer with the sign of `value`, which is at most 2^23 in magnitude. */
static qd_value *build_integer(const qd_builder *b, qd_value *value, qd_block_rounding rounding)
{
    if (rounding == QD_BLOCK_NEAREST_EVEN)
        return QD_BUILD(b, "Round", value);
    /* A zero's reciprocal has its sign. */
    qd_value *sign = QD_BUILD(b, "Sign", QD_BUILD(b, "Reciprocal", value));
    qd_value *magnitude = QD_BUILD(b, "Abs", value);
    /* A whole half would carry the float just below a half up to 1. */
    if (rounding == QD_BLOCK_NEAREST_AWAY)
        magnitude = apply(b, "Add", magnitude, 0.5F - 0x1p-25F);
    return QD_BUILD(b, "Mul", QD_BUILD(b, "Floor", magnitude), sign);
}

static qd_value *build_multiple(const qd_builder *b, qd_value *value, qd_value *step, qd_block_rounding rounding)
{
    qd_value *steps = QD_BUILD(b, "Div", value, step);
    return QD_BUILD(b, "Mul", build_integer(b, steps, rounding), step);
}

/* Scales and elements */

static qd_value *build_scales(const qd_builder *b, const qd_block_grid *grid, qd_value *largest)
{
    if (grid->scale_rule == QD_BLOCK_POWER_OF_TWO) {
        qd_value *held = build_clip(b, largest, grid->least_binade, grid->most_binade);
        return qd_build_times(b, build_any_binade(b, held), grid->scale_factor);
    }
    qd_value *wanted = apply(b, "Div", apply(b, "Div", largest, grid->highest), grid->scale_factor);
    qd_value *held = build_clip(b, wanted, grid->least_binade, grid->most_binade);
    qd_value *step = build_binade(b, held, qd_power_of_two(-qd_e4m3fn.mantissa_bits));
    return qd_build_times(b, build_multiple(b, held, step, QD_BLOCK_NEAREST_EVEN), grid->scale_factor);
}

/* NaN for the scale of each box that is not finite. A runtime's maximum may pass over a NaN, but no sum does; and the
 * largest magnitude less the sum of them all is NaN for an infinity too, but not if the sum has merely overflowed. */
static qd_value *build_spoiling(const qd_builder *b, qd_value *scales, qd_value *largest, qd_value *sums)
{
    qd_value *is_spoiled = QD_BUILD(b, "IsNaN", QD_BUILD(b, "Sub", largest, sums));
    return QD_BUILD(b, "Where", is_spoiled, qd_build_float(b, NAN), scales);
}

static qd_value *build_box_scales(const qd_builder *b, const qd_block_grid *grid, qd_value *magnitudes)
{
    qd_value *axes = build_int(b, 1);
    qd_value *largest = QD_BUILD(b, "ReduceMax", magnitudes, axes);
    qd_value *sums = QD_BUILD(b, "ReduceSum", magnitudes, axes);
    return build_spoiling(b, build_scales(b, grid, largest), largest, sums);
}

static qd_value *build_shifted_scales(const qd_builder *b, const qd_block_grid *grid, qd_value *magnitudes)
{
    qd_value *of_spans = QD_BUILD(b, "ReduceMax", magnitudes, build_int(b, 2));
    qd_value *largest = QD_BUILD(b, "ReduceMax", of_spans, build_int(b, 1));
    qd_value *sums = QD_BUILD(b, "ReduceSum", magnitudes, qd_build_ints(b, (int64_t[]){1, 2}, 2));
    qd_value *scales = build_spoiling(b, build_scales(b, grid, largest), largest, sums);
    qd_value *is_small = QD_BUILD(b, "Less", of_spans, qd_build_times(b, scales, grid->top_binade));
    return QD_BUILD(b, "Mul", build_either(b, is_small, 0.5F, 1), scales);
}

static qd_value *build_minifloats(const qd_builder *b, const qd_block_grid *grid, qd_value *held)
{
    float least_normal = grid->least_step / grid->relative_step;
    qd_value *magnitudes = build_clip(b, QD_BUILD(b, "Abs", held), least_normal, grid->highest);
    return build_multiple(b, held, build_binade(b, magnitudes, grid->relative_step), grid->rounding);
}

static qd_value *build_elements(const qd_builder *b, const qd_block_grid *grid, qd_value *scaled)
{
    qd_value *held = build_clip(b, scaled, grid->lowest, grid->highest);
    qd_value *elements =
        grid->relative_step > 0 ? build_minifloats(b, grid, held) : build_integer(b, held, grid->rounding);
    /* ONNX Runtime would drop an Add of 0, and so keep a negative zero. */
    return signbit(grid->zero) ? elements : apply(b, "Sum", elements, 0);
}

static qd_value *build_rounded_boxes(const qd_builder *b, const qd_block_format *format, qd_value *boxes)
{
    qd_block_grid grid = qd_block_grid_of(format);
    qd_value *magnitudes = QD_BUILD(b, "Abs", boxes);
    qd_value *scales =
        format->shift_size ? build_shifted_scales(b, &grid, magnitudes) : build_box_scales(b, &grid, magnitudes);
    qd_value *scaled = QD_BUILD(b, "Div", boxes, scales);
    return QD_BUILD(b, "Mul", build_elements(b, &grid, scaled), scales);
}

/* Shapes */

static qd_value *build_sizes_from(const qd_builder *b, qd_value *value, int64_t axis)
{
    return qd_with_int(QD_BUILD_NODE(b, "Shape", value), "start", axis);
}

static qd_value *build_appended(const qd_builder *b, const int64_t *list, size_t count, qd_value *last)
{
    return qd_with_int(QD_BUILD_NODE(b, "Concat", qd_build_ints(b, list, count), last), "axis", 0);
}

static qd_value *build_reshaped_like(const qd_builder *b, qd_value *value, qd_value *model)
{
    return qd_with_int(QD_BUILD_NODE(b, "Reshape", value, QD_BUILD(b, "Shape", model)), "allowzero", 1);
}

static qd_value *build_reshaped(const qd_builder *b, qd_value *value, const int64_t *sizes, size_t rank)
{
    return QD_BUILD(b, "Reshape", value, qd_build_ints(b, sizes, rank));
}

/* The distance between neighbours along the axis. It is 1 rather than 0, which nothing could be divided by. */
static qd_value *build_stride(const qd_builder *b, qd_value *x, int axis)
{
    if (axis == -1)
        return build_int(b, 1);
    qd_value *stride = QD_BUILD(b, "ReduceProd", build_sizes_from(b, x, (int64_t)axis + 1));
    return QD_BUILD(b, "Max", stride, build_int(b, 1));
}

/* Sees `value` as [groups, box size, stride] or, with shifts, as [groups, spans, span, stride]. */
static qd_value *build_strided(const qd_builder *b, const qd_block_format *format, qd_value *value, int64_t groups,
                               qd_value *stride)
{
    int64_t box = (int64_t)format->box_size;
    int64_t span = (int64_t)format->shift_size;
    qd_value *shape = span ? build_appended(b, (int64_t[]){groups, box / span, span}, 3, stride)
                           : build_appended(b, (int64_t[]){groups, box}, 2, stride);
    return build_rounded_boxes(b, format, QD_BUILD(b, "Reshape", value, shape));
}

/* With a stride of 1, ONNX Runtime's inner loops would be so short that two transposes cost much less. */
static qd_value *build_adjacent(const qd_builder *b, const qd_block_format *format, qd_value *value)
{
    int64_t box = (int64_t)format->box_size;
    qd_value *columns = QD_BUILD(b, "Transpose", build_reshaped(b, value, (int64_t[]){-1, box}, 2));
    qd_value *rounded = build_strided(b, format, columns, 1, build_int(b, -1));
    return QD_BUILD(b, "Transpose", build_reshaped(b, rounded, (int64_t[]){box, -1}, 2));
}

/* As a matrix whose rows start at the axis, any tensor gets whole boxes from zeros at the end of each row. */
qd_value *qd_build_block_rounding(const qd_builder *b, qd_value *x, const qd_block_format *format, int axis)
{
    if (x && axis >= 0 && axis == x->rank - 1)
        axis = -1;
    qd_value *rows = qd_with_int(QD_BUILD_NODE(b, "Flatten", x), "axis", axis);
    qd_value *width = build_sizes_from(b, rows, 1);
    qd_value *stride = build_stride(b, x, axis);
    qd_value *box_width = QD_BUILD(b, "Mul", stride, build_int(b, (int64_t)format->box_size));
    qd_value *missing = QD_BUILD(b, "Mod", QD_BUILD(b, "Neg", width), box_width);
    qd_value *padded = QD_BUILD(b, "Pad", rows, build_appended(b, (int64_t[]){0, 0, 0}, 3, missing));

    qd_value *rounded = axis == -1 ? build_adjacent(b, format, padded) : build_strided(b, format, padded, -1, stride);

    qd_value *rounded_rows = build_reshaped_like(b, rounded, padded);
    qd_value *start = build_int(b, 0);
    return build_reshaped_like(b, QD_BUILD(b, "Slice", rounded_rows, start, width, build_int(b, 1)), x);
}
