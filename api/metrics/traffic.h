/* Counts and times of requests, by route. Counting takes no lock and allocates nothing. Safe from any thread. */
#ifndef QD_API_METRICS_TRAFFIC_H
#define QD_API_METRICS_TRAFFIC_H

#include "api/metrics/exposition.h"
#include "api/routes.h"

/* What stands for the route of a request that has none. */
#define QD_UNMATCHED_ROUTE "unmatched"

typedef struct qd_traffic qd_traffic;

qd_status qd_traffic_create(qd_traffic **traffic, qd_error *err);
void qd_traffic_destroy(qd_traffic *traffic);

/* They come in pairs. `route` may be NULL, and `http_status` is from 100 to 599. */
void qd_traffic_enter(qd_traffic *traffic);
void qd_traffic_leave(qd_traffic *traffic, const qd_route *route, unsigned http_status, double seconds);

/* A route, or a status of it, appears with its first request. */
void qd_expose_traffic(qd_exposition *out, const qd_traffic *traffic);

#endif
