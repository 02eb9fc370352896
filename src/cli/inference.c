#include "cli/inference.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/output.h"
#include "data/dataset.h"
#include "engine/devices.h"
#include "onnx/onnx.h"

/* These are read as they are, since unlike a dataset they may have the small types. */
static bool is_tensor_folder(const char *path, const qd_graph *graph)
{
    char first[PATH_MAX];
    qd_error too_long;
    bool needs_tensors = graph->inputs.count == 0;
    for (size_t i = 0; i < graph->inputs.count; i++)
        needs_tensors |= qd_dtype_is_small(graph->inputs.items[i].dtype);
    if (needs_tensors)
        return qd_is_folder(path);
    return qd_path_format(first, &too_long, "%s/input_0.pb", path) == QD_OK && access(first, F_OK) == 0;
}

static qd_status read_folder(qd_inference *inference, const qd_graph *graph, const char *folder, qd_error *err)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < inference->input_count; i++) {
        QD_TRY(qd_path_format(path, err, "%s/input_%zu.pb", folder, i));
        QD_TRY_IN(qd_onnx_load_tensor(path, &inference->inputs[i], err), err, "input '%s'",
                  graph->inputs.items[i].value->name);
    }
    QD_TRY(qd_path_format(path, err, "%s/input_%zu.pb", folder, inference->input_count));
    if (access(path, F_OK) == 0)
        return qd_fail(err, QD_INVALID_DATA, "the model has no input left for %s", path);
    return QD_OK;
}

/* Each shard of a dataset tends to repeat the last one's. */
static void print_warning(void *last, const char *warning)
{
    if (strcmp(last, warning) == 0)
        return;
    snprintf(last, QD_MESSAGE_BYTES, "%s", warning);
    fputs("warning: ", stderr);
    qd_print_text(stderr, warning);
    fputc('\n', stderr);
}

static qd_status read_dataset(qd_inference *inference, const qd_graph *graph, const char *path, qd_error *err)
{
    char last_warning[QD_MESSAGE_BYTES] = "";
    const qd_dataset_options options = {.is_one_feed = true, .warn = print_warning, .warn_context = last_warning};
    qd_dataset *dataset;
    QD_TRY(qd_dataset_open(path, graph, &options, &dataset, err));
    qd_feed feed;
    qd_status status = qd_dataset_read(dataset, 0, &feed, err);
    for (size_t i = 0; status == QD_OK && i < inference->input_count; i++)
        inference->inputs[i] = qd_tensor_share(&feed.inputs[i]);
    qd_dataset_destroy(dataset);
    return status;
}

static qd_status read_inputs(qd_inference *inference, const qd_graph *graph, const char *path, qd_error *err)
{
    inference->inputs = QD_NEW_ARRAY(qd_tensor, graph->inputs.count);
    if (!inference->inputs)
        return qd_fail_memory(err);
    inference->input_count = graph->inputs.count;
    if (is_tensor_folder(path, graph))
        return read_folder(inference, graph, path, err);
    QD_TRY_IN(read_dataset(inference, graph, path, err), err, "%s", path);
    return QD_OK;
}

qd_status qd_inference_init(qd_inference *inference, const qd_inference_options *options, qd_error *err)
{
    *inference = (qd_inference){0};
    QD_TRY(qd_choose_device(options->compute.device, 0, &inference->device, err));
    QD_TRY(qd_threads_create(options->compute.threads, &inference->threads, err));
    qd_graph *graph;
    qd_onnx_source source = {options->model, .data_is_beside = true, .outputs = {options->output_npz}};
    source.allows_small_ports = qd_is_folder(options->inputs) && !options->output_npz;
    QD_TRY(qd_onnx_read(&source, &graph, NULL, err));
    qd_status status = read_inputs(inference, graph, options->inputs, err);
    if (status != QD_OK) {
        qd_graph_destroy(graph);
        return status;
    }

    qd_compile_options compile = options->compile;
    compile.threads = inference->threads;
    compile.device = inference->device;
    QD_TRY(qd_program_consume(graph, &compile, &inference->program, err));
    return qd_session_create(inference->program, inference->threads, &inference->session, err);
}

void qd_inference_deinit(qd_inference *inference)
{
    qd_session_destroy(inference->session);
    qd_threads_destroy(inference->threads);
    qd_program_destroy(inference->program);
    qd_device_close(inference->device);
    for (size_t i = 0; i < inference->input_count; i++)
        qd_tensor_deinit(&inference->inputs[i]);
    qd_free(inference->inputs);
}
