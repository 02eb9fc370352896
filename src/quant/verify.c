#include "quant/verify.h"

#include <math.h>
#include <string.h>

#include "engine/timing.h"

enum {
    TIMING_ROUNDS = 2
};

static const double round_seconds = 0.1;

typedef struct contestant {
    qd_program *program;
    qd_session *session;
} contestant;

typedef struct comparison {
    contestant source;
    contestant result;
    qd_verdict *verdict;
} comparison;

static qd_status enter(contestant *entrant, const qd_graph *graph, qd_threads *threads, qd_error *err)
{
    QD_TRY(qd_program_create(graph, NULL, &entrant->program, err));
    return qd_session_create(entrant->program, threads, &entrant->session, err);
}

static qd_status enter_result(comparison *both, const qd_onnx_source *file, qd_threads *threads, qd_error *err)
{
    qd_graph *graph;
    QD_TRY(qd_onnx_read(file, &graph, NULL, err));
    qd_status status = enter(&both->result, graph, threads, err);
    qd_graph_destroy(graph);
    return status;
}

static qd_status enter_source(comparison *both, const qd_onnx_source *file, qd_threads *threads, qd_error *err)
{
    qd_graph *graph;
    QD_TRY(qd_onnx_read(file, &graph, NULL, err));
    qd_fidelity *outputs = QD_NEW_ARRAY(qd_fidelity, graph->outputs.count);
    both->verdict->outputs = outputs;
    for (size_t i = 0; outputs && i < graph->outputs.count; i++)
        outputs[i].is_from_product = qd_comes_from_product(graph->outputs.items[i].value);
    qd_status status = outputs ? enter(&both->source, graph, threads, err) : qd_fail_memory(err);
    qd_graph_destroy(graph);
    return status;
}

static const qd_tensor *attention_mask(const qd_graph *graph, const qd_feed *feed)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (strcmp(graph->inputs.items[i].value->name, "attention_mask") == 0)
            return &feed->inputs[i];
    return NULL;
}

static qd_status compare_on(void *context, const qd_feed *feed, qd_error *err)
{
    const comparison *both = context;
    const qd_graph *graph = qd_program_graph(both->source.program);
    const qd_tensor *want;
    const qd_tensor *got;
    QD_TRY(qd_session_run(both->source.session, feed->inputs, &want, err));
    QD_TRY_IN(qd_session_run(both->result.session, feed->inputs, &got, err), err, "the result");
    for (size_t i = 0; i < graph->outputs.count; i++)
        QD_TRY(qd_fidelity_add(&both->verdict->outputs[i], &want[i], &got[i], feed->samples,
                               attention_mask(graph, feed), err));
    both->verdict->samples += feed->samples;
    return QD_OK;
}

static qd_status time_round(const contestant *entrant, const qd_feed *feed, double *best_ms, qd_error *err)
{
    qd_timing timing;
    QD_TRY(qd_session_time(entrant->session, feed->inputs, round_seconds, &timing, err));
    *best_ms = fmin(*best_ms, timing.median_ms);
    return QD_OK;
}

/* The two take turns, and each one's best round counts, so that other work on the machine hits both alike. */
static qd_status race(const comparison *both, const qd_samples *samples, qd_error *err)
{
    qd_feed feed;
    QD_TRY(qd_samples_read(samples, 0, &feed, err));
    for (int round = 0; round < TIMING_ROUNDS; round++) {
        QD_TRY(time_round(&both->source, &feed, &both->verdict->source_ms, err));
        QD_TRY(time_round(&both->result, &feed, &both->verdict->result_ms, err));
    }
    return QD_OK;
}

static qd_status compare(qd_workshop *shop, comparison *both, const qd_onnx_source *source, const qd_samples *samples,
                         qd_error *err)
{
    QD_TRY(enter_source(both, source, shop->threads, err));
    QD_TRY(qd_samples_visit(shop, samples, qd_program_graph(both->source.program), compare_on, both, err));
    return race(both, samples, err);
}

qd_status qd_verify(qd_workshop *shop, const qd_onnx_source *source, const qd_onnx_source *result,
                    const qd_samples *samples, qd_verdict *verdict, qd_error *err)
{
    *verdict = (qd_verdict){.source_ms = NAN, .result_ms = NAN};
    comparison both = {.verdict = verdict};
    qd_status status = enter_result(&both, result, shop->threads, err);
    if (status != QD_OK)
        qd_error_prefix(err, "the result");
    else if (samples->count > 0)
        status = compare(shop, &both, source, samples, err);
    qd_session_destroy(both.source.session);
    qd_session_destroy(both.result.session);
    qd_program_destroy(both.source.program);
    qd_program_destroy(both.result.program);
    return status;
}
