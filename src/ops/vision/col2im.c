/* Col2Im: the blocks under a sliding window are added back into their image. */
#include <string.h>

#include "base/numbers.h"
#include "ops/nn/window_shape.h"
#include "ops/shared/convert.h"
#include "ops/vision/arguments.h"

static qd_status infer(qd_call *call, qd_error *err)
{
    qd_window *window = call->params;
    const qd_tensor *x = call->inputs[0];
    qd_shape image;
    qd_shape block;
    QD_TRY(qd_expect_float32_or_64(call, 0, err));
    QD_TRY(qd_read_list(call, 1, &image, err));
    QD_TRY(qd_read_list(call, 2, &block, err));
    QD_TRY(qd_shape_check(&image, QD_INVALID_DATA, err));

    qd_shape one_channel = QD_SHAPE(1);
    qd_shape blocks;
    QD_TRY(qd_append_dims(&one_channel, &image, 0, image.rank, err));
    QD_TRY(qd_append_dims(&one_channel, &QD_SHAPE(1), 0, 1, err));
    QD_TRY(qd_window_infer(call->node, &one_channel, block.dims, (size_t)block.rank, window, &blocks, err));
    int64_t taps = (int64_t)qd_window_taps(window);
    if (x->shape.rank != 3 || x->shape.dims[1] % taps != 0 || (size_t)x->shape.dims[2] != qd_shape_count(&blocks))
        return qd_fail(err, QD_INVALID_DATA, "the input has shape %s, and must hold %zu blocks of shape %s",
                       qd_shape_format(&x->shape).text, qd_shape_count(&blocks), qd_shape_format(&block).text);

    qd_shape shape = QD_SHAPE(x->shape.dims[0], x->shape.dims[1] / taps);
    QD_TRY(qd_append_dims(&shape, &image, 0, image.rank, err));
    qd_call_set_output(call, 0, x->dtype, &shape);
    return QD_OK;
}

/* The blocks along one axis that have a given tap inside the image. Block b has it at `origin + b * stride`. */
typedef struct reach {
    int64_t origin;
    int64_t first;
    int64_t end;
} reach;

static int64_t blocks_within(const qd_window_axis *axis, int64_t distance)
{
    return distance > 0 ? QD_MIN((distance + axis->stride - 1) / axis->stride, axis->output) : 0;
}

static void add_line(qd_dtype dtype, const void *restrict values, void *restrict sums, int64_t stride, int64_t count)
{
    if (dtype == QD_F32)
        for (int64_t i = 0; i < count; i++)
            ((float *)sums)[i * stride] += ((const float *)values)[i];
    else
        for (int64_t i = 0; i < count; i++)
            ((double *)sums)[i * stride] += ((const double *)values)[i];
}

static void add_tap(const qd_call *call, int64_t plane, int64_t tap)
{
    const qd_window *window = call->params;
    const qd_window_axis *axes = window->axes;
    int64_t row = plane * (int64_t)qd_window_taps(window) + tap;
    reach r[QD_WINDOW_AXES];
    for (int i = QD_WINDOW_AXES - 1; i >= 0; i--) {
        int64_t origin = tap % axes[i].kernel * axes[i].dilation - axes[i].pad_before;
        r[i] = (reach){origin, blocks_within(&axes[i], -origin), blocks_within(&axes[i], axes[i].input - origin)};
        tap /= axes[i].kernel;
    }
    for (int64_t z = r[0].first; z < r[0].end && r[2].first < r[2].end; z++) {
        for (int64_t y = r[1].first; y < r[1].end; y++) {
            const int64_t block[QD_WINDOW_AXES] = {z, y, r[2].first};
            int64_t from = row;
            int64_t to = plane;
            for (int i = 0; i < QD_WINDOW_AXES; i++) {
                from = from * axes[i].output + block[i];
                to = to * axes[i].input + r[i].origin + block[i] * axes[i].stride;
            }
            add_line(call->inputs[0]->dtype, qd_element(call->inputs[0], from), qd_element(call->outputs[0], to),
                     axes[2].stride, r[2].end - r[2].first);
        }
    }
}

static void add_planes(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const qd_tensor *y = call->outputs[0];
    size_t pixels = qd_window_input_pixels(call->params);
    for (size_t plane = begin; plane < end; plane++) {
        memset(qd_element(y, (ptrdiff_t)(plane * pixels)), 0, pixels * qd_dtype_bytes(y->dtype));
        for (size_t tap = 0; tap < qd_window_taps(call->params); tap++)
            add_tap(call, (int64_t)plane, (int64_t)tap);
    }
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    size_t planes = qd_shape_product(&call->outputs[0]->shape, 0, 2);
    qd_parallel_ranges(call->threads, planes, qd_grain(qd_window_input_pixels(call->params)), add_planes, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "Col2Im",
        .inputs = {3, 3},
        .outputs = {1, 1},
        .attributes = "dilations:ints pads:ints strides:ints",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .shape_inputs = QD_SLOT(1) | QD_SLOT(2),
        .params_bytes = sizeof(qd_window),
        .check = qd_window_check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_col2im = {ops, QD_COUNT(ops)};
