/* The gathers. Each fills its output with slices of the data, and finds a slice by adding an offset that follows from
 * its place in the output to one that it looks up: a tuple of indices, along consecutive axes. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/walk.h"

/* The inputs, and the arrays of the walk. */
enum {
    DATA,
    INDICES
};

typedef struct gather {
    qd_walk slices;
    size_t slice_bytes;
    int first_axis;
    int tuple_length;
    ptrdiff_t strides[QD_MAX_RANK]; /* Of the data, along the axes that a tuple indexes. */
} gather;

static inline int64_t index_at(const qd_tensor *indices, ptrdiff_t place)
{
    return indices->dtype == QD_I64 ? ((const int64_t *)indices->data)[place] : ((const int32_t *)indices->data)[place];
}

static qd_status check_indices(const qd_call *call, qd_error *err)
{
    const gather *plan = call->params;
    const qd_tensor *indices = call->inputs[INDICES];
    ptrdiff_t count = (ptrdiff_t)qd_tensor_count(indices);
    for (int i = 0; i < plan->tuple_length; i++) {
        int axis = plan->first_axis + i;
        int64_t size = call->inputs[DATA]->shape.dims[axis];
        for (ptrdiff_t place = i; place < count; place += plan->tuple_length) {
            int64_t index = index_at(indices, place);
            if (index < -size || index >= size)
                return qd_fail(err, QD_INVALID_DATA,
                               "index %" PRId64 " is out of range [%" PRId64 ", %" PRId64 "] for axis %d", index, -size,
                               size - 1, axis);
        }
    }
    return QD_OK;
}

static inline ptrdiff_t look_up(const qd_call *call, ptrdiff_t tuple)
{
    const gather *plan = call->params;
    const int64_t *sizes = call->inputs[DATA]->shape.dims + plan->first_axis;
    ptrdiff_t offset = 0;
    for (int i = 0; i < plan->tuple_length; i++) {
        int64_t index = index_at(call->inputs[INDICES], tuple + i);
        offset += (index < 0 ? index + sizes[i] : index) * plan->strides[i];
    }
    return offset;
}

static void gather_range(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const gather *plan = call->params;
    const ptrdiff_t *steps = plan->slices.axes[0].strides;
    const char *data = call->inputs[DATA]->data;
    ptrdiff_t element_bytes = (ptrdiff_t)qd_dtype_bytes(call->inputs[DATA]->dtype);
    char *to = (char *)call->outputs[0]->data + begin * plan->slice_bytes;
    qd_cursor at;
    for (qd_cursor_start(&at, &plan->slices, begin, end, SIZE_MAX); at.length > 0; qd_cursor_next(&at)) {
        for (ptrdiff_t i = 0; i < (ptrdiff_t)at.length; i++) {
            ptrdiff_t from =
                at.offsets[DATA] + i * steps[DATA] + look_up(call, at.offsets[INDICES] + i * steps[INDICES]);
            memcpy(to, data + from * element_bytes, plan->slice_bytes);
            to += plan->slice_bytes;
        }
    }
}

static qd_status run_gather(const qd_call *call, qd_error *err)
{
    const gather *plan = call->params;
    QD_TRY(check_indices(call, err));
    qd_call context = *call;
    qd_parallel_ranges(call->threads, qd_walk_count(&plan->slices), qd_grain(plan->slice_bytes / sizeof(float)),
                       gather_range, &context);
    return QD_OK;
}

/* Sets the output, and all of the plan but its walk. A slice spans the data's axes from `slice_axis` on. */
static qd_status plan_gather(qd_call *call, const qd_shape *shape, int slice_axis, qd_error *err)
{
    const qd_tensor *data = call->inputs[DATA];
    gather *plan = call->params;
    QD_TRY(qd_expect_indices(call, INDICES, err));
    QD_TRY(qd_shape_check(shape, QD_INVALID_DATA, err));
    plan->slice_bytes = qd_shape_product(&data->shape, slice_axis, data->shape.rank) * qd_dtype_bytes(data->dtype);
    for (int i = 0; i < plan->tuple_length; i++)
        plan->strides[i] = qd_stride(&data->shape, plan->first_axis + i);
    qd_call_set_output(call, 0, data->dtype, shape);
    return QD_OK;
}

static qd_status index_along_axis(qd_call *call, qd_error *err)
{
    gather *plan = call->params;
    plan->tuple_length = 1;
    return qd_resolve_axis(qd_attr_int(call->node, "axis", 0), call->inputs[DATA]->shape.rank, &plan->first_axis, err);
}

