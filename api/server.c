#include "api/server.h"

#include <gnutls/abstract.h>
#include <string.h>
#include <unistd.h>

#include "api/exchange.h"
#include "api/folder/catalog.h"
#include "api/metrics/traffic.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

enum {
    CONNECTION_BYTES = 128 * 1024, /* For the headers, and then for each piece of the body. */
    DRAIN_TIMEOUT_MS = 10000,
    DRAIN_POLL_MS = 5,
};

struct qd_server {
    qd_service service;
    qd_gate gate;
    qd_tls *tls;
    qd_address address;
    qd_peers *peers;
    struct MHD_Daemon *daemon;
    atomic_size_t exchanges; /* In progress. */
};

/* What is kept for each of the library's connections. */
typedef struct caller {
    qd_peer *peer;
    qd_exchange *exchange;
    qd_identity *identity; /* NULL without TLS. */
} caller;

static bool caller_init(caller *self, qd_server *server, struct MHD_Connection *connection)
{
    self->peer = qd_peer_open(server->peers, qd_socket_of(connection));
    self->exchange = self->peer ? qd_exchange_create(&server->gate, self->peer) : NULL;
    if (!self->exchange || !server->tls)
        return self->exchange != NULL;
    gnutls_session_t session = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    self->identity = qd_tls_attach(server->tls, session);
    return self->identity != NULL;
}

static void caller_destroy(caller *self)
{
    if (!self)
        return;
    qd_exchange_destroy(self->exchange);
    qd_peer_close(self->peer);
    qd_identity_release(self->identity);
    qd_free(self);
}

/* NULL if memory is short, and then the connection is on its way to being closed. */
static caller *caller_create(qd_server *server, struct MHD_Connection *connection)
{
    caller *self = QD_NEW(caller);
    if (self && caller_init(self, server, connection))
        return self;
    caller_destroy(self);
    shutdown(qd_socket_of(connection), SHUT_RDWR);
    return NULL;
}

static const caller *caller_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* libmicrohttpd calls this before a connection's thread starts, and after it has ended, with the socket still open. */
static void on_connection(void *server, struct MHD_Connection *connection, void **kept,
                          enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *kept = caller_create(server, connection);
    else
        caller_destroy(*kept);
}

static bool begin_exchange(qd_server *server, const qd_request *request, void **exchange)
{
    const caller *from = caller_of(request->connection);
    if (!from)
        return false;
    *exchange = from->exchange;
    qd_exchange_begin(*exchange, request);
    server->exchanges++;
    return qd_exchange_on_headers(*exchange);
}

/* libmicrohttpd calls this after the headers, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *bytes,
                                  void **exchange)
{
    (void)version;
    qd_server *server = context;
    if (!*exchange) {
        qd_request request = {.service = &server->service, .connection = connection, .method = method, .path = path};
        return begin_exchange(server, &request, exchange) ? MHD_YES : MHD_NO;
    }
    bool goes_on = *bytes > 0 ? qd_exchange_on_body(*exchange, data, *bytes) : qd_exchange_on_end(*exchange);
    *bytes = 0;
    return goes_on ? MHD_YES : MHD_NO;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **exchange,
                         enum MHD_RequestTerminationCode reason)
{
    qd_server *server = context;
    if (!*exchange)
        return;
    if (reason == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED || qd_peer_is_cut(caller_of(connection)->peer))
        qd_log(QD_LOG_WARNING, "the client was too slow (--client-timeout), so its connection is closed");
    qd_exchange_finish(*exchange);
    *exchange = NULL;
    server->exchanges--;
}

/* A decoded NUL would cut a name short, and so mean another name. Left as it is written, it is refused. */
static size_t unescape(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context;
    (void)connection;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

/* The library cannot renew a certificate, so each session is given its own as it starts. It insists on this callback
 * instead, for credentials that no session keeps. */
static int offer_no_certificate(gnutls_session_t session, const gnutls_datum_t *issuers, int issuer_count,
                                const gnutls_pk_algorithm_t *algorithms, int algorithm_count, gnutls_pcert_st **chain,
                                unsigned *chain_count, gnutls_privkey_t *key)
{
    (void)session, (void)issuers, (void)issuer_count, (void)algorithms, (void)algorithm_count;
    *chain = NULL;
    *chain_count = 0;
    *key = NULL;
    return -1;
}

static qd_status start_daemon(qd_server *server, int listener, qd_error *err)
{
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    /* clang-format off */
    server->daemon = MHD_start_daemon(flags | (server->tls ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)qd_peers_capacity(server->peers),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, qd_peers_idle_s(server->peers),
        /* Without TLS, the list ends here. */
        server->tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, QD_TLS_PRIORITIES,
        MHD_OPTION_HTTPS_CERT_CALLBACK, offer_no_certificate,
        MHD_OPTION_END);
    /* clang-format on */
    return server->daemon ? QD_OK : qd_fail_errno(err, "cannot start the HTTP server");
}

static qd_status prepare_for_models(qd_server *server, const qd_server_options *options, qd_error *err)
{
    QD_TRY(qd_checker_init(&server->service.checker, &options->inference.limits, err));
    QD_TRY(qd_model_cache_create(options->store, options->inference, &server->service.models, err));
    if (options->folder.root)
        QD_TRY(qd_catalog_create(options->folder, options->store->records, server->service.models,
                                 &server->service.catalog, err));
    return QD_OK;
}

static qd_status start(qd_server *server, const qd_server_options *options, qd_error *err)
{
    if (!options->is_for_worker)
        QD_TRY(prepare_for_models(server, options, err));
    QD_TRY(qd_last_resort_init(&server->gate.last_resort, err));
    QD_TRY(qd_traffic_create(&server->service.traffic, err));
    QD_TRY(qd_peers_create(options->connections, &server->peers, err));
    int listener;
    QD_TRY(qd_address_listen(&server->address, &listener, err));
    return start_daemon(server, listener, err);
}

qd_status qd_server_create(const qd_server_options *options, qd_server **server, qd_error *err)
{
    qd_server *created = QD_NEW(qd_server);
    if (!created)
        return qd_fail_memory(err);
    created->service.store = options->store;
    created->service.pool = options->pool;
    created->service.max_queue = options->max_queue;
    created->gate.is_for_worker = options->is_for_worker;
    created->service.max_upload = options->bodies.upload_bytes;
    created->service.uris = options->uris;
    created->service.has_secret_file = options->has_secret_file;
    created->gate.tokens = options->tokens;
    created->gate.local_listen = options->local_listen;
    created->gate.intake.limits = options->bodies;
    created->tls = options->tls;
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
    qd_store_hang_up(server->service.store);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    qd_last_resort_deinit(&server->gate.last_resort);
    qd_peers_destroy(server->peers);
    qd_catalog_destroy(server->service.catalog);
    qd_model_cache_destroy(server->service.models);
    qd_checker_deinit(&server->service.checker);
    qd_traffic_destroy(server->service.traffic);
    qd_free(server);
}
