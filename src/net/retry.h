/* When to try a request again: after pauses that double, with some chance in them so that clients do not all come
 * back at once. Set `patience_s` and zero the rest to start. */
#ifndef QD_NET_RETRY_H
#define QD_NET_RETRY_H

#include "net/http.h"

typedef struct qd_retry {
    double patience_s; /* For how long to keep trying, from the first of a run of failures. */
    int failures;      /* Zero it when something succeeds. */
    double deadline_ms;
} qd_retry;

/* Whether an answer with this status means "not now". */
bool qd_retry_may_help(int http_status);

/* Counts a failure of the client's last request, and gives the pause before the next try, which is no shorter than
 * that answer's Retry-After while patience lasts. False once it has run out. */
bool qd_retry_next(qd_retry *retry, qd_http *http, double *pause_s);

/* Sleeps that long, or until `is_cancelled`, which may be NULL, says so. */
void qd_retry_pause(double pause_s, bool (*is_cancelled)(void *context), void *context);

#endif
