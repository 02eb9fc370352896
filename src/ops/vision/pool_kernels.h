/* The inner loops of pooling: each folds a box of channels-last pixels into one pixel of the same type. */
#ifndef QD_OPS_VISION_POOL_KERNELS_H
#define QD_OPS_VISION_POOL_KERNELS_H

#include "graph/tensor.h"
#include "kernels/coding.h"
#include "kernels/window.h"

enum {
    /* So many codes can be summed in 32 bits. */
    QD_MOST_AVERAGED_CODES = 1 << 23
};

typedef enum qd_pool_kind {
    QD_POOL_MAX, /* Passes over NaN. */
    QD_POOL_AVERAGE,
    QD_POOL_L2,
    QD_POOL_LP,
} qd_pool_kind;

typedef struct qd_pool_box {
    const void *first; /* Not read if a count is 0. */
    size_t counts[QD_WINDOW_AXES];
    size_t steps[QD_WINDOW_AXES]; /* In elements. */
    double divisor;               /* Of an average. */
    double p;                     /* Of QD_POOL_LP. */
    qd_coding input;              /* These two are for an average of 8-bit codes. */
    qd_coding output;
} qd_pool_box;

typedef void qd_pool_kernel(const qd_pool_box *box, size_t channels, void *result);

/* Every kind takes float32 and float64, and the first two take 8-bit codes. NULL for anything else. */
qd_pool_kernel *qd_pool_kernel_for(qd_pool_kind kind, qd_dtype dtype);

static inline size_t qd_pool_box_pixels(const qd_pool_box *box)
{
    return box->counts[0] * box->counts[1] * box->counts[2];
}

#endif
