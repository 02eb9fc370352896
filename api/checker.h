/* Holds the checking of uploads and submissions to the limits: that reads what a client has sent, and computes what
 * follows from its constants. Safe from any thread. */
#ifndef QD_API_CHECKER_H
#define QD_API_CHECKER_H

#include "api/inference/limits.h"
#include "base/allowance.h"

typedef struct qd_checker {
    qd_account *all_checks;
    double seconds;
} qd_checker;

qd_status qd_checker_init(qd_checker *checker, const qd_inference_limits *limits, qd_error *err);
void qd_checker_deinit(qd_checker *checker);

/* These go round a check, as qd_allowance_begin and qd_allowance_end do. If the first fails, nothing is to be ended. */
qd_status qd_check_begin(const qd_checker *checker, qd_allowance *allowance, qd_error *err);
qd_status qd_check_end(qd_allowance *allowance, qd_status status, qd_error *err);

#endif
