#include "quant/judge/judge.h"

#include <math.h>

#include "base/json.h"

enum {
    FEWEST_SAMPLES = 8,
    FEWEST_TOKENS = 256,
};

qd_status qd_judge_init(qd_judge *judge, const qd_graph *source, const qd_budget *budget, qd_threads *threads,
                        qd_error *err)
{
    *judge = (qd_judge){
        .budget = budget,
        .threads = threads,
        .mask_input = SIZE_MAX,
        .token_input = qd_token_input(source),
        .temperature = 1,
    };
    judge->outputs = QD_NEW_ARRAY(qd_judged_output, source->outputs.count);
    if (!judge->outputs)
        return qd_fail_memory(err);
    judge->output_count = source->outputs.count;
    for (size_t i = 0; i < source->outputs.count; i++) {
        judge->outputs[i].counts = qd_budget_judges(budget, source, i);
        judge->outputs[i].fidelity.may_be_logits =
            qd_comes_from_product(source->outputs.items[i].value) || qd_budget_wants_scores(budget, source, i);
    }
    for (size_t i = 0; i < source->inputs.count; i++)
        if (source->inputs.items[i].value == qd_padding_mask(source))
            judge->mask_input = i;
    return QD_OK;
}

void qd_judge_deinit(qd_judge *judge)
{
    qd_free(judge->outputs);
    *judge = (qd_judge){0};
}

void qd_judge_clear(qd_judge *judge)
{
    judge->feeds = 0;
    judge->samples = 0;
    for (size_t i = 0; i < judge->output_count; i++) {
        qd_fidelity *fidelity = &judge->outputs[i].fidelity;
        *fidelity = (qd_fidelity){.may_be_logits = fidelity->may_be_logits};
    }
}

qd_status qd_judge_add(qd_judge *judge, const qd_feed *feed, const qd_tensor *want, const qd_tensor *got, qd_error *err)
{
    qd_feed_facts facts = {
        .samples = feed->samples,
        .mask = qd_read_mask(judge->mask_input == SIZE_MAX ? NULL : &feed->inputs[judge->mask_input]),
        .tokens = judge->token_input == SIZE_MAX ? NULL : &feed->inputs[judge->token_input],
        .labels = feed->labels,
        .temperature = judge->temperature,
    };
    for (size_t i = 0; i < judge->output_count; i++)
        QD_TRY(qd_fidelity_add(&judge->outputs[i].fidelity, &want[i], &got[i], &facts, judge->threads, err));
    judge->feeds++;
    judge->samples += feed->samples;
    return QD_OK;
}

/* With a NaN of its own, or never in the source's shape. */
static bool is_ruined(const qd_fidelity *fidelity)
{
    const qd_tally *tally = &fidelity->tallies[QD_METRIC_SQNR];
    return tally->samples > 0 ? isnan(tally->sums.lost) : fidelity->misshapen_feeds > 0;
}

/* An output that was empty in every feed has nothing to be judged on. A ruined one fails even the limits that are for
 * another kind of output. */
bool qd_judge_applies(const qd_judge *judge, size_t output, qd_metric metric)
{
    const qd_fidelity *fidelity = &judge->outputs[output].fidelity;
    bool has_evidence = fidelity->tallies[metric].samples > 0 || is_ruined(fidelity);
    return judge->outputs[output].counts && !isnan(judge->budget->limits[metric]) && has_evidence;
}

static bool applies_anywhere(const qd_judge *judge, qd_metric metric)
{
    for (size_t i = 0; i < judge->output_count; i++)
        if (qd_judge_applies(judge, i, metric))
            return true;
    return false;
}

qd_status qd_judge_check_limits(const qd_judge *judge, qd_error *err)
{
    static const char *const needs[QD_METRIC_COUNT] = {
        [QD_METRIC_TOP1] = "class scores: name such an output in 'outputs'",
        [QD_METRIC_KL] = "class scores: name such an output in 'outputs'",
        [QD_METRIC_PERPLEXITY] = ("an output of shape [batch, length, vocabulary], and texts of two tokens or more; "
                                  "or, for feeds of one token, 'labels' with the token that follows"),
        [QD_METRIC_ACCURACY] = "class scores, and 'labels' in the data with a class for each of their rows",
    };
    for (qd_metric metric = 0; !judge->budget->is_default && metric < QD_METRIC_COUNT; metric++)
        if (needs[metric] && !isnan(judge->budget->limits[metric]) && !applies_anywhere(judge, metric))
            return qd_fail(err, QD_INVALID_CONFIG, "config: budget: '%s' needs %s", qd_metric_limit_name(metric),
                           needs[metric]);
    return QD_OK;
}

static double worst_figure(const qd_judge *judge, qd_metric metric)
{
    double worst = -INFINITY;
    for (size_t i = 0; i < judge->output_count && !isnan(worst); i++) {
        double loss = qd_fidelity_loss(&judge->outputs[i].fidelity, metric);
        if (qd_judge_applies(judge, i, metric) && !(loss <= worst))
            worst = loss;
    }
    return qd_metric_figure(metric, worst);
}

bool qd_judge_has_seen_enough(const qd_judge *judge)
{
    for (size_t i = 0; judge->token_input != SIZE_MAX && i < judge->output_count; i++)
        if (judge->outputs[i].fidelity.tallies[QD_METRIC_TOP1].sums.of >= FEWEST_TOKENS)
            return true;
    return judge->samples >= FEWEST_SAMPLES;
}

bool qd_judge_is_satisfied(const qd_judge *judge)
{
    /* Through the figures, so that the answer is the one that a reader of the report would give. */
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++) {
        double limit = judge->budget->limits[metric];
        if (applies_anywhere(judge, metric) && !qd_metric_is_within(metric, worst_figure(judge, metric), limit))
            return false;
    }
    return true;
}

static json_t *describe(const qd_judge *judge, bool wants_limits)
{
    json_t *object = json_object();
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++) {
        if (!applies_anywhere(judge, metric))
            continue;
        double figure = wants_limits ? judge->budget->limits[metric] : worst_figure(judge, metric);
        object = qd_json_with_member(object, qd_metric_limit_name(metric), qd_json_number(figure));
    }
    return object;
}

json_t *qd_judge_values(const qd_judge *judge)
{
    return describe(judge, false);
}

json_t *qd_judge_limits(const qd_judge *judge)
{
    return describe(judge, true);
}
