/* quantd health: asks a service's /healthz, for containers that have no curl. */
#include <stdio.h>

#include "api/http/address.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "net/http.h"

enum {
    TIMEOUT_S = 2
};

static qd_status ask(qd_http *http, const char *scheme, const qd_address *address, qd_http_answer *answer,
                     qd_error *err)
{
    char url[sizeof "https:///healthz" + sizeof(qd_address_text)];
    snprintf(url, sizeof url, "%s://%s/healthz", scheme, qd_address_format(address).text);
    QD_TRY_IN(qd_http_send(http, &(qd_http_request){.method = "GET", .url = url}, answer, err), err, "%s", url);
    return QD_OK;
}

/* A health check is not told the service's arguments, so it tries both schemes. The wrong one fails at once. */
static qd_status ask_either_way(qd_http *http, const qd_address *address, qd_error *err)
{
    qd_http_answer answer;
    qd_error unused;
    if (ask(http, "http", address, &answer, err) != QD_OK && ask(http, "https", address, &answer, &unused) != QD_OK)
        return qd_error_failure(err);
    if (!qd_http_is_success(answer.status))
        return qd_fail(err, QD_UNAVAILABLE, "/healthz answered with %d", answer.status);
    return QD_OK;
}

static qd_status check_health(const char *listen, qd_error *err)
{
    qd_address address;
    QD_TRY(qd_address_parse(listen, &address, err));
    address = qd_address_from_within(address);
    /* The certificate is for the name that clients use, and nothing secret is sent. */
    const qd_http_options options = {
        .connect_s = TIMEOUT_S, .stall_s = TIMEOUT_S, .is_direct = true, .trusts_any_peer = true};
    qd_http *http;
    QD_TRY(qd_http_create(&options, &http, err));
    qd_status status = ask_either_way(http, &address, err);
    qd_http_destroy(http);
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
