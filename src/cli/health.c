/* quantd health: asks a service's /healthz, for containers that have no curl. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/http/address.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/options.h"

enum {
    TIMEOUT_S = 3
};

static qd_status ask(int connection, qd_error *err)
{
    static const char request[] = "GET /healthz HTTP/1.0\r\n\r\n";
    if (send(connection, request, strlen(request), MSG_NOSIGNAL) < 0)
        return qd_fail_errno(err, "cannot send the request");
    char reply[sizeof "HTTP/1.1 200"] = "";
    if (recv(connection, reply, sizeof reply - 1, MSG_WAITALL) < 0)
        return qd_fail_errno(err, "no answer");
    if (strcmp(reply, "HTTP/1.1 200") != 0 && strcmp(reply, "HTTP/1.0 200") != 0)
        return qd_fail(err, QD_UNAVAILABLE, "/healthz did not answer with 200");
    return QD_OK;
}

static qd_status check_health(const char *listen, qd_error *err)
{
    qd_address address;
    QD_TRY(qd_address_parse(listen, &address, err));
    int connection;
    QD_TRY(qd_address_connect(address, TIMEOUT_S, &connection, err));
    qd_status status = ask(connection, err);
    close(connection);
    return status;
}

int qd_command_health(int argc, char **argv)
{
    const char *listen = QD_DEFAULT_ADDRESS;
    const qd_option options[] = {
        {"--listen", "HOST:PORT", "where the service listens (default: " QD_DEFAULT_ADDRESS ")", .text = &listen},
    };
    const qd_usage usage = {"health", "Exits with 0 if the service on this machine answers, and with 1 if not.",
                            options, QD_COUNT(options), .from_environment = true};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;
    qd_error err;
    return qd_command_exit(check_health(listen, &err), &err);
}
