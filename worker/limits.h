/* What one attempt at a job may use. */
#ifndef QD_WORKER_LIMITS_H
#define QD_WORKER_LIMITS_H

#include <stddef.h>

/* Each is 0 for none. */
typedef struct qd_job_limits {
    size_t memory_bytes; /* The job's own allocator holds it to this. */
    double seconds;      /* The pool then kills its process. */
    size_t loop_trips;
} qd_job_limits;

#endif
