/* Fetching a job's result. */
#ifndef QD_CLI_REMOTE_DOWNLOAD_H
#define QD_CLI_REMOTE_DOWNLOAD_H

#include "cli/remote/link.h"

/* Writes the model as a local job would, with any external data beside it. Nothing is replaced unless all of it has
 * come, and has the SHA-256 that `id` says. */
qd_status qd_download_model(qd_link *link, const char *id, const char *output_path, qd_error *err);

#endif
