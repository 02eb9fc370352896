#include "api/exchange.h"

#include <string.h>

#include "api/http/browsers.h"
#include "api/http/interjection.h"
#include "api/http/reply.h"
#include "api/metrics/trace.h"
#include "api/routes.h"
#include "base/memory.h"

enum {
    SMALL_BODY_BYTES = 1 << 20,
    MOST_DROPPED_BYTES = 1 << 30,
};

struct qd_exchange {
    qd_gate *gate;
    qd_peer *peer;
    qd_request request;
    const qd_route *route;
    qd_trace trace;
    size_t memory_share; /* Of the gate's intake. */

    qd_error failure; /* The first one; the rest of the body is then dropped. */
    bool has_interjected;
    uint64_t dropped_bytes;
};

/* The headers */

/* Gives the header's value if it is there and is not `expected`; else NULL. */
static const char *header_other_than(const qd_request *request, const char *name, const char *expected)
{
    const char *value = qd_request_header(request, name);
    return value && strcasecmp(value, expected) != 0 ? value : NULL;
}

static bool is_chunked(const qd_request *request)
{
    return qd_request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING) != NULL;
}

/* 0 if it is not known. libmicrohttpd refuses a malformed length itself. */
static uint64_t declared_length(const qd_request *request)
{
    const char *text = qd_request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    int64_t length;
    if (!text || is_chunked(request))
        return 0;
    return qd_parse_whole(text, &length) ? (uint64_t)length : UINT64_MAX;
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

static qd_status check_access(const qd_gate *gate, const qd_request *request, bool is_public, qd_error *err)
{
    if (gate->tokens && is_public)
        return QD_OK;
    if (gate->tokens)
        return qd_tokens_check(gate->tokens, qd_request_header(request, MHD_HTTP_HEADER_AUTHORIZATION), err);
    if (gate->local_listen)
        QD_TRY(qd_check_host(request, gate->local_listen, err));
    return qd_check_origin(request, err);
}

static qd_status check_availability(qd_exchange *self, qd_error *err)
{
    if (self->request.service->stopping)
        return qd_fail(err, QD_UNAVAILABLE, "the service is stopping: try again shortly");
    return qd_peer_take_seat(self->peer, err);
}

static qd_status begin_body(qd_exchange *self, qd_error *err)
{
    qd_request *request = &self->request;
    qd_body_headers headers = {qd_request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE), declared_length(request)};
    QD_TRY(qd_intake_check_length(&self->gate->intake, headers.length, err));
    QD_TRY(qd_body_init(&request->body, self->route->body, headers, &request->service->store->scratch, err));
    return qd_body_is_in_memory(&request->body) ? qd_intake_check_room(&self->gate->intake, headers.length, err)
                                                : QD_OK;
}

/* Makes every check that needs only the headers, and gets ready for the body. */
static qd_status admit(qd_exchange *self, qd_error *err)
{
    qd_request *request = &self->request;
    qd_status routed = qd_route_find(request, &self->route, err);
    bool is_probe = routed == QD_OK && self->route->is_probe;
    bool is_public = is_probe || (routed == QD_OK && self->route->is_public);
    QD_TRY(check_access(self->gate, request, is_public, err));
    if (self->gate->is_for_worker && (routed != QD_OK || !self->route->is_for_monitoring))
        return qd_fail(err, QD_NOT_FOUND, "a worker has only GET /healthz, /readyz and /metrics: ask a front end");
    QD_TRY(routed);
    if (!is_probe)
        QD_TRY(check_availability(self, err));
    QD_TRY(qd_route_check_query(self->route, request, err));
    QD_TRY(check_encodings(request, err));
    QD_TRY(begin_body(self, err));
    return self->route->admit ? self->route->admit(request, err) : QD_OK;
}

/* The reply */

static void hide_tokens(const qd_exchange *self, char *text)
{
    if (self->gate->tokens)
        qd_tokens_hide(self->gate->tokens, text);
}

static void drop_body(qd_exchange *self)
{
    qd_body_deinit(&self->request.body);
    qd_intake_release(&self->gate->intake, &self->memory_share);
}

/* By the time that a client hears of a refusal, its files are gone. */
static void refuse(qd_exchange *self, const qd_error *cause)
{
    self->failure = *cause;
    hide_tokens(self, self->failure.message);
    drop_body(self);
}

static qd_status complete_reply(qd_exchange *self, qd_error *err)
{
    qd_request *request = &self->request;
    if (self->failure.status != QD_OK)
        QD_TRY(qd_reply_error(request, &self->failure, err));
    if (self->failure.status == QD_METHOD_NOT_ALLOWED)
        QD_TRY(qd_reply_header(request, MHD_HTTP_HEADER_ALLOW, err, "%s", qd_route_methods(request->path).text));
    qd_trace_sign(&self->trace, request);
    return QD_OK;
}

