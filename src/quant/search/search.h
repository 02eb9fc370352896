/* The search behind `precision: auto`: the cheapest plan that stays within the budget.
 *
 * The layers start at their cheapest precision, and often that is the answer. If not, each layer's harm to the outputs
 * is measured once (harm.h), and a few whole trials (trial.h) find how much harm the budget can take; for each amount,
 * accuracy is bought back where it costs least (choices.h). Costs come from a model of the kernels (costs.h), so the
 * clock decides nothing, short of the time limit. */
#ifndef QD_QUANT_SEARCH_SEARCH_H
#define QD_QUANT_SEARCH_SEARCH_H

#include "quant/judge/judge.h"
#include "quant/placement.h"
#include "quant/samples.h"

typedef struct qd_search {
    qd_workshop *shop;
    const qd_config *config;
    const qd_graph *model; /* Prepared, and analysed with every searched layer as int8. */
    qd_plan *plan;
    qd_placement *placement;
    qd_judge *judge;
    qd_samples samples;
    size_t judging_feeds; /* How many will judge the result: the fewer, the more room chance needs. */
    double deadline_ms;   /* By qd_clock_ms. */
} qd_search;

/* Sets the precision and reason of each searched layer, and leaves the plan placed.
 * `*account` is what the report says of the search. If it has accepted trials, the plan is that of the last. */
qd_status qd_search_plan(const qd_search *search, json_t **account, qd_error *err);

#endif
