#include "quant/search/trial.h"

#include <math.h>

#include "base/clock.h"
#include "quant/emit/emit.h"
#include "quant/ranges/calibrate.h"
#include "quant/weights/layer_inputs.h"

enum {
    MOST_TRIED_FEEDS = 256,
    FEWEST_FEEDS_TO_STOP_AT = 24,
};

/* A loss that is this many standard errors inside its limit stays inside on other samples 39 times in 40. */
static const double standard_errors = 2;

void qd_reference_rest(qd_reference *reference)
{
    qd_session_destroy(reference->session);
    qd_program_destroy(reference->program);
    reference->session = NULL;
    reference->program = NULL;
}

void qd_reference_deinit(qd_reference *reference)
{
    qd_reference_rest(reference);
    for (size_t i = 0; i < reference->kept.count; i++)
        qd_tensor_deinit(&reference->kept.items[i]);
    qd_free(reference->kept.items);
    *reference = (qd_reference){0};
}

static qd_status keep_outputs(qd_reference *reference, const qd_tensor *outputs, size_t count, qd_error *err)
{
    for (size_t i = 0; i < count; i++)
        reference->kept_bytes += qd_tensor_bytes(&outputs[i]);
    if (reference->kept_bytes > reference->most_bytes)
        return QD_OK;
    if (!qd_list_reserve(&reference->kept, count))
        return qd_fail_memory(err);
    for (size_t i = 0; i < count; i++, reference->kept.count++)
        QD_TRY(qd_tensor_copy(&outputs[i], &reference->kept.items[reference->kept.count], err));
    return QD_OK;
}

static qd_status run_reference(const qd_search *search, qd_reference *reference, size_t index, const qd_feed *feed,
                               const qd_tensor **outputs, qd_error *err)
{
    size_t count = search->judge->output_count;
    if (index * count < reference->kept.count) {
        *outputs = &reference->kept.items[index * count];
        return QD_OK;
    }
    if (!reference->session) {
        QD_TRY(qd_program_create(search->model, &(qd_compile_options){.device = search->shop->device},
                                 &reference->program, err));
        QD_TRY(qd_session_create(reference->program, search->shop->threads, &reference->session, err));
    }
    QD_TRY(qd_session_run(reference->session, feed->inputs, outputs, err));
    return keep_outputs(reference, *outputs, count, err);
}

/* How far a loss on the samples seen may lie from the one on those that will judge the result. */
static double room_for_chance(const qd_search *search, const qd_tally *tally, size_t feeds_seen, size_t feeds_meant)
{
    double samples_in_feed = (double)tally->samples / (double)feeds_seen;
    double variance_share = 1.0 / (double)feeds_meant + 1.0 / (double)search->judging_feeds;
    return standard_errors * qd_tally_deviation(tally) * sqrt(variance_share / samples_in_feed);
}

/* Feeds that the weights were fitted to flatter a plan, so they are left out if that leaves as many again. */
static qd_samples tried_samples(const qd_search *search)
{
    bool has_enough = search->samples.count >= (size_t)2 * QD_WATCHED_FEEDS;
    return qd_samples_at_most(qd_samples_other_than(search->samples, has_enough ? QD_WATCHED_FEEDS : 0),
                              MOST_TRIED_FEEDS);
}

/* The samples also shaped the ranges, so a plan looks better on them than it is: the fewer, the more. */
static double optimism(const qd_search *search)
{
    double samples_in_feed = (double)search->judge->samples / (double)search->judge->feeds;
    return 1.02 + 4 / (samples_in_feed * (double)search->samples.count);
}

/* What a trial would find if it ended after that many feeds, with its loss moved by `doubt` of its standard errors. */
typedef struct outlook {
    size_t feeds;
    double doubt;
} outlook;

