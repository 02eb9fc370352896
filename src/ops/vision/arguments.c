#include "ops/vision/arguments.h"

#include <string.h>

qd_status qd_read_choice(const qd_node *node, const char *name, const char *const *words, int *choice, qd_error *err)
{
    const char *word = qd_attr_string(node, name, words[0]);
    for (*choice = 0; words[*choice]; ++*choice)
        if (strcmp(word, words[*choice]) == 0)
            return QD_OK;
    return qd_fail(err, QD_UNSUPPORTED, "attribute '%s' cannot be '%s'", name, word);
}

qd_status qd_read_axes_or_all(const qd_node *node, int rank, qd_axes *axes, qd_error *err)
{
    size_t count;
    const int64_t *listed = qd_attr_ints(node, "axes", &count);
    if (count > (size_t)rank)
        return qd_fail(err, QD_INVALID_DATA, "'axes' has %zu values, and the input has %d axes", count, rank);
    qd_shape list = {.rank = count > 0 ? (int)count : rank};
    for (int i = 0; i < list.rank; i++)
        list.dims[i] = count > 0 ? listed[i] : i;
    return qd_resolve_axes(&list, rank, axes, err);
}

const qd_tensor *qd_given_input(const qd_call *call, size_t slot)
{
    const qd_tensor *input = qd_call_input(call, slot);
    return input && qd_tensor_count(input) > 0 ? input : NULL;
}

qd_status qd_expect_float32_or_64(const qd_call *call, size_t slot, qd_error *err)
{
    qd_dtype dtype = call->inputs[slot]->dtype;
    if (dtype != QD_F32 && dtype != QD_F64)
        return qd_fail(err, QD_UNSUPPORTED, "input %zu is %s, and only floats are supported here", slot,
                       qd_dtype_name(dtype));
    return QD_OK;
}
