#include "ops/shared/common.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"

static qd_status resolve(int64_t axis, int rank, int *resolved, qd_status status, qd_error *err)
{
    if (axis < -rank || axis >= rank)
        return qd_fail(err, status, "axis %" PRId64 " is out of range for a tensor of rank %d", axis, rank);
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return QD_OK;
}

qd_status qd_resolve_axis(int64_t axis, int rank, int *resolved, qd_error *err)
{
    return resolve(axis, rank, resolved, QD_INVALID_MODEL, err);
}

qd_status qd_resolve_axes(const qd_shape *list, int rank, qd_axes *axes, qd_error *err)
{
    *axes = (qd_axes){0};
    for (int i = 0; i < list->rank; i++) {
        int axis = 0;
        QD_TRY(resolve(list->dims[i], rank, &axis, QD_INVALID_DATA, err));
        if (axes->has[axis])
            return qd_fail(err, QD_INVALID_DATA, "axes %s name axis %d twice", qd_shape_format(list).text, axis);
        axes->has[axis] = true;
        axes->items[axes->count++] = axis;
    }
    return QD_OK;
}

qd_status qd_broadcast_shape(qd_shape *shape, const qd_shape *other, qd_error *err)
{
    qd_shape joint = {.rank = QD_MAX(shape->rank, other->rank)};
    for (int back = 1; back <= joint.rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return qd_fail(err, QD_INVALID_DATA, "shapes %s and %s do not broadcast", qd_shape_format(shape).text,
                           qd_shape_format(other).text);
        joint.dims[joint.rank - back] = a == 1 ? b : a;
    }
    QD_TRY(qd_shape_check(&joint, QD_INVALID_DATA, err));
    *shape = joint;
    return QD_OK;
}

qd_status qd_append_dims(qd_shape *shape, const qd_shape *from, int begin, int end, qd_error *err)
{
    if (shape->rank + end - begin > QD_MAX_RANK)
        return qd_fail(err, QD_UNSUPPORTED, "the result would have more than %d axes", QD_MAX_RANK);
    for (int axis = begin; axis < end; axis++)
        shape->dims[shape->rank++] = from->dims[axis];
    return QD_OK;
}

qd_status qd_expect_dtype(const qd_call *call, size_t slot, qd_dtype dtype, qd_error *err)
{
    const qd_tensor *input = qd_call_input(call, slot);
    if (input && input->dtype != dtype)
        return qd_fail(err, QD_INVALID_DATA, "input %zu is %s, and must be %s", slot, qd_dtype_name(input->dtype),
                       qd_dtype_name(dtype));
    return QD_OK;
}

qd_status qd_expect_indices(const qd_call *call, size_t slot, qd_error *err)
{
    const qd_tensor *input = qd_call_input(call, slot);
    if (input && input->dtype != QD_I32 && input->dtype != QD_I64)
        return qd_fail(err, QD_INVALID_DATA, "input %zu is %s, and must be int32 or int64", slot,
                       qd_dtype_name(input->dtype));
    return QD_OK;
}

qd_status qd_expect_scalar(const qd_call *call, size_t slot, qd_error *err)
{
    const qd_tensor *input = qd_call_input(call, slot);
    if (input && qd_tensor_count(input) != 1)
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, and must be a scalar", slot,
                       qd_shape_format(&input->shape).text);
    return QD_OK;
}

qd_status qd_refuse_dtype(const qd_call *call, size_t slot, qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA, "input %zu may not be %s", slot, qd_dtype_name(call->inputs[slot]->dtype));
}

qd_status qd_read_list(const qd_call *call, size_t slot, qd_shape *list, qd_error *err)
{
    *list = (qd_shape){0};
    const qd_tensor *input = qd_call_input(call, slot);
    if (!input)
        return QD_OK;
    QD_TRY(qd_expect_indices(call, slot, err));
    /* Some exporters write a list of one as a scalar. */
    if (input->shape.rank > 1)
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, and must be a vector", slot,
                       qd_shape_format(&input->shape).text);
    size_t count = qd_tensor_count(input);
    if (count > QD_MAX_RANK)
        return qd_fail(err, QD_UNSUPPORTED, "input %zu lists %zu axes, and a tensor has at most %d", slot, count,
                       QD_MAX_RANK);
    for (size_t i = 0; i < count; i++)
        list->dims[list->rank++] = qd_tensor_int(input, i);
    return QD_OK;
}

qd_status qd_check_flag(const qd_node *node, const char *name, qd_error *err)
{
    int64_t value = qd_attr_int(node, name, 0);
    if (value != 0 && value != 1)
        return qd_fail(err, QD_INVALID_MODEL, "attribute '%s' is %" PRId64 ", and must be 0 or 1", name, value);
    return QD_OK;
}

qd_status qd_check_dtype_attr(const qd_node *node, const char *name, qd_error *err)
{
    int64_t code = qd_attr_int(node, name, QD_F32);
    if (code <= QD_UNTYPED)
        return qd_fail(err, QD_INVALID_MODEL, "attribute '%s' is %" PRId64 ", which names no type", name, code);
    if (!qd_dtype_is_supported(code))
        return qd_fail(err, QD_UNSUPPORTED, "attribute '%s' is %s, which is not supported", name, qd_dtype_name(code));
    return QD_OK;
}

int qd_word_index(const qd_node *node, const char *name, const char *const *words)
{
    const char *given = qd_attr_string(node, name, words[0]);
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], given) == 0)
            return i;
    return -1;
}

qd_status qd_check_word(const qd_node *node, const char *name, const char *const *words, qd_error *err)
{
    if (qd_word_index(node, name, words) < 0)
        return qd_fail(err, QD_UNSUPPORTED, "attribute '%s' is '%s', which is not supported", name,
                       qd_attr_string(node, name, ""));
    return QD_OK;
}

qd_status qd_read_integer(const qd_call *call, size_t slot, int64_t *value, qd_error *err)
{
    QD_TRY(qd_expect_indices(call, slot, err));
    QD_TRY(qd_expect_scalar(call, slot, err));
    if (qd_call_input(call, slot))
        *value = qd_tensor_int(call->inputs[slot], 0);
    return QD_OK;
}
