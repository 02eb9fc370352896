#include "ops/nn/conv_transpose_shape.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/attr.h"

enum {
    TERM_BYTES = 4
};

qd_status qd_conv_transpose_check(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_window_check(node, err));
    return qd_window_check_list(node, "output_padding", 0, 1, err);
}

static qd_status check_weights(const qd_node *node, const qd_shape *input, const qd_shape *weights, qd_error *err)
{
    QD_TRY(qd_conv_check_weights(node, weights, err));
    if (input->rank == weights->rank && input->dims[input->rank - 1] != weights->dims[0])
        return qd_fail(err, QD_INVALID_DATA, "the input has %" PRId64 " channels, and the weights take %" PRId64,
                       input->dims[input->rank - 1], weights->dims[0]);
    return QD_OK;
}

/* Sets `axis->input`, the size of the result, and `axis->pad_before`. `asked` is NULL without an 'output_shape'. */
static qd_status size_axis(const qd_node *node, int64_t extra, const int64_t *asked, qd_window_axis *axis,
                           qd_error *err)
{
    int64_t stretched;
    if (axis->output == 0 || !qd_checked_mul(axis->output, axis->stride, &stretched) || stretched > INT64_MAX / 2)
        return qd_fail(err, QD_INVALID_DATA, "the input cannot have a side of %" PRId64, axis->output);
    if (asked && *asked < 1)
        return qd_fail(err, QD_INVALID_MODEL, "'output_shape' has the value %" PRId64, *asked);

    int64_t full = stretched - axis->stride + (axis->kernel - 1) * axis->dilation + 1 + extra;
    bool is_upper = qd_window_pads_as(node, "SAME_UPPER");
    if (asked || is_upper || qd_window_pads_as(node, "SAME_LOWER")) {
        int64_t padding = QD_MAX(full - (asked ? *asked : stretched), 0);
        axis->pad_before = (padding + !is_upper) / 2;
        axis->pad_after = padding - axis->pad_before;
    }
    axis->input = asked ? *asked : full - axis->pad_before - axis->pad_after;
    if (axis->input < 1)
        return qd_fail(err, QD_INVALID_DATA, "'pads' leave nothing of a side of %" PRId64, full);
    return QD_OK;
}

static qd_status size_axes(const qd_node *node, size_t rank, qd_conv_transpose_shape *shape, qd_error *err)
{
    size_t count;
    const int64_t *asked = qd_attr_ints(node, "output_shape", &count);
    /* Some exporters list the batch and the channels too. */
    if (count > 0 && count != rank && count != rank + 2)
        return qd_fail(err, QD_INVALID_DATA, "'output_shape' has %zu values, and this input needs %zu", count, rank);
    for (size_t i = 0; i < rank; i++) {
        qd_window_axis *axis = &shape->window.axes[QD_WINDOW_AXES - rank + i];
        int64_t extra = 0;
        axis->output = axis->input;
        QD_TRY(qd_window_setting(node, "output_padding", rank, i, &extra, err));
        QD_TRY(size_axis(node, extra, count > 0 ? &asked[count - rank + i] : NULL, axis, err));
        shape->output.dims[i + 1] = axis->input;
    }
    return QD_OK;
}

qd_status qd_conv_transpose_shape_infer(const qd_node *node, const qd_shape *input, const qd_shape *weights,
                                        const qd_tensor *bias, qd_conv_transpose_shape *shape, qd_error *err)
{
    QD_TRY(check_weights(node, input, weights, err));
    int last = weights->rank - 1;
    QD_TRY(qd_window_read(node, input, weights->dims + 1, (size_t)last - 1, &shape->window, err));
    shape->output = *input;
    QD_TRY(size_axes(node, (size_t)last - 1, shape, err));

    shape->groups = (size_t)qd_attr_int(node, "group", 1);
    shape->input_channels = (size_t)weights->dims[0];
    shape->m = qd_shape_product(input, 0, last);
    shape->n = qd_shape_product(weights, 1, weights->rank);
    shape->k = shape->input_channels / shape->groups;
    qd_shape terms = QD_SHAPE((int64_t)shape->m, (int64_t)shape->groups, (int64_t)shape->n);
    QD_TRY(qd_shape_check(&terms, QD_INVALID_DATA, err));
    shape->terms_bytes = qd_shape_count(&terms) * TERM_BYTES;

    shape->output_channels = shape->groups * (size_t)weights->dims[last];
    shape->output.dims[last] = (int64_t)shape->output_channels;
    if (bias && qd_tensor_count(bias) != shape->output_channels)
        return qd_fail(err, QD_INVALID_MODEL, "the bias has %zu values for %zu channels", qd_tensor_count(bias),
                       shape->output_channels);
    return qd_shape_check(&shape->output, QD_INVALID_DATA, err);
}

