/* Watching a job's events. */
#ifndef QD_CLI_REMOTE_FOLLOW_H
#define QD_CLI_REMOTE_FOLLOW_H

#include "cli/remote/link.h"

/* Draws the progress of the job at `job_path` until it ends. Gives it as it is then, for the caller to release. */
qd_status qd_follow_job(qd_link *link, const char *job_path, json_t **job, qd_error *err);

#endif
