/* Comparing all the outputs of a result with the source's, feed by feed, and holding them against a budget. */
#ifndef QD_QUANT_JUDGE_JUDGE_H
#define QD_QUANT_JUDGE_JUDGE_H

#include "data/dataset.h"
#include "quant/config/budget.h"
#include "quant/judge/fidelity.h"

typedef struct qd_judged_output {
    bool counts; /* For the budget. */
    qd_fidelity fidelity;
} qd_judged_output;

typedef struct qd_judge {
    const qd_budget *budget;
    qd_threads *threads;
    qd_judged_output *outputs;
    size_t output_count;
    size_t mask_input; /* SIZE_MAX if there is none, like the next. */
    size_t token_input;
    float temperature;
    size_t feeds; /* Seen since it was cleared. */
    size_t samples;
} qd_judge;

/* It does not depend on `source` afterwards. Deinit it even on failure. */
qd_status qd_judge_init(qd_judge *judge, const qd_graph *source, const qd_budget *budget, qd_threads *threads,
                        qd_error *err);
void qd_judge_deinit(qd_judge *judge);

/* Forgets the feeds seen, for another result. */
void qd_judge_clear(qd_judge *judge);

qd_status qd_judge_add(qd_judge *judge, const qd_feed *feed, const qd_tensor *want, const qd_tensor *got,
                       qd_error *err);

/* Whether that limit is held against that output. */
bool qd_judge_applies(const qd_judge *judge, size_t output, qd_metric metric);

/* Fails if the user set a limit that, going by the feeds seen, applies to no output. */
qd_status qd_judge_check_limits(const qd_judge *judge, qd_error *err);

/* Whether the samples seen or, for a language model, their tokens are enough for its figures to mean something. */
bool qd_judge_has_seen_enough(const qd_judge *judge);

/* Whether every output that counts is within every limit. */
bool qd_judge_is_satisfied(const qd_judge *judge);

/* An object with the worst output's figure under the name of each limit that applies; NULL if memory runs out. */
json_t *qd_judge_values(const qd_judge *judge);

/* Likewise with the limits themselves. */
json_t *qd_judge_limits(const qd_judge *judge);

#endif
