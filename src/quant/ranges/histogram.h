/* The distribution of a tensor's values over any number of samples.
 * Bins follow the bits of a float, about 2% wide each, so no range has to be known first and the order of the samples
 * cannot spoil it. NaN and the infinities are left out. */
#ifndef QD_QUANT_RANGES_HISTOGRAM_H
#define QD_QUANT_RANGES_HISTOGRAM_H

#include "graph/tensor.h"
#include "quant/channels.h"

enum {
    QD_SIDE_BINS = 1 << 13, /* The exponent and five bits of the mantissa. */
    QD_OCTAVE_BINS = 1 << 5,
};

typedef struct qd_counts {
    qd_range range; /* Exact, and holding 0. */
    double bins[2 * QD_SIDE_BINS];
} qd_counts;

/* Zero one to start it. */
typedef struct qd_histogram {
    const qd_channels *channels; /* If set, a value counts in proportion to its channel's influence. */
    size_t additions;
    qd_range extremes; /* Holding 0, and padding too. */
    qd_counts folds[QD_FOLDS];
} qd_histogram;

/* Adds a float32 tensor but for its padding, which the last two arguments describe as in padding.h. */
void qd_histogram_add(qd_histogram *histogram, const qd_tensor *tensor, int axis, const qd_tensor *mask);

/* Adds the counts of `from` to `to`. */
void qd_counts_merge(qd_counts *to, const qd_counts *from);

/* The values of one sign, by magnitude. Bin 0 holds the zeros, which any range represents exactly. */
typedef struct qd_side {
    const double *bins;
    size_t end;
    double largest; /* Any value in a bin beyond it is taken for this. */
} qd_side;

/* `limit` is a magnitude beyond which values need not be told apart; it may be infinite. */
qd_side qd_side_of(const qd_counts *counts, bool negative, float limit);

double qd_bin_start(size_t bin);

#endif
