/* Trying a whole plan: it is emitted, compiled and run against the float model on the calibration samples. */
#ifndef QD_QUANT_SEARCH_TRIAL_H
#define QD_QUANT_SEARCH_TRIAL_H

#include "engine/engine.h"
#include "quant/search/search.h"

/* The float model's outputs, which all trials share. Those of the first feeds are kept, up to `most_bytes`.
 * Zero one to start it, and set that. */
typedef struct qd_reference {
    qd_program *program;
    qd_session *session;
    QD_LIST(qd_tensor) kept;
    size_t kept_bytes;
    size_t most_bytes;
} qd_reference;

/* Frees the float model until it is next needed. */
void qd_reference_rest(qd_reference *reference);
void qd_reference_deinit(qd_reference *reference);

typedef struct qd_trial {
    /* The worst loss, with room for chance, over the loss that the budget allows: at most 1 if the plan will do. */
    double excess;
    double latency_ms; /* Of the quickest feed. */
} qd_trial;

/* Places the plan, and tries it. Its figures are left in the search's judge. */
qd_status qd_try_plan(const qd_search *search, qd_reference *reference, qd_trial *trial, qd_error *err);

/* As above, for one limit and one output; 0 if the one does not apply to the other. */
double qd_excess_of(const qd_search *search, size_t output, qd_metric metric);

#endif
