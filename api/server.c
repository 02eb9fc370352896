#include "api/server.h"

#include <string.h>
#include <unistd.h>

#include "api/folder/catalog.h"
#include "api/http/reply.h"
#include "api/metrics/trace.h"
#include "api/metrics/traffic.h"
#include "api/routes.h"
#include "base/clock.h"
#include "base/memory.h"

enum {
    MAX_CONNECTIONS = 512,
    CONNECTION_BYTES = 128 * 1024, /* For the headers, and then for each piece of the body. */
    IDLE_TIMEOUT_S = 120,
    DRAIN_TIMEOUT_MS = 10000,
    DRAIN_POLL_MS = 5,
    MAX_SKIPPED_BYTES = 1 << 30,
};

struct qd_server {
    qd_service service;
    const qd_tokens *tokens;
    qd_address address;
    struct MHD_Daemon *daemon;
    atomic_size_t exchanges; /* In progress. */
};

/* One request, from its headers to the end of its reply. */
typedef struct exchange {
    qd_request request;
    const qd_route *route;
    qd_trace trace;
    qd_error failure; /* The first one; the rest of the body is then skipped. */
} exchange;

/* 0 if it is not known. libmicrohttpd refuses a malformed length itself. */
static uint64_t declared_length(const qd_request *request)
{
    const char *text = qd_request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    int64_t length;
    return text && qd_parse_whole(text, &length) ? (uint64_t)length : 0;
}

/* Gives the header's value if it is there and is not `expected`; else NULL. */
static const char *header_other_than(const qd_request *request, const char *name, const char *expected)
{
    const char *value = qd_request_header(request, name);
    return value && strcasecmp(value, expected) != 0 ? value : NULL;
}

static qd_status check_encodings(const qd_request *request, qd_error *err)
{
    const char *transfer = header_other_than(request, MHD_HTTP_HEADER_TRANSFER_ENCODING, "chunked");
    if (transfer)
        return qd_fail(err, QD_INVALID_REQUEST, "Transfer-Encoding '%.40s' is not supported: use chunked", transfer);
    const char *content = header_other_than(request, MHD_HTTP_HEADER_CONTENT_ENCODING, "identity");
    if (content)
        return qd_fail(err, QD_INVALID_REQUEST, "Content-Encoding '%.40s' is not supported: send the body uncompressed",
                       content);
    return QD_OK;
}

/* Makes every check that needs only the headers, and gets ready for the body. */
static qd_status admit(const qd_server *server, exchange *current, qd_error *err)
{
    qd_request *request = &current->request;
    qd_status routed = qd_route_find(request, &current->route, err);
    if (server->tokens && !(routed == QD_OK && current->route->is_probe))
        QD_TRY(qd_tokens_check(server->tokens, qd_request_header(request, MHD_HTTP_HEADER_AUTHORIZATION), err));
    QD_TRY(routed);
    if (server->service.stopping && !current->route->is_probe)
        return qd_fail(err, QD_UNAVAILABLE, "the service is stopping: try again shortly");
    QD_TRY(qd_route_check_query(current->route, request, err));
    QD_TRY(check_encodings(request, err));

    qd_body_headers headers = {qd_request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE), declared_length(request)};
    QD_TRY(qd_body_init(&request->body, current->route->body, headers, &server->service.store->scratch, err));
    return current->route->admit ? current->route->admit(request, err) : QD_OK;
}

/* An early answer closes the connection, and a client that is still writing then sees a reset instead of the error.
 * So a refused body is read and dropped, unless the client is waiting for leave to send it, or that would not end. */
static bool should_refuse_early(const qd_request *request)
{
    return qd_request_header(request, MHD_HTTP_HEADER_EXPECT) || declared_length(request) > MAX_SKIPPED_BYTES ||
           header_other_than(request, MHD_HTTP_HEADER_TRANSFER_ENCODING, "chunked");
}

static qd_status reply_failure(exchange *current, qd_error *err)
{
    qd_request *request = &current->request;
    QD_TRY(qd_reply_error(request, &current->failure, err));
    if (current->failure.status == QD_METHOD_NOT_ALLOWED)
        return qd_reply_header(request, MHD_HTTP_HEADER_ALLOW, err, "%s", qd_route_methods(request->path).text);
    return QD_OK;
}

static qd_status handle(exchange *current, qd_error *err)
{
    QD_TRY(qd_body_finish(&current->request.body, err));
    return current->route->handle(&current->request, err);
}

