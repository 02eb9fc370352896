#include "ops/sequence/heads.h"

#include <inttypes.h>

#include "ops/shared/strided.h"

qd_heads qd_heads_apart(size_t batch, size_t count, size_t length, size_t size)
{
    return (qd_heads){batch, count, length, size, count * length * size, length * size, size};
}

qd_heads qd_heads_abreast(size_t batch, size_t count, size_t length, size_t size, size_t width)
{
    return (qd_heads){batch, count, length, size, length * width, size, width};
}

qd_status qd_heads_of_input(const qd_call *call, size_t slot, const char *attribute, qd_heads *heads, qd_error *err)
{
    const qd_shape *shape = &call->inputs[slot]->shape;
    const int64_t *dims = shape->dims;
    if (shape->rank != 3 && shape->rank != 4)
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, and must have 3 or 4 axes", slot,
                       qd_shape_format(shape).text);
    int64_t count = qd_attr_int(call->node, attribute, 0);
    bool fits = shape->rank == 4 ? count == 0 || count == dims[1] : count > 0 && dims[2] % count == 0;
    if (!fits)
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, but '%s' is %" PRId64, slot,
                       qd_shape_format(shape).text, attribute, count);
    if (shape->rank == 4)
        *heads = qd_heads_apart((size_t)dims[0], (size_t)dims[1], (size_t)dims[2], (size_t)dims[3]);
    else
        *heads = qd_heads_abreast((size_t)dims[0], (size_t)count, (size_t)dims[1], (size_t)(dims[2] / count),
                                  (size_t)dims[2]);
    /* A width of 0 holds any number of heads. */
    qd_shape apart = qd_heads_shape(heads);
    return qd_shape_check(&apart, QD_INVALID_DATA, err);
}

qd_shape qd_heads_shape(const qd_heads *heads)
{
    return QD_SHAPE((int64_t)heads->batch, (int64_t)heads->count, (int64_t)heads->length, (int64_t)heads->size);
}

static void wrap(qd_walk *walk, size_t size, size_t source_stride, size_t destination_stride)
{
    qd_walk_wrap(walk, (qd_walk_axis){size, {(ptrdiff_t)source_stride, (ptrdiff_t)destination_stride}});
}

void qd_heads_copy(qd_threads *threads, const qd_heads *from, const float *source, const qd_heads *to,
                   float *destination)
{
    qd_walk walk = {0};
    wrap(&walk, from->size, 1, 1);
    wrap(&walk, from->length, from->vector_stride, to->vector_stride);
    wrap(&walk, from->count, from->head_stride, to->head_stride);
    wrap(&walk, from->batch, from->item_stride, to->item_stride);
    if (qd_walk_count(&walk) > 0)
        qd_copy(threads, &walk, QD_F32, source, destination);
}
