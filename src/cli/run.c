/* quantd run: one inference, from files to files. */
#include <string.h>

#include "base/file.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/inference.h"
#include "cli/overwrite.h"
#include "data/npz.h"
#include "onnx/onnx.h"

static qd_status save_folder(const qd_graph *graph, const qd_tensor *outputs, const char *folder, qd_error *err)
{
    QD_TRY(qd_make_folders(folder, err));
    for (size_t i = 0; i < graph->outputs.count; i++) {
        char path[PATH_MAX];
        QD_TRY(qd_path_format(path, err, "%s/output_%zu.pb", folder, i));
        QD_TRY(qd_onnx_save_tensor(&outputs[i], graph->outputs.items[i].value->name, path, err));
    }
    return QD_OK;
}

static bool has_name(const qd_named_tensor *arrays, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(arrays[i].name, name) == 0)
            return true;
    return false;
}

static qd_status save_npz(const qd_graph *graph, const qd_tensor *outputs, const char *path, qd_error *err)
{
    qd_named_tensor *arrays = QD_NEW_ARRAY(qd_named_tensor, graph->outputs.count);
    if (!arrays)
        return qd_fail_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        /* A model may list one output twice. */
        const char *name = graph->outputs.items[i].value->name;
        if (!has_name(arrays, count, name))
            arrays[count++] = (qd_named_tensor){name, &outputs[i]};
    }
    qd_status status = qd_npz_save(arrays, count, path, err);
    qd_free(arrays);
    return status;
}

/* Where the path does not tell, the outputs take the form of the inputs. */
static bool means_folder(const char *output, const char *inputs)
{
    if (qd_is_folder(output) || output[strlen(output) - 1] == '/')
        return true;
    const char *extension = strrchr(output, '.');
    return qd_is_folder(inputs) && !(extension && strcmp(extension, ".npz") == 0);
}

static qd_status run(qd_inference *inference, qd_inference_options *options, const char *output, qd_error *err)
{
    bool to_folder = means_folder(output, options->inputs);
    if (!to_folder)
        QD_TRY(qd_check_not_input(output, (const char *[]){options->model, options->inputs}, 2, err));

    const qd_tensor *outputs;
    options->output_npz = to_folder ? NULL : output;
    QD_TRY(qd_inference_init(inference, options, err));
    QD_TRY(qd_session_run(inference->session, inference->inputs, &outputs, err));
    return (to_folder ? save_folder : save_npz)(qd_program_graph(inference->program), outputs, output, err);
}

int qd_command_run(int argc, char **argv)
{
    qd_inference_options chosen = {0};
    const char *output = NULL;
    const qd_option options[] = {
        QD_INFERENCE_OPTIONS(&chosen),
        {"--output", "OUT", "an .npz file, or a folder for output_0.pb, output_1.pb...", .letter = 'o', .text = &output,
         .required = true},
    };
    const qd_usage usage = {"run", "Runs one inference.", options, .option_count = QD_COUNT(options)};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;

    qd_inference inference = {0};
    qd_error err;
    qd_status status = run(&inference, &chosen, output, &err);
    qd_inference_deinit(&inference);
    return qd_command_exit(status, &err);
}
