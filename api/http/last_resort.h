/* What a client is told when there is no memory even for an error. The replies are made at the start, and shared. */
#ifndef QD_API_HTTP_LAST_RESORT_H
#define QD_API_HTTP_LAST_RESORT_H

#include "api/http/request.h"

typedef struct qd_last_resort {
    struct MHD_Response *problem;
    struct MHD_Response *v2_error;
} qd_last_resort;

/* Deinitialise it even if this fails. */
qd_status qd_last_resort_init(qd_last_resort *replies, qd_error *err);
void qd_last_resort_deinit(qd_last_resort *replies);

/* Queues a 503, whatever reply the request has. Safe from any thread. */
bool qd_last_resort_send(const qd_last_resort *replies, qd_request *request);

#endif
