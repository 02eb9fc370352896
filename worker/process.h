/* One job process, seen from the pool: its start, its messages and its end. Use it on the loop's thread only. */
#ifndef QD_WORKER_PROCESS_H
#define QD_WORKER_PROCESS_H

#include <jansson.h>
#include <uv.h>

#include "base/error.h"

typedef struct qd_process qd_process;

typedef struct qd_process_listener {
    void (*on_message)(void *context, json_t *message); /* Borrows the message. */

    /* Called once, after the last message; the process is gone by then. `how` says how it ended, as the error to
     * report if it had not finished its work. */
    void (*on_end)(void *context, const qd_error *how);
    void *context;
} qd_process_listener;

/* Starts this executable on the order in `folder`. If that fails, the listener is never called.
 * After `most_seconds`, unless that is 0, the process is killed, and ends with QD_TIME_LIMIT. */
qd_status qd_process_start(uv_loop_t *loop, const char *folder, double most_seconds, qd_process_listener listener,
                           qd_process **process, qd_error *err);

int qd_process_id(const qd_process *process);

/* Kills it. The listener still hears of its end. */
void qd_process_kill(qd_process *process);

#endif
