/* One attempt at one job: from its claim, through its process, to the record of how it went.
 * Use it on the loop's thread only, unless a function says otherwise. It never calls the store there. */
#ifndef QD_WORKER_ATTEMPT_H
#define QD_WORKER_ATTEMPT_H

#include "store/store.h"
#include "worker/export.h"
#include "worker/lease.h"
#include "worker/limits.h"
#include "worker/process.h"
#include "worker/times.h"

/* What the attempts of a pool share. */
typedef struct qd_workplace {
    uv_loop_t *loop;
    qd_store *store;
    size_t job_threads;
    const char *device;
    qd_job_limits limits;
    int64_t lease_ms;
    bool takes_gpu_jobs;
    qd_export_terms exports;
    qd_job_times *times;
    qd_callback *on_over; /* Called when an attempt is over; it may destroy that. */
    void *context;
} qd_workplace;

/* The room for one attempt at a time. It has two aides, so that no transfer holds up its lease. */
typedef struct qd_slot {
    size_t number; /* By which the attempts share out the GPUs. */
    qd_aide *porter;
    qd_aide *clerk;
} qd_slot;

typedef struct qd_attempt qd_attempt;

/* Claims the next job, on a thread that may block. QD_NOT_FOUND if there is none. `place` must outlive the attempt. */
qd_status qd_attempt_claim(const qd_workplace *place, qd_attempt **attempt, qd_error *err);

/* Sets about the job. The rest of the functions may be called from then on. */
void qd_attempt_begin(qd_attempt *attempt, qd_slot slot);

/* Keeps the lease, and tries again what the store has failed at. Call it QD_RENEWALS_PER_LEASE times in a lease. */
void qd_attempt_tend(qd_attempt *attempt);

/* Brings it to an end for an orderly stop, which does not count against the job. It must still be tended, and it may
 * be over while its porter is busy. */
void qd_attempt_interrupt(qd_attempt *attempt);

bool qd_attempt_is_over(const qd_attempt *attempt);

/* Whether it gave its job back because the blobs were out of reach. Only once it is over, and was not interrupted. */
bool qd_attempt_met_outage(const qd_attempt *attempt);

/* Only once it is over, and its aides are idle or gone. Accepts NULL. */
void qd_attempt_destroy(qd_attempt *attempt);

#endif
