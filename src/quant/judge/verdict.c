#include "quant/judge/verdict.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "data/describe.h"
#include "quant/judge/metrics.h"

enum {
    FEWEST_DIGITS = 4
};

/* So many that rounding does not make the figure look as if it were within its limit. */
static int digits_to_show(qd_metric metric, double figure, double limit)
{
    int digits = FEWEST_DIGITS;
    for (; digits < DBL_DECIMAL_DIG; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, figure);
        if (!qd_metric_is_within(metric, strtod(text, NULL), limit))
            break;
    }
    return digits;
}

static void describe_miss(qd_description *text, const json_t *budget, qd_metric metric)
{
    const char *name = qd_metric_limit_name(metric);
    const json_t *given = json_object_get(json_object_get(budget, "limits"), name);
    const json_t *reached = json_object_get(json_object_get(budget, "values"), name);
    double limit = json_number_value(given);
    double figure = json_is_number(reached) ? json_number_value(reached) : NAN;
    if (!given || qd_metric_is_within(metric, figure, limit))
        return;
    qd_description_append(text, "%s is %.*g, the result has ", name, DBL_DIG, limit);
    if (isnan(figure))
        qd_description_append(text, "no finite figure; ");
    else
        qd_description_append(text, "%.*g; ", digits_to_show(metric, figure, limit), figure);
}

const char *qd_report_cure(const json_t *report)
{
    const json_t *search = json_object_get(report, "search");
    if (!json_is_object(search))
        return "loosen the budget, or let precision 'auto' search, with no plan";
    if (json_is_true(json_object_get(search, "cut_short")))
        return "loosen the budget, or raise time_limit_s";
    return "loosen the budget or the rules in 'layers', or calibrate on more samples like those that judge the result";
}

qd_status qd_report_verdict(const json_t *report, qd_error *err)
{
    const json_t *budget = json_object_get(report, "budget");
    if (!json_is_false(json_object_get(budget, "met")))
        return QD_OK;
    qd_description misses = {0};
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
        describe_miss(&misses, budget, metric);
    return qd_fail(err, QD_BUDGET_NOT_MET, "the budget is not met: %s%s. The model and its report are kept",
                   misses.text, qd_report_cure(report));
}
