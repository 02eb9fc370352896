/* quantd worker: a service that takes no work over HTTP. */
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/service.h"

enum {
    CONNECTIONS = 64,
    CLIENT_TIMEOUT_S = 120,
};

static qd_status check_settings(qd_service_settings *chosen, qd_error *err)
{
    QD_TRY(qd_storage_check_shared(&chosen->host.store, err));
    if (chosen->host.pool.workers == 0)
        return qd_fail(err, QD_INVALID_REQUEST, "--workers must be at least 1, since a worker does nothing but jobs");
    return qd_service_check(chosen, err);
}

static int run(qd_service_settings *chosen, int argc, char **argv)
{
    const qd_option options[] = {
        QD_HOST_OPTIONS(&chosen->host),
        {"--listen", "HOST:PORT", "answer /healthz, /readyz and /metrics there (default: nowhere)",
         .text = &chosen->listen},
        QD_ACCESS_OPTIONS(chosen),
    };
    const qd_usage usage = {"worker", "Runs the jobs that front ends queue in a shared --database and --blobs.",
                            options, QD_COUNT(options), .from_environment = true};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;

    qd_error err;
    if (check_settings(chosen, &err) != QD_OK)
        return qd_usage_error(&usage, "%s", err.message);
    qd_log_configure(chosen->host.log);
    return qd_command_exit(qd_service_run(chosen, &err), &err);
}

int qd_command_worker(int argc, char **argv)
{
    qd_service_settings chosen = {
        .host = qd_host_defaults(),
        .server = {.connections = {CONNECTIONS, CLIENT_TIMEOUT_S}, .is_for_worker = true},
    };
    int exit_status = run(&chosen, argc, argv);
    qd_host_settings_deinit(&chosen.host);
    return exit_status;
}
