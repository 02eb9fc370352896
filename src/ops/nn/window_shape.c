#include "ops/nn/window_shape.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/attr.h"

/* Far above any real size, and low enough that a product of three cannot overflow. */
static const int64_t largest_setting = 1 << 20;

qd_status qd_window_check_list(const qd_node *node, const char *name, int64_t least, size_t per_axis, qd_error *err)
{
    size_t count;
    const int64_t *values = qd_attr_ints(node, name, &count);
    if (count > per_axis * QD_WINDOW_AXES)
        return qd_fail(err, QD_UNSUPPORTED, "'%s' is for more than %d spatial axes", name, QD_WINDOW_AXES);
    for (size_t i = 0; i < count; i++)
        if (values[i] < least || values[i] > largest_setting)
            return qd_fail(err, QD_INVALID_MODEL, "'%s' has the value %" PRId64, name, values[i]);
    return QD_OK;
}

bool qd_window_pads_as(const qd_node *node, const char *mode)
{
    return strcmp(qd_attr_string(node, "auto_pad", "NOTSET"), mode) == 0;
}

qd_status qd_window_check(const qd_node *node, qd_error *err)
{
    if (!qd_window_pads_as(node, "NOTSET") && !qd_window_pads_as(node, "VALID") &&
        !qd_window_pads_as(node, "SAME_UPPER") && !qd_window_pads_as(node, "SAME_LOWER") &&
        !qd_window_pads_as(node, ""))
        return qd_fail(err, QD_INVALID_MODEL, "'auto_pad' cannot be '%s'", qd_attr_string(node, "auto_pad", ""));
    QD_TRY(qd_window_check_list(node, "kernel_shape", 1, 1, err));
    QD_TRY(qd_window_check_list(node, "strides", 1, 1, err));
    QD_TRY(qd_window_check_list(node, "dilations", 1, 1, err));
    return qd_window_check_list(node, "pads", 0, 2, err);
}

qd_status qd_window_setting(const qd_node *node, const char *name, size_t count, size_t index, int64_t *value,
                            qd_error *err)
{
    size_t given;
    const int64_t *values = qd_attr_ints(node, name, &given);
    if (given > 0 && given != count)
        return qd_fail(err, QD_INVALID_DATA, "'%s' has %zu values, and this input needs %zu", name, given, count);
    if (given > 0)
        *value = values[index];
    return QD_OK;
}

static qd_status size_axis(const qd_node *node, qd_window_axis *axis, qd_error *err)
{
    int64_t reach = (axis->kernel - 1) * axis->dilation + 1;
    if (qd_window_pads_as(node, "SAME_UPPER") || qd_window_pads_as(node, "SAME_LOWER")) {
        axis->output = (axis->input + axis->stride - 1) / axis->stride;
        int64_t padding = QD_MAX((axis->output - 1) * axis->stride + reach - axis->input, 0);
        axis->pad_before = (padding + qd_window_pads_as(node, "SAME_LOWER")) / 2;
        axis->pad_after = padding - axis->pad_before;
        return QD_OK;
    }

    bool rounds_up = qd_attr_int(node, "ceil_mode", 0) != 0;
    int64_t slack = axis->input + axis->pad_before + axis->pad_after - reach + (rounds_up ? axis->stride - 1 : 0);
    if (slack < 0)
        return qd_fail(err, QD_INVALID_DATA, "an input of size %" PRId64 " is too small for a window of %" PRId64,
                       axis->input, reach);
    axis->output = slack / axis->stride + 1;
    /* Rounding up never adds a window that starts past the input. */
    if (rounds_up && (axis->output - 1) * axis->stride >= axis->input + axis->pad_before)
        axis->output--;
    return QD_OK;
}

qd_status qd_window_read(const qd_node *node, const qd_shape *input, const int64_t *kernel, size_t kernel_rank,
                         qd_window *window, qd_error *err)
{
    if (kernel_rank < 1 || kernel_rank > QD_WINDOW_AXES)
        return qd_fail(err, QD_UNSUPPORTED, "%zu spatial axes are not supported", kernel_rank);
    if ((size_t)input->rank != kernel_rank + 2)
        return qd_fail(err, QD_INVALID_DATA, "the input has %d axes, and the kernel needs %zu", input->rank,
                       kernel_rank + 2);

    for (size_t i = 0; i < QD_WINDOW_AXES; i++)
        window->axes[i] = (qd_window_axis){.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    for (size_t i = 0; i < kernel_rank; i++) {
        qd_window_axis *axis = &window->axes[QD_WINDOW_AXES - kernel_rank + i];
        axis->input = input->dims[i + 1];
        axis->kernel = kernel[i];
        if (axis->kernel < 1 || axis->kernel > largest_setting)
            return qd_fail(err, QD_INVALID_DATA, "the kernel has a side of %" PRId64, axis->kernel);
        QD_TRY(qd_window_setting(node, "strides", kernel_rank, i, &axis->stride, err));
        QD_TRY(qd_window_setting(node, "dilations", kernel_rank, i, &axis->dilation, err));
        QD_TRY(qd_window_setting(node, "pads", 2 * kernel_rank, i, &axis->pad_before, err));
        QD_TRY(qd_window_setting(node, "pads", 2 * kernel_rank, kernel_rank + i, &axis->pad_after, err));
        if (qd_window_pads_as(node, "VALID"))
            axis->pad_before = axis->pad_after = 0;
    }
    return QD_OK;
}

qd_status qd_window_infer(const qd_node *node, const qd_shape *input, const int64_t *kernel, size_t kernel_rank,
                          qd_window *window, qd_shape *output, qd_error *err)
{
    QD_TRY(qd_window_read(node, input, kernel, kernel_rank, window, err));
    *output = *input;
    for (size_t i = 0; i < kernel_rank; i++) {
        qd_window_axis *axis = &window->axes[QD_WINDOW_AXES - kernel_rank + i];
        QD_TRY(size_axis(node, axis, err));
        output->dims[i + 1] = axis->output;
    }
    return qd_shape_check(output, QD_INVALID_DATA, err);
}