static bool send_reply(qd_exchange *self)
{
    qd_request *request = &self->request;
    qd_error err;
    if (complete_reply(self, &err) != QD_OK)
        return qd_peer_has_seat(self->peer) && qd_last_resort_send(&self->gate->last_resort, request);
    if (!qd_peer_has_seat(self->peer) && qd_reply_header(request, MHD_HTTP_HEADER_CONNECTION, &err, "close") != QD_OK)
        return false;
    /* A stream takes as long as what it tells of. */
    if (request->response_bytes > 0)
        qd_peer_await_reader(self->peer, request->response_bytes);
    return MHD_queue_response(request->connection, request->http_status, request->response) == MHD_YES;
}

/* Many clients read nothing until they have written everything, so the rest of the body is still taken for a while.
 * If there is no memory for the refusal, it waits for the end of the body, where there is a last resort. */
static bool interject(qd_exchange *self)
{
    qd_error err;
    qd_peer_await_request(self->peer);
    self->has_interjected = complete_reply(self, &err) == QD_OK;
    return !self->has_interjected || qd_interject(&self->request);
}

/* The steps */

/* Whether no body will follow a refusal: the client is waiting for leave to send it, or it cannot be read. */
static bool can_refuse_body(const qd_request *request)
{
    return qd_request_header(request, MHD_HTTP_HEADER_EXPECT) || declared_length(request) == UINT64_MAX ||
           header_other_than(request, MHD_HTTP_HEADER_TRANSFER_ENCODING, "chunked");
}

/* A refusal that waits for the end of the body leaves the connection fit for the next request. */
static bool is_worth_waiting(const qd_exchange *self)
{
    const qd_request *request = &self->request;
    return !is_chunked(request) && declared_length(request) <= SMALL_BODY_BYTES && self->failure.status != QD_TOO_LARGE;
}

bool qd_exchange_on_headers(qd_exchange *exchange)
{
    qd_error err;
    qd_peer_stop_clock(exchange->peer);
    if (admit(exchange, &err) != QD_OK) {
        refuse(exchange, &err);
        if (can_refuse_body(&exchange->request))
            return send_reply(exchange);
        if (!is_worth_waiting(exchange))
            return interject(exchange);
    }
    qd_peer_await_body(exchange->peer, 0);
    return true;
}

static qd_status take_piece(qd_exchange *self, const char *data, size_t bytes, qd_error *err)
{
    qd_intake *intake = &self->gate->intake;
    qd_status pace = qd_peer_check_pace(self->peer, err);
    self->request.is_late = pace != QD_OK;
    QD_TRY(pace);
    QD_TRY(qd_intake_check_length(intake, self->trace.received_bytes, err));
    QD_TRY(qd_body_feed(&self->request.body, data, bytes, err));
    return qd_intake_hold(intake, &self->memory_share, self->request.body.content.count, err);
}

bool qd_exchange_on_body(qd_exchange *exchange, const char *data, size_t bytes)
{
    exchange->trace.received_bytes += bytes;
    if (exchange->failure.status != QD_OK) {
        exchange->dropped_bytes += bytes;
        return exchange->dropped_bytes <= MOST_DROPPED_BYTES;
    }
    qd_error err;
    qd_peer_stop_clock(exchange->peer);
    if (take_piece(exchange, data, bytes, &err) != QD_OK) {
        refuse(exchange, &err);
        return interject(exchange);
    }
    qd_peer_await_body(exchange->peer, bytes);
    return true;
}

static qd_status handle(qd_exchange *self, qd_error *err)
{
    QD_TRY(qd_body_finish(&self->request.body, err));
    return self->route->handle(&self->request, err);
}

bool qd_exchange_on_end(qd_exchange *exchange)
{
    if (exchange->has_interjected)
        return false;
    qd_error err;
    qd_peer_stop_clock(exchange->peer);
    if (exchange->failure.status == QD_OK && handle(exchange, &err) != QD_OK)
        refuse(exchange, &err);
    drop_body(exchange);
    return send_reply(exchange);
}

qd_exchange *qd_exchange_create(qd_gate *gate, qd_peer *peer)
{
    qd_exchange *created = QD_NEW(qd_exchange);
    if (created)
        *created = (qd_exchange){.gate = gate, .peer = peer};
    return created;
}

void qd_exchange_destroy(qd_exchange *exchange)
{
    qd_free(exchange);
}

void qd_exchange_begin(qd_exchange *exchange, const qd_request *request)
{
    *exchange = (qd_exchange){.gate = exchange->gate, .peer = exchange->peer, .request = *request};
    qd_trace_begin(&exchange->trace, request);
    hide_tokens(exchange, exchange->trace.id);
    hide_tokens(exchange, exchange->trace.path);
}

void qd_exchange_finish(qd_exchange *exchange)
{
    qd_request *request = &exchange->request;
    drop_body(exchange);
    qd_trace_end(&exchange->trace, request, exchange->route, exchange->failure.status);
    if (request->response)
        MHD_destroy_response(request->response);
    qd_arena_deinit(&request->arena);
    qd_peer_await_request(exchange->peer);
}
