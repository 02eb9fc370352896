/* One request, from its headers to the end of its reply: who may ask, reading the body, and answering.
 * All its steps are taken on its connection's thread. Where one gives false, the connection is to be closed.
 */
#ifndef QD_API_EXCHANGE_H
#define QD_API_EXCHANGE_H

#include "api/http/intake.h"
#include "api/http/last_resort.h"
#include "api/http/peers.h"
#include "api/http/request.h"
#include "api/http/tokens.h"

/* What a request must pass to reach its handler. */
typedef struct qd_gate {
    qd_tokens *tokens;        /* If NULL, everybody is let in but the pages of other sites. */
    const char *local_listen; /* Unless NULL, the Host must be local, or the one in this HOST:PORT. */
    bool is_for_worker;       /* Only routes for monitoring pass. */
    qd_intake intake;
    qd_last_resort last_resort;
} qd_gate;

typedef struct qd_exchange qd_exchange;

/* One serves each request of a connection in turn, so that none goes unanswered for lack of memory. NULL if memory is
 * short now. */
qd_exchange *qd_exchange_create(qd_gate *gate, qd_peer *peer);
void qd_exchange_destroy(qd_exchange *exchange);

/* Copies the request, which has its service, connection, method and path. */
void qd_exchange_begin(qd_exchange *exchange, const qd_request *request);
void qd_exchange_finish(qd_exchange *exchange);

bool qd_exchange_on_headers(qd_exchange *exchange);
bool qd_exchange_on_body(qd_exchange *exchange, const char *data, size_t bytes);
bool qd_exchange_on_end(qd_exchange *exchange);

#endif
