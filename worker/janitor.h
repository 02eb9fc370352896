/* Does the store's housework (qd_store_tidy), away from the loop's thread. Use it on the loop's thread only. */
#ifndef QD_WORKER_JANITOR_H
#define QD_WORKER_JANITOR_H

#include <uv.h>

#include "store/store.h"

/* Set the first three members, and zero the rest. It must last until the loop has returned. */
typedef struct qd_janitor {
    uv_loop_t *loop;
    qd_store *store;
    int64_t retention_ms;

    uv_work_t work;
    bool is_busy;
    bool is_stopped;
    qd_status status; /* Of the last piece of work. */
} qd_janitor;

/* Has it work until nothing is left, unless it is at work already. */
void qd_janitor_call(qd_janitor *janitor);

/* It takes up nothing new. */
void qd_janitor_stop(qd_janitor *janitor);

#endif
