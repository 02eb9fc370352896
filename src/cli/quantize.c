/* quantd quantize: a job, here or on a service. */
#include <libgen.h>
#include <string.h>

#include "base/buffer.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/json_settings.h"
#include "base/numbers.h"
#include "cli/bar.h"
#include "cli/commands.h"
#include "cli/data_folder.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/overwrite.h"
#include "cli/remote/interrupt.h"
#include "cli/remote/remote.h"
#include "cli/summary.h"
#include "onnx/onnx.h"
#include "quant/job.h"
#include "quant/judge/verdict.h"

enum {
    DEFAULT_RETRY_S = 5 * 60
};

typedef struct request {
    qd_job_spec spec;
    const char *config; /* JSON, or @FILE. */
    qd_compute_options compute;
    qd_remote_options remote;
    qd_digest ids[3];
} request;

/* Before the job */

static qd_status parse_report_path(const char *path, void *target, qd_error *err)
{
    qd_job_spec *spec = target;
    if (!path[0])
        return qd_fail(err, QD_INVALID_REQUEST, "the value is empty");
    const char *suffix = strrchr(path, '.');
    if (suffix && (strcasecmp(suffix, ".html") == 0 || strcasecmp(suffix, ".htm") == 0))
        spec->page_path = path;
    else
        spec->report_path = path;
    return QD_OK;
}

static const char *config_path(const request *asked)
{
    return asked->config && asked->config[0] == '@' ? asked->config + 1 : NULL;
}

static qd_status read_config(request *asked, qd_error *err)
{
    if (!asked->config)
        return QD_OK;
    const char *path = config_path(asked);
    if (!path)
        return qd_json_parse_settings(asked->config, strlen(asked->config), "--config (for a file, write @FILE)",
                                      QD_INVALID_CONFIG, &asked->spec.config, err);
    qd_buffer *file;
    QD_TRY(qd_buffer_map(path, &file, err));
    qd_status status = qd_json_parse_settings((const char *)file->data, file->bytes, path, QD_INVALID_CONFIG,
                                              &asked->spec.config, err);
    qd_buffer_release(file);
    return status;
}

/* Unlike qd_file_same, this holds of files that are yet to be written. */
static bool is_same_place(const char *path, const char *other)
{
    char copies[4][PATH_MAX];
    for (size_t i = 0; i < QD_COUNT(copies); i++)
        snprintf(copies[i], PATH_MAX, "%s", i % 2 ? other : path);
    return strcmp(basename(copies[0]), basename(copies[1])) == 0 &&
           qd_file_same(dirname(copies[2]), dirname(copies[3]));
}

static qd_status check_spares_inputs(const request *asked, const char *path, qd_error *err)
{
    const qd_job_spec *spec = &asked->spec;
    const char *const inputs[] = {spec->model.path, spec->calibration.path, spec->validation.path, config_path(asked)};
    return qd_check_not_input(path, inputs, QD_COUNT(inputs), err);
}

static qd_status check_report(const request *asked, const char *path, const char *data_path, qd_error *err)
{
    const char *result_path = asked->spec.output_path;
    if (!path)
        return QD_OK;
    if (is_same_place(path, data_path))
        return qd_fail(err, QD_INVALID_REQUEST, "%s is kept for the result's external data", data_path);
    if (is_same_place(path, result_path) || qd_file_same(path, result_path))
        return qd_fail(err, QD_INVALID_REQUEST, "the report and the result cannot both be %s", result_path);
    QD_TRY(check_spares_inputs(asked, path, err));
    return qd_file_check_writable(path, err);
}

static qd_status check_outputs(const request *asked, qd_error *err)
{
    const qd_job_spec *spec = &asked->spec;
    char data_path[PATH_MAX];
    QD_TRY(check_spares_inputs(asked, spec->output_path, err));
    QD_TRY(qd_file_check_writable(spec->output_path, err));
    if (qd_is_stream(spec->output_path))
        return qd_fail(err, QD_INVALID_REQUEST, "the result is read back to be verified, so %s must be a regular file",
                       spec->output_path);
    QD_TRY(qd_path_format(data_path, err, "%s" QD_DATA_SUFFIX, spec->output_path));
    QD_TRY(check_spares_inputs(asked, data_path, err));
    QD_TRY(check_report(asked, spec->report_path, data_path, err));
    return check_report(asked, spec->page_path, data_path, err);
}

static qd_status identify_inputs(request *asked, qd_error *err)
{
    qd_job_file *files[] = {&asked->spec.model, &asked->spec.calibration, &asked->spec.validation};
    for (size_t i = 0; i < QD_COUNT(files); i++) {
        if (files[i]->path) {
            bool is_data_folder = files[i] != &asked->spec.model && qd_is_folder(files[i]->path);
            QD_TRY((is_data_folder ? qd_data_folder_digest : qd_digest_file)(files[i]->path, &asked->ids[i], err));
            files[i]->id = asked->ids[i].hex;
        }
    }
    return QD_OK;
}

