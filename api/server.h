/* The HTTP front end. It runs on threads of its own, one for each connection. */
#ifndef QD_API_SERVER_H
#define QD_API_SERVER_H

#include "api/folder/layout.h"
#include "api/http/address.h"
#include "api/http/intake.h"
#include "api/http/peers.h"
#include "api/http/tls.h"
#include "api/http/tokens.h"
#include "api/inference/scheduler.h"
#include "worker/pool.h"

typedef struct qd_server qd_server;

/* All that it points to must outlive the server. */
typedef struct qd_server_options {
    qd_address address;
    qd_tls *tls;              /* NULL for plain HTTP. */
    qd_tokens *tokens;        /* NULL lets everybody in, but for the pages of other sites. */
    const char *local_listen; /* Where only loopback keeps others out, the address as it was written; else NULL. */
    qd_peer_limits connections;
    qd_intake_limits bodies;
    qd_store *store;
    qd_pool *pool;
    size_t max_queue; /* 0 for no limit. */
    const qd_uri_policy *uris;
    bool has_secret_file; /* To sign callbacks with. */
    qd_scheduler_options inference;
    qd_layout folder;   /* Of models that are served too, if it has a root. */
    bool is_for_worker; /* It then has only the probes and the metrics, and needs nothing for bodies or inference. */
} qd_server_options;

/* Starts serving. The process must ignore SIGPIPE. */
qd_status qd_server_create(const qd_server_options *options, qd_server **server, qd_error *err);

/* With the port that the system chose, if the options left that to it. */
const qd_address *qd_server_address(const qd_server *server);

/* From now on, new requests get 503 and `?wait` holds none. Never blocks. */
void qd_server_begin_stop(qd_server *server);

/* Stops, gives the requests in progress some seconds to finish, and closes every connection. To that end it hangs
 * up the store. Accepts NULL. */
void qd_server_destroy(qd_server *server);

#endif
