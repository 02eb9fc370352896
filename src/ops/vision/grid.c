/* GridSample, and AffineGrid, which makes grids for it. A grid lists the axes of a point from the last to the first,
 * each from -1 to 1. */
#include "base/numbers.h"
#include "ops/shared/convert.h"
#include "ops/vision/arguments.h"
#include "ops/vision/sampler.h"

/* GridSample */

typedef struct grid_sampling {
    qd_sampler sampler;
    bool aligns_corners;
} grid_sampling;

static qd_status read_sampling(const qd_node *node, grid_sampling *sampling, qd_error *err)
{
    static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    int mode;
    int padding;
    QD_TRY(qd_read_choice(node, "mode", modes, &mode, err));
    QD_TRY(qd_read_choice(node, "padding_mode", paddings, &padding, err));
    QD_TRY(qd_check_flag(node, "align_corners", err));
    sampling->aligns_corners = qd_attr_int(node, "align_corners", 0);
    if (padding == QD_OUTSIDE_MIRRORED_AT_EDGES && sampling->aligns_corners)
        padding = QD_OUTSIDE_MIRRORED_AT_CENTRES;
    sampling->sampler = (qd_sampler){.mode = (qd_sample_mode)mode, .padding = (qd_sample_padding)padding};
    return QD_OK;
}

static qd_status check_sample(const qd_node *node, qd_error *err)
{
    grid_sampling sampling;
    return read_sampling(node, &sampling, err);
}

static qd_status infer_sample(qd_call *call, qd_error *err)
{
    grid_sampling *sampling = call->params;
    const qd_shape *x = &call->inputs[0]->shape;
    const qd_shape *grid = &call->inputs[1]->shape;
    int rank = x->rank - 2;
    QD_TRY(read_sampling(call->node, sampling, err));
    QD_TRY(qd_expect_float32_or_64(call, 0, err));
    if (!qd_dtype_is_float(call->inputs[1]->dtype))
        return qd_refuse_dtype(call, 1, err);
    if (rank < 1 || rank > QD_SAMPLED_AXES)
        return qd_fail(err, QD_UNSUPPORTED, "%d spatial axes are not supported", rank);
    if (grid->rank != x->rank || grid->dims[0] != x->dims[0] || grid->dims[rank + 1] != rank)
        return qd_fail(err, QD_INVALID_DATA, "a grid of shape %s does not suit %zu images of %d axes",
                       qd_shape_format(grid).text, (size_t)x->dims[0], rank);

    sampling->sampler.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        sampling->sampler.sides[axis] = x->dims[axis + 1];
    qd_shape shape = *grid;
    shape.dims[rank + 1] = x->dims[rank + 1];
    qd_call_set_output(call, 0, call->inputs[0]->dtype, &shape);
    return QD_OK;
}

/* In the grid's own precision, which decides the nearest pixel at a tie. */
#define TO_PIXELS(at, side, aligns_corners) \
    ((aligns_corners) ? ((at) + 1) / 2 * ((side)-1) : (((at) + 1) * (side)-1) / 2)

static void read_point(const grid_sampling *sampling, const qd_tensor *grid, size_t index, double *point)
{
    size_t at = index * (size_t)sampling->sampler.rank;
    for (int axis = sampling->sampler.rank - 1; axis >= 0; axis--, at++) {
        int64_t side = sampling->sampler.sides[axis];
        if (grid->dtype == QD_F32)
            point[axis] = TO_PIXELS(((const float *)grid->data)[at], (float)side, sampling->aligns_corners);
        else
            point[axis] = TO_PIXELS(qd_tensor_number(grid, at), (double)side, sampling->aligns_corners);
    }
}

static void sample_points(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const grid_sampling *sampling = call->params;
    const qd_tensor *x = call->inputs[0];
    const qd_tensor *y = call->outputs[0];
    size_t channels = (size_t)y->shape.dims[y->shape.rank - 1];
    size_t points_each = qd_shape_product(&y->shape, 1, y->shape.rank - 1);
    size_t pixel_bytes = channels * qd_dtype_bytes(y->dtype);
    qd_rows image = {x->dtype, NULL, channels, channels};
    for (size_t i = begin, image_end = begin; i < end; i++) {
        if (i == image_end) {
            image.data = qd_element(x, (ptrdiff_t)(i / points_each) * qd_stride(&x->shape, 0));
            image_end = qd_round_up(i + 1, points_each);
        }
        double point[QD_SAMPLED_AXES];
        qd_tap taps[QD_MOST_SAMPLE_TAPS];
        read_point(sampling, call->inputs[1], i, point);
        qd_blend(&image, taps, qd_sample(&sampling->sampler, point, taps), 1, (char *)y->data + i * pixel_bytes);
    }
}

