/* How long the jobs of one pool take, in seconds, for the metrics. Safe from any thread. */
#ifndef QD_WORKER_TIMES_H
#define QD_WORKER_TIMES_H

#include "base/histogram.h"

typedef struct qd_job_times {
    qd_histogram queued; /* From a job's submission to its first attempt. */

    /* From an attempt's start to its end. */
    qd_histogram succeeded;
    qd_histogram failed;
    qd_histogram unfinished; /* It was cancelled, lost or stopped. */
} qd_job_times;

static inline qd_job_times qd_job_times_empty(void)
{
    static const qd_bounds bounds = {{0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 14400}};
    return (qd_job_times){{.bounds = &bounds}, {.bounds = &bounds}, {.bounds = &bounds}, {.bounds = &bounds}};
}

#endif
