/* quantd serve: its flags. Those that concern the store and the jobs are in host.h. */
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/service.h"

enum {
    DEFAULT_MAX_BATCH = 16,
    DEFAULT_MAX_QUEUE = 10000,
};

static qd_status choose_address(const char *listen, bool no_auth, qd_service_settings *chosen, qd_error *err)
{
    qd_address *address = &chosen->server.address;
    if (chosen->token_file && no_auth)
        return qd_fail(err, QD_INVALID_REQUEST, "--token-file and --no-auth contradict each other: give one");
    QD_TRY_IN(qd_address_parse(listen, address, err), err, "--listen");
    if (qd_address_is_loopback(address) || chosen->token_file || no_auth)
        return QD_OK;
    return qd_fail(err, QD_INVALID_REQUEST,
                   "%s is not a loopback address, so other machines can reach it: give --token-file FILE, or --no-auth "
                   "to let everybody in",
                   listen);
}

static qd_status check_folder(qd_layout folder, qd_error *err)
{
    if (folder.root_name && !folder.root)
        return qd_fail(err, QD_INVALID_REQUEST, "--model-name needs --models, the folder that has the model");
    if (folder.root_name)
        QD_TRY_IN(qd_name_check(folder.root_name, QD_INVALID_REQUEST, err), err, "--model-name");
    return QD_OK;
}

int qd_command_serve(int argc, char **argv)
{
    const char *listen = QD_DEFAULT_ADDRESS;
    bool no_auth = false;
    qd_service_settings chosen = {
        .host = qd_host_defaults(),
        .server.inference.max_batch = DEFAULT_MAX_BATCH,
        .server.max_queue = DEFAULT_MAX_QUEUE,
        .server.inference.limits = QD_DEFAULT_INFERENCE_LIMITS,
    };
    qd_server_options *server = &chosen.server;
    const qd_option options[] = {
        {"--listen", "HOST:PORT", "where to listen (default: " QD_DEFAULT_ADDRESS ")", .text = &listen},
        QD_HOST_OPTIONS(&chosen.host),
        {"--models", "DIR", "also serve the models of this folder, read-only", .text = &server->folder.root},
        {"--model-name", "NAME", "serve the model at the top of that folder under this name",
         .text = &server->folder.root_name},
        {"--max-batch", "N", "the most requests merged into one run; 1 turns merging off (default: 16)",
         .count = &server->inference.max_batch},
        {"--max-queue", "N", "the most jobs that may wait; more get 429 (default: 10000)", .count = &server->max_queue},
        QD_INFERENCE_LIMIT_OPTIONS(&server->inference.limits),
        {"--token-file", "FILE", "require one of these bearer tokens, one a line", .text = &chosen.token_file},
        {"--no-auth", .help = "require no token, even on an address that is not loopback", .flag = &no_auth},

        /* Not built yet. They are listed so that they are refused in the environment too. */
        {.name = "--tls-cert"},
        {.name = "--tls-key"},
        {.name = "--allow-uri"},
        {.name = "--max-upload"},
        {.name = "--database"},
        {.name = "--blobs"},
    };
    const qd_usage usage = {"serve", "Runs the service: quantization jobs and inference over HTTP.", options,
                            QD_COUNT(options), .from_environment = true};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;

    if (server->inference.max_batch == 0)
        return qd_usage_error(&usage, "--max-batch must be at least 1, which turns merging off");
    if (server->max_queue == 0)
        return qd_usage_error(&usage, "--max-queue must be at least 1, since every job waits before it runs");

    qd_error err;
    if (qd_host_check(&chosen.host, &err) != QD_OK || choose_address(listen, no_auth, &chosen, &err) != QD_OK)
        return qd_usage_error(&usage, "%s", err.message);
    if (check_folder(server->folder, &err) != QD_OK)
        return qd_usage_error(&usage, "%s", err.message);
    qd_log_configure(chosen.host.log);
    return qd_command_exit(qd_service_run(&chosen, &err), &err);
}
