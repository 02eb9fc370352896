/* Delivers the callbacks in a store's outbox. Each has a thread to itself, and one receiver gets only a share of those,
 * so a slow one holds up nothing but its own. Any number of couriers may share a store. */
#ifndef QD_WORKER_COURIER_H
#define QD_WORKER_COURIER_H

#include "net/uri/policy.h"
#include "store/records.h"

typedef struct qd_courier qd_courier;

/* All that it points to must outlive the courier. */
typedef struct qd_courier_options {
    qd_records *records;
    const qd_uri_policy *policy;
    const char *secret_file; /* Read for each delivery, so it can be replaced. NULL for the store's own secret. */
    double retry_s;          /* For how long after the end of its job a callback is tried again. */
} qd_courier_options;

/* It starts work at once. */
qd_status qd_courier_create(qd_courier_options options, qd_courier **courier, qd_error *err);

/* Breaks off the deliveries under way, which stay in the outbox, and waits for their threads. Accepts NULL. */
void qd_courier_destroy(qd_courier *courier);

#endif
