/* The pool that runs queued jobs, each in a process of its own, from a libuv loop. It also queues again the jobs of
 * pools that were lost, and tidies the store. Any number of pools may share one store.
 * No call to the store is made on the loop's thread. The processes die with the loop's thread, so that should be
 * the main one. */
#ifndef QD_WORKER_POOL_H
#define QD_WORKER_POOL_H

#include <uv.h>

#include "store/store.h"
#include "worker/export.h"
#include "worker/limits.h"
#include "worker/times.h"

typedef struct qd_pool qd_pool;

typedef struct qd_pool_options {
    size_t workers;     /* Jobs at a time; with 0 they stay queued. */
    size_t job_threads; /* For each. */
    const char *device; /* As in --device. May be NULL, and must outlive the pool. */
    bool has_gpu;       /* If not, it leaves the jobs that need one to the other pools of a shared store. */
    double lease_s;     /* For how long a job stays this pool's with no word from it. */
    double retention_s; /* For how long ended jobs are kept; may be INFINITY. */
    qd_job_limits limits;
    qd_export_terms exports;
} qd_pool_options;

/* The pool starts work once the loop runs, and keeps the loop running until it has been stopped. */
qd_status qd_pool_create(uv_loop_t *loop, qd_store *store, qd_pool_options options, qd_pool **pool, qd_error *err);

const qd_job_times *qd_pool_times(const qd_pool *pool);

/* Says that a job has been queued or cancelled. Safe from any thread, even after the stop; never blocks for long. */
void qd_pool_wake(qd_pool *pool);

/* Kills the job processes and queues their jobs again, as the loop runs on. Call it once, on the loop's thread. */
void qd_pool_stop(qd_pool *pool);

/* Only once it has been stopped and the loop has returned. Waits for calls to the store that are still under way.
 * Accepts NULL. */
void qd_pool_destroy(qd_pool *pool);

#endif