static qd_status infer_gather(qd_call *call, qd_error *err)
{
    const qd_shape *data = &call->inputs[DATA]->shape;
    const qd_shape *indices = &call->inputs[INDICES]->shape;
    gather *plan = call->params;
    QD_TRY(index_along_axis(call, err));
    int axis = plan->first_axis;
    qd_shape shape = {0};
    QD_TRY(qd_append_dims(&shape, data, 0, axis, err));
    QD_TRY(qd_append_dims(&shape, indices, 0, indices->rank, err));
    QD_TRY(qd_append_dims(&shape, data, axis + 1, data->rank, err));
    QD_TRY(plan_gather(call, &shape, axis + 1, err));
    qd_walk_wrap(&plan->slices, (qd_walk_axis){qd_shape_count(indices), {[INDICES] = 1}});
    qd_walk_wrap(&plan->slices, (qd_walk_axis){qd_shape_product(data, 0, axis), {[DATA] = qd_stride(data, axis - 1)}});
    return QD_OK;
}

static qd_status refuse_indices(const qd_call *call, qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA, "indices of shape %s do not fit data of shape %s",
                   qd_shape_format(&call->inputs[INDICES]->shape).text,
                   qd_shape_format(&call->inputs[DATA]->shape).text);
}

static qd_status infer_gather_elements(qd_call *call, qd_error *err)
{
    const qd_shape *data = &call->inputs[DATA]->shape;
    const qd_shape *indices = &call->inputs[INDICES]->shape;
    gather *plan = call->params;
    QD_TRY(index_along_axis(call, err));
    if (indices->rank != data->rank)
        return refuse_indices(call, err);
    for (int axis = data->rank - 1; axis >= 0; axis--) {
        bool is_indexed = axis == plan->first_axis;
        if (!is_indexed && indices->dims[axis] > data->dims[axis])
            return refuse_indices(call, err);
        ptrdiff_t stride = is_indexed ? 0 : qd_stride(data, axis);
        qd_walk_wrap(&plan->slices, (qd_walk_axis){(size_t)indices->dims[axis], {stride, qd_stride(indices, axis)}});
    }
    return plan_gather(call, indices, data->rank, err);
}

static qd_status infer_gather_nd(qd_call *call, qd_error *err)
{
    const qd_shape *data = &call->inputs[DATA]->shape;
    const qd_shape *indices = &call->inputs[INDICES]->shape;
    int64_t batch_dims = qd_attr_int(call->node, "batch_dims", 0);
    if (batch_dims < 0 || batch_dims >= QD_MIN(data->rank, indices->rank))
        return qd_fail(err, QD_INVALID_MODEL, "attribute 'batch_dims' is %" PRId64 ", for inputs of rank %d and %d",
                       batch_dims, data->rank, indices->rank);
    int64_t tuple_length = indices->dims[indices->rank - 1];
    if (tuple_length < 1 || tuple_length > data->rank - batch_dims)
        return refuse_indices(call, err);

    gather *plan = call->params;
    plan->first_axis = (int)batch_dims;
    plan->tuple_length = (int)tuple_length;
    for (int axis = indices->rank - 2; axis >= 0; axis--) {
        bool is_batch = axis < batch_dims;
        if (is_batch && indices->dims[axis] != data->dims[axis])
            return refuse_indices(call, err);
        ptrdiff_t stride = is_batch ? qd_stride(data, axis) : 0;
        qd_walk_wrap(&plan->slices, (qd_walk_axis){(size_t)indices->dims[axis], {stride, qd_stride(indices, axis)}});
    }
    int slice_axis = plan->first_axis + plan->tuple_length;
    qd_shape shape = *indices;
    shape.rank--;
    QD_TRY(qd_append_dims(&shape, data, slice_axis, data->rank, err));
    return plan_gather(call, &shape, slice_axis, err);
}

#define GATHER \
    .inputs = {2, 2}, .outputs = {1, 1}, .flags = QD_OP_KEEPS_SCALE, .params_bytes = sizeof(gather), .run = run_gather

static const qd_op ops[] = {
    {.name = "Gather", .attributes = "axis:int", .infer = infer_gather, GATHER},
    {.name = "GatherElements", .attributes = "axis:int", .infer = infer_gather_elements, GATHER},
    {.name = "GatherND", .attributes = "batch_dims:int", .infer = infer_gather_nd, GATHER},
};

const qd_op_family qd_ops_gather = {ops, QD_COUNT(ops)};
