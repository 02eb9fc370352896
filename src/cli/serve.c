/* quantd serve: its flags. Those that concern the store and the jobs are in host.h. */
#include "base/cpu.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/service.h"

enum {
    DEFAULT_MAX_BATCH = 16,
    DEFAULT_MAX_QUEUE = 10000,
    DEFAULT_UPLOAD_GIB = 256,
    DEFAULT_CONNECTIONS = 1024,
    DEFAULT_CLIENT_TIMEOUT_S = 120,  /* Above the minute that load balancers keep an idle connection. */
    MEMORY_PER_CONNECTION = 1 << 20, /* With its thread and its buffers, one takes up to a quarter of this. */
    MEMORY_PER_BODY_BYTE = 8,        /* A body's tensors and its answer come on top of it. */
};

static qd_server_options server_defaults(void)
{
    size_t memory = qd_memory_capacity();
    return (qd_server_options){
        .connections = {QD_CLAMP(memory / MEMORY_PER_CONNECTION, 1, DEFAULT_CONNECTIONS), DEFAULT_CLIENT_TIMEOUT_S},
        .bodies = {.upload_bytes = (size_t)DEFAULT_UPLOAD_GIB << 30, .memory_bytes = memory / MEMORY_PER_BODY_BYTE},
        .max_queue = DEFAULT_MAX_QUEUE,
        .inference = {.max_batch = DEFAULT_MAX_BATCH, .limits = QD_DEFAULT_INFERENCE_LIMITS},
    };
}

static qd_status require_positive(const char *flag, double value, qd_error *err)
{
    return value > 0 ? QD_OK : qd_fail(err, QD_INVALID_REQUEST, "%s must be more than 0", flag);
}

static qd_status check_folder(qd_layout folder, qd_error *err)
{
    if (folder.root_name && !folder.root)
        return qd_fail(err, QD_INVALID_REQUEST, "--model-name needs --models, the folder that has the model");
    if (folder.root_name)
        QD_TRY_IN(qd_name_check(folder.root_name, QD_INVALID_REQUEST, err), err, "--model-name");
    return QD_OK;
}

static qd_status check_settings(qd_service_settings *chosen, qd_error *err)
{
    const qd_server_options *server = &chosen->server;
    if (server->inference.max_batch == 0)
        return qd_fail(err, QD_INVALID_REQUEST, "--max-batch must be at least 1, which turns merging off");
    if (server->max_queue == 0)
        return qd_fail(err, QD_INVALID_REQUEST, "--max-queue must be at least 1, since every job waits before it runs");
    QD_TRY(require_positive("--max-upload", (double)server->bodies.upload_bytes, err));
    QD_TRY(require_positive("--request-memory", (double)server->bodies.memory_bytes, err));
    QD_TRY(require_positive("--max-connections", (double)server->connections.seats, err));
    QD_TRY(require_positive("--client-timeout", server->connections.timeout_s, err));
    QD_TRY(check_folder(server->folder, err));
    return qd_service_check(chosen, err);
}

static int run(qd_service_settings *chosen, int argc, char **argv)
{
    qd_server_options *server = &chosen->server;
    const qd_option options[] = {
        {"--listen", "HOST:PORT", "where to listen (default: " QD_DEFAULT_ADDRESS ")", .text = &chosen->listen},
        QD_HOST_OPTIONS(&chosen->host),
        {"--models", "DIR", "also serve the models of this folder, read-only", .text = &server->folder.root},
        {"--model-name", "NAME", "serve the model at the top of that folder under this name",
         .text = &server->folder.root_name},
        {"--max-batch", "N", "the most requests merged into one run; 1 turns merging off (default: 16)",
         .count = &server->inference.max_batch},
        {"--max-queue", "N", "the most jobs that may wait; more get 429 (default: 10000)", .count = &server->max_queue},
        QD_INFERENCE_LIMIT_OPTIONS(&server->inference.limits),
        QD_ACCESS_OPTIONS(chosen),
        {"--max-upload", "SIZE", "the largest body of a request (default: 256GiB)",
         .bytes = &server->bodies.upload_bytes},
        {"--request-memory", "SIZE", "what request bodies may hold together (default: an eighth of the memory)",
         .bytes = &server->bodies.memory_bytes},
        {"--max-connections", "N", "connections served at a time (default: 1024)", .count = &server->connections.seats,
         .most = QD_MOST_SEATS},
        {"--client-timeout", "TIME", "how long a client may keep the service waiting (default: 2m)",
         .seconds = &server->connections.timeout_s},
    };
    const qd_usage usage = {"serve", "Runs the service: quantization jobs and inference over HTTP.", options,
                            QD_COUNT(options), .from_environment = true};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;

    qd_error err;
    if (check_settings(chosen, &err) != QD_OK)
        return qd_usage_error(&usage, "%s", err.message);
    qd_log_configure(chosen->host.log);
    return qd_command_exit(qd_service_run(chosen, &err), &err);
}

int qd_command_serve(int argc, char **argv)
{
    qd_service_settings chosen = {
        .host = qd_host_defaults(),
        .server = server_defaults(),
        .listen = QD_DEFAULT_ADDRESS,
    };
    int exit_status = run(&chosen, argc, argv);
    qd_host_settings_deinit(&chosen.host);
    return exit_status;
}