/* Adds the terms of one input pixel and one tap to an output pixel. */
static void add_terms(const qd_transposed_terms *scatter, size_t first_term, size_t first_sum)
{
    const qd_conv_transpose_shape *shape = scatter->shape;
    size_t width = shape->output_channels / shape->groups;
    for (size_t group = 0; group < shape->groups; group++) {
        size_t from = first_term + group * shape->n;
        size_t to = first_sum + group * width;
        if (scatter->dtype == QD_F32) {
            for (size_t i = 0; i < width; i++)
                ((float *)scatter->output)[to + i] += ((const float *)scatter->terms)[from + i];
        } else {
            for (size_t i = 0; i < width; i++)
                ((uint32_t *)scatter->output)[to + i] += ((const uint32_t *)scatter->terms)[from + i];
        }
    }
}

/* The position in the input that a tap carries to `position` in the output; -1 if there is none. */
static int64_t source_of(const qd_window_axis *axis, int64_t position, int64_t tap)
{
    int64_t offset = position + axis->pad_before - tap * axis->dilation;
    bool lands = offset >= 0 && offset % axis->stride == 0 && offset / axis->stride < axis->output;
    return lands ? offset / axis->stride : -1;
}

/* Adds a line of the input, along the last axis, to a line of the output. */
static void add_line(const qd_transposed_terms *scatter, int64_t from_line, int64_t first_tap, int64_t to_line)
{
    const qd_conv_transpose_shape *shape = scatter->shape;
    const qd_window_axis *axis = &shape->window.axes[2];
    size_t width = shape->output_channels / shape->groups;
    for (int64_t x = 0; x < axis->output; x++) {
        size_t first_term = (size_t)(from_line * axis->output + x) * shape->groups * shape->n;
        for (int64_t tap = 0; tap < axis->kernel; tap++) {
            int64_t position = x * axis->stride + tap * axis->dilation - axis->pad_before;
            if (position >= 0 && position < axis->input)
                add_terms(scatter, first_term + (size_t)(first_tap + tap) * width,
                          (size_t)(to_line * axis->input + position) * shape->output_channels);
        }
    }
}

static void start_line(const qd_transposed_terms *scatter, size_t line)
{
    size_t pixels = (size_t)scatter->shape->window.axes[2].input;
    size_t pixel_bytes = scatter->shape->output_channels * TERM_BYTES;
    uint8_t *sums = (uint8_t *)scatter->output + line * pixels * pixel_bytes;
    if (!scatter->bias)
        memset(sums, 0, pixels * pixel_bytes);
    for (size_t x = 0; scatter->bias && x < pixels; x++)
        memcpy(sums + x * pixel_bytes, scatter->bias, pixel_bytes);
}

/* Each line of the output collects its own terms, so threads never meet and the order of a sum is fixed. */
static void collect_line(void *context, size_t index, size_t thread)
{
    (void)thread;
    const qd_transposed_terms *scatter = context;
    const qd_window_axis *axes = scatter->shape->window.axes;
    int64_t line = (int64_t)index;
    int64_t plane = line / axes[1].input;
    start_line(scatter, index);
    for (int64_t z_tap = 0; z_tap < axes[0].kernel; z_tap++) {
        int64_t z = source_of(&axes[0], plane % axes[0].input, z_tap);
        for (int64_t y_tap = 0; z >= 0 && y_tap < axes[1].kernel; y_tap++) {
            int64_t y = source_of(&axes[1], line % axes[1].input, y_tap);
            int64_t from_line = (plane / axes[0].input * axes[0].output + z) * axes[1].output + y;
            if (y >= 0)
                add_line(scatter, from_line, (z_tap * axes[1].kernel + y_tap) * axes[2].kernel, line);
        }
    }
}

void qd_conv_transpose_scatter(const qd_transposed_terms *scatter, qd_threads *threads)
{
    const qd_shape *output = &scatter->shape->output;
    qd_parallel_for(threads, qd_shape_product(output, 0, output->rank - 2), collect_line, (void *)scatter);
}
