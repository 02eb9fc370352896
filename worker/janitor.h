/* Does the store's housework (qd_store_tidy), away from the loop's thread. Use it on the loop's thread only. */
#ifndef QD_WORKER_JANITOR_H
#define QD_WORKER_JANITOR_H

#include "store/store.h"
#include "worker/crew.h"

/* Set the first three members, and zero the rest. It must last until the crew is destroyed. */
typedef struct qd_janitor {
    qd_store *store;
    qd_aide *aide;
    int64_t retention_ms;

    qd_status status; /* Of the last piece of work. */
} qd_janitor;

/* Has it work until nothing is left, unless it is at work already. */
void qd_janitor_call(qd_janitor *janitor);

#endif
