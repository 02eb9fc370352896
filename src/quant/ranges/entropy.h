/* The `entropy` calibrator: the bound at which quantizing loses the least information, by the Kullback-Leibler
 * divergence between the distribution of magnitudes, clipped there, and what the codes keep of it (Migacz, 2017). */
#ifndef QD_QUANT_RANGES_ENTROPY_H
#define QD_QUANT_RANGES_ENTROPY_H

#include "quant/ranges/histogram.h"

/* One bound for both signs. */
double qd_entropy_bound(const qd_side *negative, const qd_side *positive);

#endif
