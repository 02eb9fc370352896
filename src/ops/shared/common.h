/* Checks and conversions that many operators' `infer` functions share. */
#ifndef QD_OPS_SHARED_COMMON_H
#define QD_OPS_SHARED_COMMON_H

#include "ops/op.h"

/* Resolves an axis in [-rank, rank) to [0, rank). */
qd_status qd_resolve_axis(int64_t axis, int rank, int *resolved, qd_error *err);

/* Widens `*shape` to the NumPy broadcast of itself and `other`. */
qd_status qd_broadcast_shape(qd_shape *shape, const qd_shape *other, qd_error *err);

/* Appends the dimensions of `from` in [begin, end). Fails if the rank would pass QD_MAX_RANK. */
qd_status qd_append_dims(qd_shape *shape, const qd_shape *from, int begin, int end, qd_error *err);

/* The distance in elements between neighbours along an axis of a dense tensor. Axis -1 gives its count. */
static inline ptrdiff_t qd_stride(const qd_shape *shape, int axis)
{
    return (ptrdiff_t)qd_shape_product(shape, axis + 1, shape->rank);
}

/* Fails unless the input, if it is not omitted, has that type. */
qd_status qd_expect_dtype(const qd_call *call, size_t slot, qd_dtype dtype, qd_error *err);

/* Likewise for the types of indices, int32 and int64. */
qd_status qd_expect_indices(const qd_call *call, size_t slot, qd_error *err);

/* Fails unless the input, if it is not omitted, has exactly one element. */
qd_status qd_expect_scalar(const qd_call *call, size_t slot, qd_error *err);

/* The error for an input whose type the operator does not take. */
qd_status qd_refuse_dtype(const qd_call *call, size_t slot, qd_error *err);

/* Reads an input that lists an integer for each of some axes, unchecked, into `list->dims`; `list->rank` is their
 * number. An omitted input is an empty list. The slot must be among the operator's shape_inputs. */
qd_status qd_read_list(const qd_call *call, size_t slot, qd_shape *list, qd_error *err);

/* Distinct axes, each in [0, rank). */
typedef struct qd_axes {
    int count;
    int items[QD_MAX_RANK];
    bool has[QD_MAX_RANK];
} qd_axes;

/* Resolves a list of axes that came from a tensor. `rank` is QD_MAX_RANK at most. */
qd_status qd_resolve_axes(const qd_shape *list, int rank, qd_axes *axes, qd_error *err);

/* For `check`. Fails unless the attribute is absent, 0 or 1. */
qd_status qd_check_flag(const qd_node *node, const char *name, qd_error *err);

/* For `check`. Fails unless the attribute is absent or the code of a supported type. */
qd_status qd_check_dtype_attr(const qd_node *node, const char *name, qd_error *err);

/* The place of a string attribute among `words`, which end with NULL: 0 if it is absent, and -1 if it is none of them.
 */
int qd_word_index(const qd_node *node, const char *name, const char *const *words);

/* For `check`. Fails if that place would be -1. */
qd_status qd_check_word(const qd_node *node, const char *name, const char *const *words, qd_error *err);

/* Reads an input of one int32 or int64, and leaves `*value` alone if it is omitted. In `infer`, the slot must be among
 * the operator's shape_inputs. */
qd_status qd_read_integer(const qd_call *call, size_t slot, int64_t *value, qd_error *err);

/* A dense tensor as three axes: those before one axis, that axis, and those after it. */
typedef struct qd_around {
    size_t outer;
    size_t length;
    size_t inner;
} qd_around;

static inline qd_around qd_around_axis(const qd_shape *shape, int axis)
{
    return (qd_around){qd_shape_product(shape, 0, axis), (size_t)shape->dims[axis], (size_t)qd_stride(shape, axis)};
}

#endif
