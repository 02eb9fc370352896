/* The `budget` of a config: how much accuracy a result may lose, and in which outputs. */
#ifndef QD_QUANT_CONFIG_BUDGET_H
#define QD_QUANT_CONFIG_BUDGET_H

#include <jansson.h>

#include "graph/graph.h"
#include "quant/judge/metrics.h"

typedef struct qd_budget {
    bool is_given;   /* The config has the key. */
    bool is_default; /* The limits are not the user's, so those for class scores may find none to apply to. */
    double limits[QD_METRIC_COUNT]; /* As figures; NaN for none. */
    const json_t *outputs;          /* Their names, which the config owns; NULL for the default ones. */
} qd_budget;

/* `json` is the key's value, or NULL. */
qd_status qd_budget_read(qd_budget *budget, json_t *json, qd_error *err);

/* Refuses a budget that names an output that the model lacks, or a perplexity of what is no language model. */
qd_status qd_budget_check(const qd_budget *budget, const qd_graph *model, qd_error *err);

bool qd_budget_judges(const qd_budget *budget, const qd_graph *model, size_t output);

/* Whether the budget has that output taken for class scores, whatever it looks like. */
bool qd_budget_wants_scores(const qd_budget *budget, const qd_graph *model, size_t output);

/* The input that holds a language model's tokens; SIZE_MAX if there is none. */
size_t qd_token_input(const qd_graph *model);

#endif