static double excess_with(const qd_search *search, size_t output, qd_metric metric, outlook ahead)
{
    const qd_judge *judge = search->judge;
    if (!qd_judge_applies(judge, output, metric))
        return 0;
    const qd_fidelity *fidelity = &judge->outputs[output].fidelity;
    const qd_tally *tally = &fidelity->tallies[metric];
    double loss = qd_fidelity_loss(fidelity, metric);
    loss += ahead.doubt * qd_tally_deviation(tally) / sqrt((double)tally->samples);
    double bound = optimism(search) * loss + room_for_chance(search, tally, judge->feeds, ahead.feeds);
    if (isnan(bound))
        return INFINITY;
    return bound <= 0 ? 0 : bound / qd_metric_loss(metric, judge->budget->limits[metric]);
}

double qd_excess_of(const qd_search *search, size_t output, qd_metric metric)
{
    return excess_with(search, output, metric, (outlook){search->judge->feeds, 0});
}

static double worst_excess(const qd_search *search, outlook ahead)
{
    double worst = 0;
    for (size_t output = 0; output < search->judge->output_count; output++)
        for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
            worst = fmax(worst, excess_with(search, output, metric, ahead));
    return worst;
}

/* A trial has told enough once it is far from the limit, or so precise that more feeds would win back little room.
 * A run of samples without one changed answer says little about the next, so it proves no such limit. */
static bool is_plain_already(const qd_search *search)
{
    if (search->judge->feeds < FEWEST_FEEDS_TO_STOP_AT)
        return false;
    const double *limits = search->judge->budget->limits;
    bool counts_answers = !isnan(limits[QD_METRIC_TOP1]) || !isnan(limits[QD_METRIC_ACCURACY]);
    size_t feeds = tried_samples(search).count;
    double least = worst_excess(search, (outlook){feeds, -standard_errors});
    double most = worst_excess(search, (outlook){feeds, standard_errors});
    return least > 2 || (!counts_answers && (most < 0.5 || least > 0.8 * most));
}

static qd_status run_feeds(const qd_search *search, qd_reference *reference, qd_session *session, qd_trial *trial,
                           qd_error *err)
{
    qd_samples samples = tried_samples(search);
    qd_judge_clear(search->judge);
    trial->latency_ms = INFINITY;
    for (size_t index = 0; index < samples.count && !is_plain_already(search); index++) {
        qd_feed feed;
        const qd_tensor *want;
        const qd_tensor *got;
        QD_TRY(qd_samples_read(&samples, index, &feed, err));
        QD_TRY(run_reference(search, reference, index, &feed, &want, err));
        double started_ms = qd_clock_ms();
        QD_TRY(qd_session_run(session, feed.inputs, &got, err));
        trial->latency_ms = fmin(trial->latency_ms, qd_clock_ms() - started_ms);
        QD_TRY(qd_judge_add(search->judge, &feed, want, got, err));
        qd_stage_progress(search->shop, index + 1, samples.count);
    }
    trial->excess = worst_excess(search, (outlook){search->judge->feeds, 0});
    return qd_judge_check_limits(search->judge, err);
}

static qd_status compile_plan(const qd_search *search, qd_program **program, qd_error *err)
{
    QD_TRY(qd_calibrate(search->shop, search->model, &search->samples, search->config, search->plan, search->placement,
                        err));
    qd_graph *result;
    QD_TRY(qd_graph_clone(search->model, &result, err));
    qd_status status = qd_emit(result, search->plan, search->placement, search->config, err);
    qd_compile_options options = {.keeps_rounding = search->shop->narrows, .device = search->shop->device};
    if (status == QD_OK)
        status = qd_program_create(result, &options, program, err);
    qd_graph_destroy(result);
    return status;
}

qd_status qd_try_plan(const qd_search *search, qd_reference *reference, qd_trial *trial, qd_error *err)
{
    qd_program *program = NULL;
    qd_session *session = NULL;
    qd_status status = compile_plan(search, &program, err);
    if (status == QD_OK)
        status = qd_session_create(program, search->shop->threads, &session, err);
    if (status == QD_OK)
        status = run_feeds(search, reference, session, trial, err);
    qd_session_destroy(session);
    qd_program_destroy(program);
    return status;
}
