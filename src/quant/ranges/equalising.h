/* Balancing images against the weights that read them (balance.h). The convolutions that make a family of images take
 * the division into their own weights, which have a scale for each output channel and so lose nothing by it. */
#ifndef QD_QUANT_RANGES_EQUALISING_H
#define QD_QUANT_RANGES_EQUALISING_H

#include "quant/ranges/families.h"

/* Rewrites the model, once the families have been surveyed, and notes strengths and new statistics in the plan. */
qd_status qd_equalise(qd_threads *threads, const qd_graph *model, const qd_families *families, const qd_config *config,
                      qd_error *err);

#endif
