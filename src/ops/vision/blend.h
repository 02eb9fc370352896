/* Interpolation, as every operator here does it: weighted sums of rows. A row is whatever lies after the axes that are
 * interpolated, such as the channels of a pixel. */
#ifndef QD_OPS_VISION_BLEND_H
#define QD_OPS_VISION_BLEND_H

#include <math.h>

#include "graph/tensor.h"

typedef struct qd_tap {
    size_t row;
    double weight;
} qd_tap;

typedef struct qd_rows {
    qd_dtype dtype; /* QD_F32 or QD_F64. */
    const void *data;
    size_t stride; /* In elements, like `width`. */
    size_t width;
} qd_rows;

/* Writes `count` dense rows, each from the next `taps_each` taps. With no taps, they are zero. */
void qd_blend(const qd_rows *rows, const qd_tap *taps, size_t taps_each, size_t count, void *results);

/* Adds one such row to `sums`, for float32 alone. */
void qd_blend_onto(const qd_rows *rows, const qd_tap *taps, size_t count, float *sums);

/* The weight of a sample at some distance, in steps, from the point that is wanted. */
static inline double qd_linear_weight(double distance)
{
    double d = fabs(distance);
    return d < 1 ? 1 - d : 0;
}

/* Keys' cubic; `a` is its slope at distance 1. */
static inline double qd_cubic_weight(double distance, double a)
{
    double d = fabs(distance);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

#endif
