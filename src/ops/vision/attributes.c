#include "ops/vision/attributes.h"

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
