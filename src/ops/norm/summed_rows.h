/* For operators that add up rows of float32 and normalise the sums, a few rows at a time, while they are in cache.
 * Their params are a qd_slices. */
#ifndef QD_OPS_NORM_SUMMED_ROWS_H
#define QD_OPS_NORM_SUMMED_ROWS_H

#include "ops/norm/slices.h"
#include "ops/op.h"

/* Plans to normalise the last axis of `shape`, which output 0 gets. */
qd_status qd_summed_rows_plan(qd_call *call, const qd_shape *shape, qd_spread spread, bool has_biases, qd_error *err);

typedef void qd_row_summer(const qd_call *call, size_t row, size_t width, float *sums);

/* `tensors.x` is the output that gets the sums, or NULL if there is none; `tensors.y` is not read. */
void qd_summed_rows_run(const qd_call *call, qd_row_summer *sum_row, qd_slice_tensors tensors);

#endif
