/* The one normalisation. Some axes of x span a slice, and the others count the slices. Each slice is measured, in
 * float64, and becomes y = (x - mean) * factor * gain + bias. Every tensor may have any floating-point type. */
#ifndef QD_OPS_NORM_SLICES_H
#define QD_OPS_NORM_SLICES_H

#include "base/threads.h"
#include "ops/shared/walk.h"

/* What the factor is the inverse of. The first two are taken about the mean, and the others about 0. */
typedef enum qd_spread {
    QD_DEVIATION,        /* sqrt(variance + epsilon) */
    QD_PADDED_DEVIATION, /* sqrt(variance) + epsilon */
    QD_ROOT_MEAN_SQUARE, /* sqrt(mean square + epsilon) */
    QD_L1_NORM,          /* Under either norm, a slice of zeros stays as it is. */
    QD_L2_NORM,
} qd_spread;

typedef struct qd_slices {
    qd_spread spread;
    float epsilon;
    qd_walk across;
    qd_walk within;
} qd_slices;

/* Plans the two walks. The shapes of the gains and the biases broadcast to `x`; that of an absent one is a scalar's. */
void qd_slices_plan(qd_slices *slices, const qd_shape *x, const bool *spans_slice, const qd_shape *gains,
                    const qd_shape *biases);

/* All but `x` and `y` may be NULL. `y` may be `x`. */
typedef struct qd_slice_tensors {
    const qd_tensor *x;
    const qd_tensor *gains;
    const qd_tensor *biases;
    const qd_tensor *y;
    /* These get an element for each slice. */
    const qd_tensor *means;
    const qd_tensor *factors;
    const qd_tensor *variances;
} qd_slice_tensors;

void qd_slices_normalize(const qd_slices *slices, const qd_slice_tensors *tensors, qd_threads *threads);

/* The slices from `begin` to `end - 1`, on the calling thread. */
void qd_slices_normalize_range(const qd_slices *slices, const qd_slice_tensors *tensors, size_t begin, size_t end);

#endif
