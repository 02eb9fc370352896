/* The figures that a result is judged by. Each is kept as a *loss*: a ratio of two sums over samples, which is 0 for a
 * perfect result and grows with the error. So one piece of code finds any figure's sampling error. */
#ifndef QD_QUANT_JUDGE_METRICS_H
#define QD_QUANT_JUDGE_METRICS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum qd_metric {
    QD_METRIC_SQNR,
    QD_METRIC_COSINE,
    /* The rest are for class scores. */
    QD_METRIC_TOP1,
    QD_METRIC_KL,
    QD_METRIC_PERPLEXITY,
    QD_METRIC_ACCURACY,
    QD_METRIC_COUNT
} qd_metric;

static inline bool qd_metric_needs_scores(qd_metric metric)
{
    return metric >= QD_METRIC_TOP1;
}

/* As a report spells it ("sqnr_db"), and as a budget does ("min_sqnr_db"). */
const char *qd_metric_name(qd_metric metric);
const char *qd_metric_limit_name(qd_metric metric);

/* Between a loss and the figure that users see. SQNR is held between -200 and 200 dB. NaN stays NaN. */
double qd_metric_figure(qd_metric metric, double loss);
double qd_metric_loss(qd_metric metric, double figure);

/* Whether its limit is a least value. */
bool qd_metric_is_floor(qd_metric metric);

/* NaN is within no limit. */
bool qd_metric_is_within(qd_metric metric, double figure, double limit);

/* One sample's part of the two sums. */
typedef struct qd_share {
    double lost;
    double of;
} qd_share;

/* Zero one to start it. */
typedef struct qd_tally {
    qd_share sums;
    double lost_squares;
    double of_squares;
    double products;
    size_t samples;
} qd_tally;

void qd_tally_add(qd_tally *tally, qd_share share);

/* NaN if it has no samples. */
double qd_tally_loss(const qd_tally *tally);

/* How much one sample's loss varies: the standard error of a loss over n samples is this over the root of n. */
double qd_tally_deviation(const qd_tally *tally);

#endif
