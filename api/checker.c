#include "api/checker.h"

qd_status qd_checker_init(qd_checker *checker, const qd_inference_limits *limits, qd_error *err)
{
    *checker = (qd_checker){.seconds = limits->seconds};
    const qd_account_terms terms = {limits->check_bytes, "--check-memory", .refusal = QD_QUEUE_FULL};
    return qd_account_create(terms, &checker->all_checks, err);
}

void qd_checker_deinit(qd_checker *checker)
{
    qd_account_release(checker->all_checks);
}

/* An account of its own tells a check that could never fit from one that is crowded out. */
qd_status qd_check_begin(const qd_checker *checker, qd_allowance *allowance, qd_error *err)
{
    qd_account_terms alone = *qd_account_terms_of(checker->all_checks);
    alone.refusal = QD_TOO_LARGE;
    alone.parent = checker->all_checks;
    *allowance = (qd_allowance){.seconds = checker->seconds};
    QD_TRY(qd_account_create(alone, &allowance->account, err));
    qd_allowance_begin(allowance);
    return QD_OK;
}

qd_status qd_check_end(qd_allowance *allowance, qd_status status, qd_error *err)
{
    status = qd_allowance_end(allowance, status, err);
    qd_account_release(allowance->account);
    return status;
}
