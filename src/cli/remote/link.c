#include "cli/remote/link.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/http/tokens.h"
#include "base/file.h"
#include "base/json_text.h"
#include "base/units.h"
#include "cli/remote/interrupt.h"

#define BLANKS " \t\r\n"

enum {
    UNAUTHORIZED = 401,
    LONGEST_SILENCE_S = 300, /* Checking and syncing a model of many gigabytes takes the service a while. */
};

/* The token */

static qd_status set_token(qd_link *link, const char *token, qd_error *err)
{
    size_t bytes = strlen(token);
    while (bytes > 0 && strchr(BLANKS, token[bytes - 1]))
        bytes--;
    link->authorization = qd_arena_printf(&link->arena, "Authorization: Bearer %.*s", (int)bytes, token);
    return qd_arena_status(&link->arena, err);
}

/* It takes the first, so the service's own file will do. The file may be a pipe. */
static qd_status read_token(qd_link *link, const char *path, qd_error *err)
{
    qd_tokens *tokens;
    QD_TRY(qd_tokens_load(path, &tokens, err));
    qd_status status = set_token(link, qd_tokens_first(tokens), err);
    qd_tokens_destroy(tokens);
    return status;
}

static qd_status find_token(qd_link *link, const char *path, qd_error *err)
{
    if (path)
        return read_token(link, path, err);
    const char *token = getenv(QD_TOKEN_VARIABLE);
    return token && token[0] ? set_token(link, token, err) : QD_OK;
}

/* The link */

static bool is_cancelled(void *context)
{
    const qd_link *link = context;
    return qd_interrupt_is_pending() && !link->must_finish;
}

qd_status qd_link_init(qd_link *link, const qd_remote_options *options, qd_error *err)
{
    *link = (qd_link){.retry.patience_s = options->retry_s};
    size_t bytes = strlen(options->url);
    while (options->url[bytes - 1] == '/')
        bytes--;
    link->url = qd_arena_copy(&link->arena, options->url, bytes);
    QD_TRY(qd_arena_status(&link->arena, err));
    QD_TRY(find_token(link, options->token_path, err));
    if (options->ca_path && access(options->ca_path, R_OK) != 0)
        return qd_fail_errno(err, "cannot read %s", options->ca_path);
    const qd_http_options http = {
        .stall_s = LONGEST_SILENCE_S,
        .ca_file = options->ca_path,
        .is_cancelled = is_cancelled,
        .context = link,
    };
    return qd_http_create(&http, &link->http, err);
}

void qd_link_deinit(qd_link *link)
{
    qd_bar_clear(&link->bar);
    qd_http_destroy(link->http);
    qd_arena_deinit(&link->arena);
}

void qd_link_tell(qd_link *link, const char *format, ...)
{
    qd_bar_clear(&link->bar);
    fputs("quantd: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

/* Calls */

qd_status qd_link_fail_as(const json_t *problem, qd_error *err)
{
    const char *code = json_string_value(json_object_get(problem, "code"));
    const char *detail = json_string_value(json_object_get(problem, "detail"));
    return qd_fail(err, code ? qd_status_from_code(code) : QD_INTERNAL, "%s", detail ? detail : "no cause was given");
}

static qd_status explain_refusal(const qd_link *link, const qd_http_answer *answer, const json_t *problem,
                                 qd_error *err)
{
    const char *detail = json_string_value(json_object_get(problem, "detail"));
    if (qd_retry_may_help(answer->status))
        return qd_fail(err, QD_UNAVAILABLE, "%s answered %d%s%s", link->url, answer->status, detail ? ": " : "",
                       detail ? detail : "");
    if (answer->status == UNAUTHORIZED)
        return qd_fail(err, QD_UNAUTHORIZED, "%s %s: give one in --token-file or " QD_TOKEN_VARIABLE, link->url,
                       link->authorization ? "does not accept the token" : "needs a token");
    if (detail)
        return qd_link_fail_as(problem, err);
    if (qd_http_header(link->http, "Location"))
        return qd_fail(err, QD_URI_FAILED, "%s answered with a redirect, which is not followed: give the final URL",
                       link->url);
    return qd_fail(err, QD_URI_FAILED, "%s answered %d, and not as quantd does: check the URL, and any proxy",
                   link->url, answer->status);
}

static qd_status read_answer(const qd_link *link, const qd_http_answer *answer, json_t **object, qd_error *err)
{
    if (!qd_http_is_success(answer->status)) {
        json_t *problem;
        if (qd_json_load(answer->body, answer->bytes, 0, &problem, err) != QD_OK)
            problem = NULL;
        qd_status status = explain_refusal(link, answer, problem, err);
        json_decref(problem);
        return status;
    }
    if (object)
        QD_TRY_IN(qd_json_parse_object(answer->body, answer->bytes, "the answer", QD_URI_FAILED, object, err), err,
                  "%s", link->url);
    return QD_OK;
}

qd_status qd_link_try(qd_link *link, const qd_link_call *call, json_t **object, qd_error *err)
{
    char url[PATH_MAX];
    QD_TRY(qd_path_format(url, err, "%s%s", link->url, call->path));
    const char *const headers[] = {link->authorization, call->header, NULL};
    const qd_http_request request = {
        .method = call->method,
        .url = url,
        .headers = link->authorization ? headers : headers + 1,
        .body = call->body,
        .sink = call->sink,
        .context = call->context,
        .most_bytes = QD_MOST_JSON_BYTES,
    };
    qd_http_answer answer;
    QD_TRY_IN(qd_http_send(link->http, &request, &answer, err), err, "%s", link->url);
    return read_answer(link, &answer, object, err);
}

/* Tries */

/* Even a call that must finish does not sit out its pause. */
static bool is_interrupted(void *unused)
{
    (void)unused;
    return qd_interrupt_is_pending();
}

bool qd_link_recovers(qd_link *link, qd_status status, qd_error *err)
{
    if (status != QD_UNAVAILABLE || qd_interrupt_is_pending()) {
        link->retry.failures = 0;
        return false;
    }
    qd_quantity_text patience = qd_format_duration(link->retry.patience_s);
    double pause_s;
    if (!qd_retry_next(&link->retry, link->http, &pause_s)) {
        qd_error_prefix(err, "gave up after %s (--retry-for)", patience.text);
        return false;
    }
    if (link->retry.failures == 1)
        qd_link_tell(link, "%s (trying again for up to %s)", err->message, patience.text);
    qd_retry_pause(pause_s, is_interrupted, NULL);
    return true;
}

qd_status qd_link_ask(qd_link *link, const qd_link_call *call, json_t **object, qd_error *err)
{
    qd_status status;
    do
        status = qd_link_try(link, call, object, err);
    while (qd_link_recovers(link, status, err));
    return status;
}
