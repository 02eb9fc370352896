/* Queues again the jobs whose leases have run out. Use it on the loop's thread only.
 *
 * While the database is away, every lease runs out through no fault of its worker. So the reaper acts only once it has
 * itself been in touch for a whole lease, in which each living worker has renewed its own. */
#ifndef QD_WORKER_REAPER_H
#define QD_WORKER_REAPER_H

#include "store/store.h"
#include "worker/crew.h"

/* It must last until the crew is destroyed. */
typedef struct qd_reaper {
    qd_records *records;
    qd_aide *aide;
    qd_callback *on_reaped;
    void *context;
    double lease_ms;
    bool trusts_first_answer;

    double answered_ms; /* When the store last did; 0 until then. */
    double acts_from_ms;
    bool has_reaped;
} qd_reaper;

qd_reaper qd_reaper_make(qd_store *store, qd_aide *aide, int64_t lease_ms, qd_callback *on_reaped, void *context);

/* Call it at least four times in a lease. */
void qd_reaper_call(qd_reaper *reaper);

#endif
