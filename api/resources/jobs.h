/* What POST /quantize and the routes under /jobs share. */
#ifndef QD_API_RESOURCES_JOBS_H
#define QD_API_RESOURCES_JOBS_H

#include "api/http/request.h"

enum {
    QD_WAIT_SLICE_MS = 250 /* How soon a held request notices a stop or a hang-up. */
};

/* A job as clients see it; NULL if memory is short. */
json_t *qd_jobs_describe(const qd_job_record *job);

/* The request's `?wait=`, or 0. */
qd_status qd_jobs_wait_seconds(const qd_request *request, double *seconds, qd_error *err);

/* Gives the job once it has ended, or as it is when the time is up or the request should end. */
qd_status qd_jobs_await(const qd_request *request, const char *id, double seconds, qd_job_record *job, qd_error *err);

#endif
