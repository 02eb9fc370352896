/* What a request leaves behind: an id on its log lines and its answer, a line of its own, and a count in the metrics.
 * All calls for one request are made on its connection's thread. */
#ifndef QD_API_METRICS_TRACE_H
#define QD_API_METRICS_TRACE_H

#include "api/routes.h"

#define QD_REQUEST_ID_HEADER "X-Request-Id"

typedef struct qd_trace {
    char id[129];
    /* Copies, since the connection may have let go of its own by the end. */
    char method[16];
    char path[256];
    double begun_ms;
    uint64_t received_bytes; /* Of the body. The caller adds to it. */
} qd_trace;

/* Takes the client's id if that is harmless, and else makes one. The trace must not move until it has ended. */
void qd_trace_begin(qd_trace *trace, const qd_request *request);

/* Puts the id on the reply, unless memory is short. */
void qd_trace_sign(const qd_trace *trace, qd_request *request);

/* `route` is NULL if none was found, and `failure` is QD_OK unless the reply was an error. */
void qd_trace_end(const qd_trace *trace, const qd_request *request, const qd_route *route, qd_status failure);

#endif
