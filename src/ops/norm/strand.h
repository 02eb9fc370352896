/* Evenly spaced elements of a tensor of any floating-point type, read and written as float64. */
#ifndef QD_OPS_NORM_STRAND_H
#define QD_OPS_NORM_STRAND_H

#include "ops/op.h"

typedef struct qd_strand {
    const qd_tensor *tensor;
    ptrdiff_t first;
    ptrdiff_t stride;
    size_t count;
} qd_strand;

void qd_strand_load(qd_strand strand, double *values);
void qd_strand_store(qd_strand strand, const double *values);

static inline double qd_load_number(const qd_tensor *tensor, size_t index)
{
    double value;
    qd_strand_load((qd_strand){tensor, (ptrdiff_t)index, 1, 1}, &value);
    return value;
}

/* Does nothing if `tensor` is NULL, as an omitted output is. */
static inline void qd_store_number(const qd_tensor *tensor, size_t index, double value)
{
    if (tensor)
        qd_strand_store((qd_strand){tensor, (ptrdiff_t)index, 1, 1}, &value);
}

/* Fails unless the inputs in `slots`, which are QD_SLOTs, are omitted or have floating-point types. */
qd_status qd_expect_strands(const qd_call *call, unsigned slots, qd_error *err);

#endif
