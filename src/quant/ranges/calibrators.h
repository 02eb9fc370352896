/* Choosing the range to quantize a tensor over, from its histogram. */
#ifndef QD_QUANT_RANGES_CALIBRATORS_H
#define QD_QUANT_RANGES_CALIBRATORS_H

#include "quant/config/config.h"
#include "quant/ranges/histogram.h"

typedef struct qd_fitted_coding {
    qd_coding coding; /* uint8, with a normal, positive scale. */
    float sqnr_db;    /* Of the values counted; infinite if they were all 0. */
} qd_fitted_coding;

/* The range stays within `limits`, which hold 0 (useful_range.h). This merges the histogram's folds, so it works once.
 */
qd_fitted_coding qd_fit_coding(qd_histogram *histogram, qd_calibrator calibrator, qd_range limits);

#endif
