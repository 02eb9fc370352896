/* Checks and conversions that many operators' `infer` functions share. */
#ifndef QD_OPS_SHARED_COMMON_H
#define QD_OPS_SHARED_COMMON_H

#include "ops/op.h"

/* Resolves an axis in [-rank, rank) to [0, rank). */
qd_status qd_resolve_axis(int64_t axis, int rank, int *resolved, qd_error *err);

/* Widens `*shape` to the NumPy broadcast of itself and `other`. */
qd_status qd_broadcast_shape(qd_shape *shape, const qd_shape *other, qd_error *err);

/* Fails unless the input, if it is not omitted, has that type. */
qd_status qd_expect_dtype(const qd_call *call, size_t slot, qd_dtype dtype, qd_error *err);

#endif
