/* The body of a job's process. */
#ifndef QD_WORKER_BODY_H
#define QD_WORKER_BODY_H

#include "base/error.h"

/* Carries out the order in `folder`, as worker/protocol.h describes. It changes the whole process: its priority, its
 * signals, and that it dies with its parent. A job that fails is QD_OK here, once the pool has been told. */
qd_status qd_worker_run_order(const char *folder, qd_error *err);

#endif