static enum MHD_Result answer(exchange *current)
{
    qd_request *request = &current->request;
    qd_error err;
    if (current->failure.status == QD_OK && handle(current, &err) != QD_OK)
        current->failure = err;
    /* By the time that a client hears of a refusal, its files are gone. */
    qd_body_deinit(&request->body);
    if (current->failure.status != QD_OK && reply_failure(current, &err) != QD_OK)
        return MHD_NO;
    qd_trace_sign(&current->trace, request);
    return MHD_queue_response(request->connection, request->http_status, request->response);
}

static enum MHD_Result on_headers(qd_server *server, const qd_request *request, void **state)
{
    exchange *current = QD_NEW(exchange);
    if (!current)
        return MHD_NO;
    current->request = *request;
    *state = current;
    server->exchanges++;
    qd_trace_begin(&current->trace, request);

    qd_error err;
    if (admit(server, current, &err) == QD_OK)
        return MHD_YES;
    current->failure = err;
    return should_refuse_early(request) ? answer(current) : MHD_YES;
}

static void on_body(exchange *current, const char *data, size_t bytes)
{
    current->trace.received_bytes += bytes;
    qd_error err;
    if (current->failure.status != QD_OK || qd_body_feed(&current->request.body, data, bytes, &err) == QD_OK)
        return;
    current->failure = err;
    qd_body_deinit(&current->request.body);
}

/* libmicrohttpd calls this after the headers, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *bytes,
                                  void **state)
{
    (void)version;
    qd_server *server = context;
    if (!*state) {
        qd_request request = {.service = &server->service, .connection = connection, .method = method, .path = path};
        return on_headers(server, &request, state);
    }
    if (*bytes == 0)
        return answer(*state);
    on_body(*state, data, *bytes);
    *bytes = 0;
    return MHD_YES;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode reason)
{
    (void)connection;
    (void)reason;
    qd_server *server = context;
    exchange *current = *state;
    if (!current)
        return;
    qd_trace_end(&current->trace, &current->request, current->route, current->failure.status);
    if (current->request.response)
        MHD_destroy_response(current->request.response);
    qd_body_deinit(&current->request.body);
    qd_arena_deinit(&current->request.arena);
    qd_free(current);
    *state = NULL;
    server->exchanges--;
}

/* A decoded NUL would cut a name short, and so mean another name. Left as it is written, it is refused. */
static size_t unescape(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context;
    (void)connection;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static qd_status start(qd_server *server, const qd_server_options *options, qd_error *err)
{
    QD_TRY(qd_checker_init(&server->service.checker, &options->inference.limits, err));
    QD_TRY(qd_model_cache_create(server->service.store, options->inference, &server->service.models, err));
    if (options->folder.root)
        QD_TRY(qd_catalog_create(options->folder, options->store->records, server->service.models,
                                 &server->service.catalog, err));
    QD_TRY(qd_traffic_create(&server->service.traffic, err));
    int listener;
    QD_TRY(qd_address_listen(&server->address, &listener, err));

    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    /* clang-format off */
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
                                      MHD_OPTION_LISTEN_SOCKET, listener,
                                      MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
                                      MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
                                      MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
                                      MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
                                      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S,
                                      MHD_OPTION_END);
    /* clang-format on */
    return server->daemon ? QD_OK : qd_fail_errno(err, "cannot start the HTTP server");
}

qd_status qd_server_create(const qd_server_options *options, qd_server **server, qd_error *err)
{
    qd_server *created = QD_NEW(qd_server);
    if (!created)
        return qd_fail_memory(err);
    created->service.store = options->store;
    created->service.pool = options->pool;
    created->service.max_queue = options->max_queue;
    created->tokens = options->tokens;
    created->address = options->address;

    qd_status status = start(created, options, err);
    if (status == QD_OK)
        *server = created;
    else
        qd_server_destroy(created);
    return status;
}

const qd_address *qd_server_address(const qd_server *server)
{
    return &server->address;
}

void qd_server_begin_stop(qd_server *server)
{
    server->service.stopping = true;
}

void qd_server_destroy(qd_server *server)
{
    if (!server)
        return;
    qd_server_begin_stop(server);
    double deadline_ms = qd_clock_ms() + DRAIN_TIMEOUT_MS;
    while (server->exchanges > 0 && qd_clock_ms() < deadline_ms)
        usleep(DRAIN_POLL_MS * 1000);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    qd_catalog_destroy(server->service.catalog);
    qd_model_cache_destroy(server->service.models);
    qd_checker_deinit(&server->service.checker);
    qd_traffic_destroy(server->service.traffic);
    qd_free(server);
}
