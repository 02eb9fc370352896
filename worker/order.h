/* What a job's process is given: a folder with the order in it (see protocol.h), and the job's inputs. */
#ifndef QD_WORKER_ORDER_H
#define QD_WORKER_ORDER_H

#include "worker/attempt.h"

/* Zeroed, it holds nothing. */
typedef struct qd_order {
    qd_local_path folder;
    qd_fetched inputs[QD_INPUT_COUNT]; /* Open, so that they stay where the order says. */
} qd_order;

/* Both may take long, and so do not belong on the loop's thread. The order must be cleared even if this fails. */
qd_status qd_order_write(qd_order *order, const qd_workplace *place, size_t slot, const qd_job_record *job,
                         qd_error *err);
void qd_order_clear(qd_order *order);

#endif
