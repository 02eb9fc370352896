#include "api/inference/loading.h"

#include "engine/footprint.h"

static qd_status compile(qd_runner *runner, qd_model_reader reader, const qd_scheduler_options *options, qd_error *err)
{
    qd_graph *graph;
    QD_TRY(reader.read(reader.context, &graph, err));
    const qd_compile_options how = {
        .threads = options->threads,
        .proves_batching = options->max_batch > 1,
        .device = options->device,
    };
    QD_TRY(qd_program_consume(graph, &how, &runner->terms.program, err));

    size_t mapped_bytes;
    QD_TRY(qd_program_mapped_bytes(runner->terms.program, &mapped_bytes, err));
    return qd_allowance_charge(mapped_bytes, &runner->mapped_weights) ? QD_OK : qd_fail_memory(err);
}

/* It goes on if the client hangs up, or one that gives up sooner than a large model loads would never be served. */
qd_status qd_runner_load(qd_runner *runner, qd_model_reader reader, const qd_scheduler_options *options,
                         qd_account *all_models, qd_error *err)
{
    const qd_inference_limits *limits = &options->limits;
    runner->terms = (qd_desk_terms){.threads = options->threads, .limits = limits, .all_models = all_models};
    const qd_account_terms alone = {limits->model_bytes, "--model-memory", QD_TOO_LARGE, .parent = all_models};
    qd_allowance allowance = {.seconds = limits->seconds, .loop_trips = limits->loop_trips};
    QD_TRY(qd_account_create(alone, &allowance.account, err));

    qd_allowance_begin(&allowance);
    qd_status status = qd_allowance_end(&allowance, compile(runner, reader, options, err), err);
    runner->terms.program_bytes = qd_account_bytes(allowance.account);
    qd_account_release(allowance.account);
    return status;
}
