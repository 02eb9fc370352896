/* The distribution of a tensor's values over any number of samples, and the range to quantize it over.
 * Bins follow the bits of a float, about 2% wide each, so no range has to be known first and the order of the samples
 * cannot spoil it. NaN and the infinities are left out. */
#ifndef QD_QUANT_HISTOGRAM_H
#define QD_QUANT_HISTOGRAM_H

#include "kernels/kernels.h"
#include "quant/channels.h"
#include "quant/config.h"

enum {
    QD_HISTOGRAM_BINS = 1 << 14 /* The sign, the exponent and five bits of the mantissa. */
};

/* Zero one to start it. */
typedef struct qd_histogram {
    qd_range range; /* Exact, and holding 0. */
    size_t additions;
    const qd_channels *channels; /* If set, a value counts in proportion to its channel's influence. */
    double counts[QD_HISTOGRAM_BINS];
} qd_histogram;

void qd_histogram_add(qd_histogram *histogram, const float *values, size_t count);

/* A uint8 coding, with a normal, positive scale. */
qd_coding qd_histogram_coding(const qd_histogram *histogram, qd_calibrator calibrator);

#endif
