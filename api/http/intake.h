/* The operator's bounds on request bodies: the size of each, and the memory that they hold together. */
#ifndef QD_API_HTTP_INTAKE_H
#define QD_API_HTTP_INTAKE_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct qd_intake_limits {
    size_t upload_bytes;
    size_t memory_bytes;
} qd_intake_limits;

/* Set its limits and zero the rest. Safe from any thread. */
typedef struct qd_intake {
    qd_intake_limits limits;
    atomic_size_t held_bytes;
} qd_intake;

/* Judges the length that a body declares, or that has come of it. */
qd_status qd_intake_check_length(const qd_intake *intake, uint64_t bytes, qd_error *err);

/* Whether a body of this length would find room in memory now. Nothing is set aside: else a client could take it all
 * by only declaring a length. */
qd_status qd_intake_check_room(const qd_intake *intake, size_t bytes, qd_error *err);

/* Counts a body that has grown to `bytes` in memory. `*share` is what it is counted with: 0 at first. */
qd_status qd_intake_hold(qd_intake *intake, size_t *share, size_t bytes, qd_error *err);

/* Leaves the share at 0. */
void qd_intake_release(qd_intake *intake, size_t *share);

#endif
