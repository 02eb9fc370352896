/* Keeps one claim: renews its lease, records the job's progress, and finds out when it is void. Each call to the store
 * is made by an aide, the clerk. Use it on the loop's thread only.
 *
 * While the store is out of reach, the claim counts as good. Nobody else may have been able to take the job either, and
 * if somebody has, the store refuses this claim's result. */
#ifndef QD_WORKER_LEASE_H
#define QD_WORKER_LEASE_H

#include "store/records.h"
#include "worker/crew.h"

enum {
    QD_RENEWALS_PER_LEASE = 4
};

typedef struct qd_progress {
    char stage[QD_STAGE_BYTES]; /* Empty for none. */
    double fraction;
} qd_progress;

/* Set the members up to `renewed_ms`, and zero the rest. It must last for as long as the clerk is busy. */
typedef struct qd_lease {
    qd_records *records;
    qd_aide *clerk;
    qd_callback *on_answer; /* Called after each of the clerk's calls; it may free the lease if the clerk is idle. */
    void *context;
    qd_claim claim;
    int64_t span_ms;
    double renewed_ms;

    bool is_void; /* The job has been cancelled, or is another's. The owner may read this. */
    bool is_closed;
    bool is_to_be_released;
    bool is_check_due;
    qd_progress unsent;

    /* The clerk has these while it is busy. */
    qd_progress sent;
    qd_status status;
} qd_lease;

/* Renews it or checks it. Call this at least QD_RENEWALS_PER_LEASE times in a span. */
void qd_lease_tend(qd_lease *lease);

/* Of reports that come faster than the store takes them, only the last is recorded. */
void qd_lease_report(qd_lease *lease, const char *stage, double fraction);

/* The clerk takes up nothing new. */
void qd_lease_close(qd_lease *lease);

/* Likewise, but first it tries once to queue the job again, for an orderly stop. */
void qd_lease_release(qd_lease *lease);

#endif
