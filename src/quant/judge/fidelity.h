/* How close one output of a result is to the source's, accumulated over feeds. docs/report.md defines the figures.
 * Elements that the source itself makes NaN or infinite are left out; if only the result does, the figures are NaN. */
#ifndef QD_QUANT_JUDGE_FIDELITY_H
#define QD_QUANT_JUDGE_FIDELITY_H

#include "base/threads.h"
#include "graph/graph.h"
#include "quant/judge/distribution.h"
#include "quant/judge/metrics.h"
#include "quant/judge/rows.h"

typedef struct qd_energies {
    double signal;
    double noise;
    double result;
    double shared; /* The dot product of the two. */
} qd_energies;

void qd_energies_add(qd_energies *energies, const float *want, const float *got, size_t count);

/* Between -200 and 200, or NaN. */
double qd_sqnr_db(const qd_energies *energies);

/* Zero one to start it, and set `may_be_logits`. */
typedef struct qd_fidelity {
    bool may_be_logits; /* It comes straight from a Gemm or MatMul, or a budget says that it is class scores. */
    qd_scores scores;   /* Settled by the first feed with a signal. */
    qd_tally tallies[QD_METRIC_COUNT];
    qd_share source_mistakes; /* Of the rows that have a label. */
    size_t classes;
    size_t misshapen_feeds; /* In which the two had different shapes, and could not be compared. */
} qd_fidelity;

bool qd_comes_from_product(const qd_value *output);

/* The sums do not depend on the number of threads. */
qd_status qd_fidelity_add(qd_fidelity *fidelity, const qd_tensor *want, const qd_tensor *got,
                          const qd_feed_facts *facts, qd_threads *threads, qd_error *err);

/* NaN if it does not apply to this output, or if the result has NaN or Inf where the source has numbers. */
double qd_fidelity_loss(const qd_fidelity *fidelity, qd_metric metric);

#endif
