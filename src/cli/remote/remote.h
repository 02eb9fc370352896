/* A job that a service runs, from the user's files to the user's files. */
#ifndef QD_CLI_REMOTE_REMOTE_H
#define QD_CLI_REMOTE_REMOTE_H

#include "quant/job.h"

#define QD_TOKEN_VARIABLE "QUANTD_TOKEN"

typedef struct qd_remote_options {
    const char *url;
    const char *token_path; /* NULL for the environment's token, if any. */
    const char *ca_path;    /* NULL for the system's authorities. */
    double retry_s;         /* For how long the service may be away or busy at a stretch. */
} qd_remote_options;

/* For the table of options: sets the `url` of a qd_remote_options. */
qd_status qd_remote_parse_url(const char *text, void *options, qd_error *err);

/* Stands in for qd_job_run, and draws its own progress. It takes only the paths and the config from `spec`.
 * SIGINT or SIGTERM cancels the job and makes this fail; the caller then ends with qd_interrupt_deliver. */
qd_status qd_remote_run(const qd_remote_options *options, const qd_job_spec *spec, json_t **report, qd_error *err);

#endif
