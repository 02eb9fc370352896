/* The slices of a tensor that a tensor of indices picks: what a gather reads, and a scatter writes.
 * A slice is found by adding an offset that follows from its place among the picked ones to one that is looked up:
 * a tuple of indices, along consecutive axes. The data is input 0 of the call, and the indices are input 1. */
#ifndef QD_OPS_SHAPE_INDEXING_H
#define QD_OPS_SHAPE_INDEXING_H

#include "ops/op.h"
#include "ops/shared/walk.h"

/* The inputs, and the arrays of the walk. */
enum {
    QD_DATA,
    QD_INDICES
};

typedef struct qd_indexing {
    qd_shape picked; /* Of all the slices, side by side. */
    qd_walk slices;
    size_t slice_elements;
    int first_axis;
    int tuple_length;
    ptrdiff_t strides[QD_MAX_RANK]; /* Of the data, along the axes that a tuple indexes. */
} qd_indexing;

/* These fill a zeroed plan: as Gather picks, as GatherElements does, and as GatherND does. */
typedef qd_status qd_index_planner(const qd_call *call, qd_indexing *plan, qd_error *err);
qd_index_planner qd_index_slices;
qd_index_planner qd_index_elements;
qd_index_planner qd_index_tuples;

/* For `run`. Fails if an index is out of range. */
qd_status qd_indexing_check(const qd_call *call, const qd_indexing *plan, qd_error *err);

static inline int64_t qd_index_at(const qd_tensor *indices, ptrdiff_t place)
{
    return indices->dtype == QD_I64 ? ((const int64_t *)indices->data)[place] : ((const int32_t *)indices->data)[place];
}

/* The element of the data at which slice `step` of a run of `plan->slices` starts. The indices have been checked. */
static inline ptrdiff_t qd_indexing_offset(const qd_call *call, const qd_indexing *plan, const qd_cursor *run,
                                           size_t step)
{
    const ptrdiff_t *steps = plan->slices.axes[0].strides;
    const int64_t *sizes = call->inputs[QD_DATA]->shape.dims + plan->first_axis;
    ptrdiff_t tuple = run->offsets[QD_INDICES] + (ptrdiff_t)step * steps[QD_INDICES];
    ptrdiff_t offset = run->offsets[QD_DATA] + (ptrdiff_t)step * steps[QD_DATA];
    for (int i = 0; i < plan->tuple_length; i++) {
        int64_t index = qd_index_at(call->inputs[QD_INDICES], tuple + i);
        offset += (index < 0 ? index + sizes[i] : index) * plan->strides[i];
    }
    return offset;
}

#endif
