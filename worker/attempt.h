/* One attempt at one job: from its claim, through its process, to the record of how it went.
 * Use it on the loop's thread only. Files are moved and hashed on other threads, so that the lease is always kept. */
#ifndef QD_WORKER_ATTEMPT_H
#define QD_WORKER_ATTEMPT_H

#include "store/store.h"
#include "worker/limits.h"
#include "worker/process.h"
#include "worker/times.h"

enum {
    QD_RENEWALS_PER_LEASE = 4
};

/* What the attempts of a pool share. */
typedef struct qd_workplace {
    uv_loop_t *loop;
    qd_store *store;
    size_t job_threads;
    const char *device;
    qd_job_limits limits;
    int64_t lease_ms;
    qd_job_times *times;
    void (*on_over)(void *context); /* Called when an attempt is over; it may destroy that. */
    void *context;
} qd_workplace;

typedef struct qd_attempt qd_attempt;

/* Claims the next job and sets about it. QD_NOT_FOUND if no job is queued. `place` must outlive the attempt.
 * No two running attempts have the same `slot`, by which they share out the GPUs. */
qd_status qd_attempt_start(const qd_workplace *place, size_t slot, qd_attempt **attempt, qd_error *err);

/* Renews the lease, kills the process if the claim is void, and tries again what the store has failed at.
 * Call it at least QD_RENEWALS_PER_LEASE times in a lease. */
void qd_attempt_tend(qd_attempt *attempt);

/* Brings it to an end for an orderly stop, which does not count against the job. */
void qd_attempt_interrupt(qd_attempt *attempt);

bool qd_attempt_is_over(const qd_attempt *attempt);

/* Only once it is over. */
void qd_attempt_destroy(qd_attempt *attempt);

#endif
