#include "ops/nn/conv_shape.h"

#include <inttypes.h>
#include <string.h>

#include "graph/attr.h"

qd_status qd_conv_check_weights(const qd_node *node, const qd_shape *weights, qd_error *err)
{
    if (weights->rank < 3)
        return qd_fail(err, QD_INVALID_MODEL, "the weights have %d axes, and need at least 3", weights->rank);
    size_t rank;
    const int64_t *kernel = qd_attr_ints(node, "kernel_shape", &rank);
    if (rank > 0 &&
        (rank != (size_t)weights->rank - 2 || memcmp(kernel, weights->dims + 1, rank * sizeof *kernel) != 0))
        return qd_fail(err, QD_INVALID_MODEL, "'kernel_shape' is not the shape of the weights");

    int64_t groups = qd_attr_int(node, "group", 1);
    if (groups < 1 || weights->dims[0] % groups != 0)
        return qd_fail(err, QD_INVALID_MODEL, "%" PRId64 " filters cannot form %" PRId64 " groups", weights->dims[0],
                       groups);
    return QD_OK;
}

qd_status qd_conv_shape_infer(const qd_node *node, const qd_shape *input, const qd_shape *weights,
                              const qd_tensor *bias, qd_conv_shape *shape, qd_error *err)
{
    QD_TRY(qd_conv_check_weights(node, weights, err));
    if (bias && qd_tensor_count(bias) != (size_t)weights->dims[0])
        return qd_fail(err, QD_INVALID_MODEL, "the bias has %zu values for %" PRId64 " filters", qd_tensor_count(bias),
                       weights->dims[0]);
    int last = weights->rank - 1;
    QD_TRY(qd_window_infer(node, input, weights->dims + 1, (size_t)last - 1, &shape->window, &shape->output, err));

    shape->groups = (size_t)qd_attr_int(node, "group", 1);
    shape->input_channels = (size_t)input->dims[last];
    shape->output_channels = (size_t)weights->dims[0];
    if (shape->input_channels % shape->groups != 0 ||
        shape->input_channels / shape->groups != (size_t)weights->dims[last])
        return qd_fail(err, QD_INVALID_DATA,
                       "the input has %zu channels, and the weights take %" PRId64 " in each of %zu groups",
                       shape->input_channels, weights->dims[last], shape->groups);

    shape->output.dims[last] = weights->dims[0];
    shape->has_patches = !qd_window_is_pointwise(&shape->window);
    shape->m = qd_shape_product(&shape->output, 0, last);
    shape->n = shape->output_channels / shape->groups;
    shape->k = qd_shape_product(weights, 1, weights->rank);
    return qd_shape_check(&shape->output, QD_INVALID_DATA, err);
}