static qd_status run_sample(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_shape *shape = &call->outputs[0]->shape;
    size_t points = qd_shape_product(shape, 0, shape->rank - 1);
    size_t grain = qd_grain((size_t)shape->dims[shape->rank - 1] + QD_MOST_SAMPLE_TAPS);
    qd_parallel_ranges(call->threads, points, grain, sample_points, (void *)call);
    return QD_OK;
}

/* AffineGrid */

static qd_status check_affine(const qd_node *node, qd_error *err)
{
    return qd_check_flag(node, "align_corners", err);
}

static qd_status infer_affine(qd_call *call, qd_error *err)
{
    const qd_tensor *theta = call->inputs[0];
    qd_shape size;
    QD_TRY(qd_expect_float32_or_64(call, 0, err));
    QD_TRY(qd_read_list(call, 1, &size, err));
    int rank = size.rank - 2;
    if (rank < 2 || rank > QD_SAMPLED_AXES || !qd_shape_equal(&theta->shape, &QD_SHAPE(size.dims[0], rank, rank + 1)))
        return qd_fail(err, QD_INVALID_DATA, "matrices of shape %s do not suit the size %s",
                       qd_shape_format(&theta->shape).text, qd_shape_format(&size).text);
    qd_shape shape = QD_SHAPE(size.dims[0]);
    QD_TRY(qd_append_dims(&shape, &size, 2, size.rank, err));
    shape.dims[shape.rank++] = rank;
    qd_call_set_output(call, 0, theta->dtype, &shape);
    return QD_OK;
}

static double from_pixels(size_t index, size_t side, bool aligns_corners)
{
    if (aligns_corners)
        return side > 1 ? 2 * (double)index / (double)(side - 1) - 1 : -1;
    return (2 * (double)index + 1) / (double)side - 1;
}

/* One coordinate of each point of a line along the last axis. */
static void transform_line(const qd_call *call, size_t line, size_t coordinate)
{
    const qd_tensor *grid = call->outputs[0];
    bool aligns_corners = qd_attr_int(call->node, "align_corners", 0);
    size_t rank = (size_t)grid->shape.rank - 2;
    size_t width = (size_t)grid->shape.dims[rank];
    size_t row = (line / qd_shape_product(&grid->shape, 1, (int)rank) * rank + coordinate) * (rank + 1);
    double slope = qd_tensor_number(call->inputs[0], row);
    double offset = qd_tensor_number(call->inputs[0], row + rank);
    for (size_t i = 1, rest = line; i < rank; i++) {
        size_t side = (size_t)grid->shape.dims[rank - i];
        offset += qd_tensor_number(call->inputs[0], row + i) * from_pixels(rest % side, side, aligns_corners);
        rest /= side;
    }
    for (size_t x = 0, at = line * width * rank + coordinate; x < width; x++, at += rank) {
        double value = offset + slope * from_pixels(x, width, aligns_corners);
        if (grid->dtype == QD_F32)
            ((float *)grid->data)[at] = (float)value;
        else
            ((double *)grid->data)[at] = value;
    }
}

static qd_status run_affine(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_shape *shape = &call->outputs[0]->shape;
    int rank = shape->rank - 2;
    for (size_t line = 0; line < qd_shape_product(shape, 0, rank); line++)
        for (int coordinate = 0; coordinate < rank; coordinate++)
            transform_line(call, line, (size_t)coordinate);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "GridSample",
        .inputs = {2, 2},
        .outputs = {1, 1},
        .attributes = "align_corners:int mode:string padding_mode:string",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .channels_last = QD_SLOT(0),
        .params_bytes = sizeof(grid_sampling),
        .check = check_sample,
        .infer = infer_sample,
        .run = run_sample,
    },
    {
        .name = "AffineGrid",
        .inputs = {2, 2},
        .outputs = {1, 1},
        .attributes = "align_corners:int",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .shape_inputs = QD_SLOT(1),
        .check = check_affine,
        .infer = infer_affine,
        .run = run_affine,
    },
};

const qd_op_family qd_ops_grid = {ops, QD_COUNT(ops)};
