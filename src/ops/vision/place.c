/* MaxUnpool and CenterCropPad, which place elements of any type on a ground of zeros. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/convert.h"
#include "ops/shared/strided.h"
#include "ops/vision/arguments.h"

/* MaxUnpool */

static qd_status check_list(const qd_node *node, const char *name, int64_t least, qd_error *err)
{
    size_t count;
    const int64_t *values = qd_attr_ints(node, name, &count);
    for (size_t i = 0; i < count; i++)
        if (values[i] < least || values[i] > INT32_MAX)
            return qd_fail(err, QD_INVALID_MODEL, "'%s' has the value %" PRId64, name, values[i]);
    return QD_OK;
}

/* Unlike a pool's window, this may have any number of axes. */
static qd_status check_unpool(const qd_node *node, qd_error *err)
{
    QD_TRY(check_list(node, "kernel_shape", 1, err));
    QD_TRY(check_list(node, "strides", 1, err));
    return check_list(node, "pads", 0, err);
}

static qd_status unpooled_shape(const qd_call *call, qd_shape *shape, qd_error *err)
{
    size_t rank;
    size_t stride_count;
    size_t pad_count;
    const int64_t *kernel = qd_attr_ints(call->node, "kernel_shape", &rank);
    const int64_t *strides = qd_attr_ints(call->node, "strides", &stride_count);
    const int64_t *pads = qd_attr_ints(call->node, "pads", &pad_count);
    *shape = call->inputs[0]->shape;
    if ((size_t)shape->rank != rank + 2 || (stride_count && stride_count != rank) ||
        (pad_count && pad_count != 2 * rank))
        return qd_fail(err, QD_INVALID_DATA, "the attributes do not suit an input of %d axes", shape->rank);
    for (size_t i = 0; i < rank; i++) {
        int64_t *side = &shape->dims[i + 2];
        int64_t beyond = kernel[i] - (pad_count ? pads[i] + pads[rank + i] : 0);
        if (!qd_checked_mul(*side - 1, stride_count ? strides[i] : 1, side) || !qd_checked_add(*side, beyond, side))
            return qd_fail(err, QD_INVALID_DATA, "the output is too large");
    }
    return QD_OK;
}

static qd_status infer_unpool(qd_call *call, qd_error *err)
{
    const qd_tensor *x = call->inputs[0];
    QD_TRY(qd_expect_dtype(call, 1, QD_I64, err));
    if (!qd_shape_equal(&call->inputs[1]->shape, &x->shape))
        return qd_fail(err, QD_INVALID_DATA, "the indices have shape %s, and the input %s",
                       qd_shape_format(&call->inputs[1]->shape).text, qd_shape_format(&x->shape).text);
    qd_shape shape;
    QD_TRY(qd_call_input(call, 2) ? qd_read_list(call, 2, &shape, err) : unpooled_shape(call, &shape, err));
    if (shape.rank != x->shape.rank)
        return qd_fail(err, QD_INVALID_DATA, "'output_shape' has %d values, and needs %d", shape.rank, x->shape.rank);
    qd_call_set_output(call, 0, x->dtype, &shape);
    return QD_OK;
}

static qd_status run_unpool(const qd_call *call, qd_error *err)
{
    const qd_tensor *x = call->inputs[0];
    const qd_tensor *y = call->outputs[0];
    const int64_t *indices = call->inputs[1]->data;
    size_t places = qd_tensor_count(y);
    size_t bytes = qd_dtype_bytes(x->dtype);
    memset(y->data, 0, places * bytes);
    for (size_t i = 0, count = qd_tensor_count(x); i < count; i++) {
        if ((uint64_t)indices[i] >= places)
            return qd_fail(err, QD_INVALID_DATA, "index %" PRId64 " is out of range for an output of %zu elements",
                           indices[i], places);
        memcpy((char *)y->data + (size_t)indices[i] * bytes, (const char *)x->data + i * bytes, bytes);
    }
    return QD_OK;
}

/* CenterCropPad */

static qd_status infer_crop_pad(qd_call *call, qd_error *err)
{
    const qd_tensor *x = call->inputs[0];
    qd_axes axes;
    qd_shape sides;
    QD_TRY(qd_read_axes_or_all(call->node, x->shape.rank, &axes, err));
    QD_TRY(qd_read_list(call, 1, &sides, err));
    if (sides.rank != axes.count)
        return qd_fail(err, QD_INVALID_DATA, "'shape' has %d values, and needs %d", sides.rank, axes.count);
    qd_shape shape = x->shape;
    for (int i = 0; i < axes.count; i++)
        shape.dims[axes.items[i]] = sides.dims[i];
    qd_call_set_output(call, 0, x->dtype, &shape);
    call->is_view = qd_shape_equal(&shape, &x->shape);
    return QD_OK;
}

static qd_status run_crop_pad(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_tensor *x = call->inputs[0];
    const qd_tensor *y = call->outputs[0];
    qd_walk walk = {0};
    ptrdiff_t from = 0;
    ptrdiff_t to = 0;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        int64_t kept = QD_MIN(x->shape.dims[axis], y->shape.dims[axis]);
        qd_walk_axis loop = {(size_t)kept, {qd_stride(&x->shape, axis), qd_stride(&y->shape, axis)}};
        from += (x->shape.dims[axis] - kept) / 2 * loop.strides[QD_SOURCE];
        to += (y->shape.dims[axis] - kept) / 2 * loop.strides[QD_DESTINATION];
        qd_walk_wrap(&walk, loop);
    }
    if (qd_walk_count(&walk) < qd_tensor_count(y))
        memset(y->data, 0, qd_tensor_bytes(y));
    if (qd_walk_count(&walk) > 0)
        qd_copy(call->threads, &walk, x->dtype, qd_element(x, from), qd_element(y, to));
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "MaxUnpool",
        .inputs = {2, 3},
        .outputs = {1, 1},
        .attributes = "kernel_shape:ints! pads:ints strides:ints",
        .shape_inputs = QD_SLOT(2),
        .check = check_unpool,
        .infer = infer_unpool,
        .run = run_unpool,
    },
    {
        .name = "CenterCropPad",
        .inputs = {2, 2},
        .outputs = {1, 1},
        .attributes = "axes:ints",
        .shape_inputs = QD_SLOT(1),
        .infer = infer_crop_pad,
        .run = run_crop_pad,
    },
};

const qd_op_family qd_ops_place = {ops, QD_COUNT(ops)};