/* The job */

static qd_status refuse_keys_of_a_service(const json_t *config, qd_error *err)
{
    if (json_object_get(config, "output_uri"))
        return qd_fail(err, QD_INVALID_CONFIG, "config: 'output_uri' needs --server; here, use -o and --report");
    if (json_object_get(config, "callback_url"))
        return qd_fail(err, QD_INVALID_CONFIG, "config: 'callback_url' needs --server; here, read the exit status");
    return QD_OK;
}

static qd_status run_here(request *asked, json_t **report, qd_error *err)
{
    QD_TRY(refuse_keys_of_a_service(asked->spec.config, err));
    QD_TRY(identify_inputs(asked, err));
    qd_job_spec spec = asked->spec;
    QD_TRY(qd_threads_create(asked->compute.threads, &spec.threads, err));
    qd_bar bar = {0};
    spec.device = asked->compute.device;
    spec.progress = qd_bar_draw;
    spec.progress_context = &bar;
    qd_status status = qd_job_run(&spec, report, err);
    qd_bar_clear(&bar);
    qd_threads_destroy(spec.threads);
    return status;
}

static qd_status quantize(request *asked, json_t **report, qd_error *err)
{
    const qd_job_spec *spec = &asked->spec;
    QD_TRY(read_config(asked, err));
    QD_TRY(check_outputs(asked, err));
    QD_TRY(asked->remote.url ? qd_remote_run(&asked->remote, spec, report, err) : run_here(asked, report, err));

    /* A report on standard output is for a program to read, and has that stream to itself. */
    bool report_is_printed = spec->report_path && qd_file_same(spec->report_path, "/dev/stdout");
    if (spec->report_path)
        QD_TRY(qd_save_json(*report, spec->report_path, err));
    if (spec->page_path)
        QD_TRY(qd_save_page(*report, spec->page_path, err));
    qd_print_summary(report_is_printed ? stderr : stdout, *report, spec->output_path);
    qd_print_warnings(*report);
    return qd_report_verdict(*report, err);
}

/* What is wrong with the options as a whole, or NULL. */
static const char *find_conflict(const request *asked)
{
    const qd_remote_options *remote = &asked->remote;
    if (!remote->url && (remote->token_path || remote->ca_path || remote->retry_s >= 0))
        return "--token-file, --ca-file and --retry-for need --server";
    if (remote->url && asked->compute.threads)
        return "--threads has no effect with --server, since the service divides its own cores";
    if (remote->url && asked->compute.device)
        return "--device has no effect with --server; ask for a device with the config's 'device'";
    return NULL;
}

int qd_command_quantize(int argc, char **argv)
{
    request asked = {.spec.data_is_beside = true, .remote.retry_s = -1};
    qd_job_spec *spec = &asked.spec;
    const qd_option options[] = {
        {"MODEL", .help = "the ONNX file, or a tar or zip of one and its data", .text = &spec->model.path,
         .required = true},
        {"--output", "OUT.onnx", "where to write the result", .letter = 'o', .text = &spec->output_path,
         .required = true},
        {"--calibration", "F", "samples of the model's inputs, to set the ranges by: a file, a folder or an archive",
         .text = &spec->calibration.path},
        {"--validation", "F", "samples to judge the result on (default: a held-out part of the above)",
         .text = &spec->validation.path},
        {"--config", "JSON|@FILE", "the job's config, such as '{\"precision\": \"int8\"}'", .text = &asked.config},
        {"--report", "R.json|R.html", "where to write the full report, as JSON or as a page; give it twice for both",
         .parse = parse_report_path, .target = spec},
        QD_COMPUTE_OPTIONS(&asked.compute),
        {"--server", "URL", "have the service there run the job", .parse = qd_remote_parse_url,
         .target = &asked.remote},
        {"--token-file", "FILE", "the service's token (default: " QD_TOKEN_VARIABLE " in the environment)",
         .text = &asked.remote.token_path},
        {"--ca-file", "FILE", "the certificates to trust for https (default: the system's)",
         .text = &asked.remote.ca_path},
        {"--retry-for", "DURATION", "how long the service may be away or busy (default: 5m)",
         .seconds = &asked.remote.retry_s},
    };
    const qd_usage usage = {"quantize", "Quantizes a model, and measures the result against it.", options,
                            .option_count = QD_COUNT(options)};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;
    const char *conflict = find_conflict(&asked);
    if (conflict)
        return qd_usage_error(&usage, "%s", conflict);
    if (asked.remote.retry_s < 0)
        asked.remote.retry_s = DEFAULT_RETRY_S;

    json_t *report = NULL;
    qd_error err;
    exit_status = qd_command_exit(quantize(&asked, &report, &err), &err);
    json_decref(report);
    json_decref(spec->config);
    qd_interrupt_deliver();
    return exit_status;
}
