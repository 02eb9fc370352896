#include "quant/judge/metrics.h"

#include <math.h>

#include "base/numbers.h"

enum {
    LIMIT_PREFIX_BYTES = sizeof "min_" - 1
};

static const double most_db = 200;

static const char *const limit_names[QD_METRIC_COUNT] = {
    "min_sqnr_db", "min_cosine", "min_top1_agreement", "max_kl", "max_perplexity_ratio", "max_accuracy_drop",
};

const char *qd_metric_name(qd_metric metric)
{
    return limit_names[metric] + LIMIT_PREFIX_BYTES;
}

const char *qd_metric_limit_name(qd_metric metric)
{
    return limit_names[metric];
}

double qd_metric_figure(qd_metric metric, double loss)
{
    if (isnan(loss))
        return NAN;
    switch (metric) {
    case QD_METRIC_SQNR:
        return QD_CLAMP(-10 * log10(loss), -most_db, most_db);
    case QD_METRIC_COSINE:
    case QD_METRIC_TOP1:
        return 1 - loss;
    case QD_METRIC_KL:
        return fmax(loss, 0);
    case QD_METRIC_PERPLEXITY:
        return exp(loss);
    default:
        return loss;
    }
}

double qd_metric_loss(qd_metric metric, double figure)
{
    switch (metric) {
    case QD_METRIC_SQNR:
        return pow(10, -figure / 10);
    case QD_METRIC_COSINE:
    case QD_METRIC_TOP1:
        return 1 - figure;
    case QD_METRIC_PERPLEXITY:
        return log(figure);
    default:
        return figure;
    }
}

bool qd_metric_is_floor(qd_metric metric)
{
    return qd_metric_figure(metric, 1) < qd_metric_figure(metric, 0);
}

bool qd_metric_is_within(qd_metric metric, double figure, double limit)
{
    return qd_metric_is_floor(metric) ? figure >= limit : figure <= limit;
}

void qd_tally_add(qd_tally *tally, qd_share share)
{
    tally->sums.lost += share.lost;
    tally->sums.of += share.of;
    tally->lost_squares += share.lost * share.lost;
    tally->of_squares += share.of * share.of;
    tally->products += share.lost * share.of;
    tally->samples++;
}

double qd_tally_loss(const qd_tally *tally)
{
    if (tally->samples == 0)
        return NAN;
    return tally->sums.lost == 0 ? 0 : tally->sums.lost / tally->sums.of;
}

/* By the delta method, from the residuals lost - loss * of. A lone sample could be off by its own size. */
double qd_tally_deviation(const qd_tally *tally)
{
    double loss = qd_tally_loss(tally);
    double count = (double)tally->samples;
    if (tally->samples < 2 || tally->sums.of == 0)
        return fabs(loss);
    double residuals = tally->lost_squares - 2 * loss * tally->products + loss * loss * tally->of_squares;
    return sqrt(fmax(residuals, 0) / (count - 1)) * count / tally->sums.of;
}
