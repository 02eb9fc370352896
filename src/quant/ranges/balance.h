/* Sharing the difficulty of rounding between activations and the weights that read them.
 *
 * An activation has one scale for all its channels, so a few large channels coarsen the rest. Dividing channel k by
 * d[k], and multiplying the weights that read it by d[k], changes no result in float. Here
 *     d[k] = max(largest(x[k])^strength, floor * sqrt(deviation(x[k]) / rms(w[k])))
 * The first term suits the activation, after SmoothQuant (Xiao and others, 2023). The second suits the weights, and
 * keeps a channel that happened to be quiet from being blown up. Strength and floor are those for which a model of the
 * rounding noise predicts the least error in the readers' outputs, on feeds that the divisors were not fitted to. */
#ifndef QD_QUANT_RANGES_BALANCE_H
#define QD_QUANT_RANGES_BALANCE_H

#include "quant/ranges/survey.h"

typedef struct qd_balance {
    /* Activations that must share their divisors, since they have the same channels. */
    qd_subject *const *subjects;
    size_t subject_count;
    double worthwhile_ratio; /* Unless the noise falls below this share of what it was, they are left alone. */

    float strength;  /* 0 if they are. */
    float *divisors; /* Else one for each channel; for the caller to free. */
} qd_balance;

/* Fills in the strength and the divisors of each balance. */
qd_status qd_find_balances(qd_threads *threads, const qd_graph *model, const qd_config *config, qd_balance *balances,
                           size_t count, qd_error *err);

/* Multiplies the readers' weights by the divisors, and notes the change in the statistics and the plan.
 * Dividing the activations is left to the caller. */
qd_status qd_balance_readers(const qd_graph *model, const qd_balance *balance, qd_error *err);

#endif
