/* What POST /quantize and the routes under /jobs share. */
#ifndef QD_API_RESOURCES_JOBS_H
#define QD_API_RESOURCES_JOBS_H

#include "api/http/request.h"

enum {
    QD_WAIT_SLICE_MS = 250 /* How soon a held request notices a stop or a hang-up. */
};

/* The request's `?wait=`, or 0. */
qd_status qd_jobs_wait_seconds(const qd_request *request, double *seconds, qd_error *err);

/* Replaces the record once the job has ended, the time is up or the request should end. If this fails, the record has
 * been deinited. */
qd_status qd_jobs_await(const qd_request *request, double seconds, qd_job_record *job, qd_error *err);

/* A held request outlasts an outage of the records. If the status is of one, this pauses for a slice, and is true. */
bool qd_jobs_sit_out(qd_status status);

#endif
