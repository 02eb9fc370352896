#include "api/inference/desk.h"

#include "base/numbers.h"

/* What could never fit beside `taken_bytes` is refused by the account itself, before any other model is unloaded. */
static qd_status open_account(const qd_desk_terms *terms, size_t taken_bytes, qd_account **account, qd_error *err)
{
    const qd_inference_limits *limits = terms->limits;
    size_t left_bytes = limits->model_bytes - QD_MIN(taken_bytes, limits->model_bytes);
    const qd_account_terms own = {
        .most_bytes = QD_MIN(limits->run_bytes, left_bytes),
        .name = limits->run_bytes <= left_bytes ? "--inference-memory" : "what the model leaves of --model-memory",
        .refusal = QD_TOO_LARGE,
        .parent = terms->all_models,
    };
    return qd_account_create(own, account, err);
}

static qd_status furnish(qd_desk *desk, qd_error *err)
{
    const qd_desk_terms *terms = desk->terms;
    QD_TRY(open_account(terms, terms->program_bytes, &desk->account, err));
    qd_allowance allowance = qd_desk_allowance(desk);
    qd_allowance_begin(&allowance);
    return qd_allowance_end(&allowance, qd_session_create(terms->program, terms->threads, &desk->session, err), err);
}

qd_status qd_desk_create(const qd_desk_terms *terms, qd_desk **desk, qd_error *err)
{
    qd_desk *created = QD_NEW(qd_desk);
    if (!created)
        return qd_fail_memory(err);
    created->terms = terms;
    qd_status status = furnish(created, err);
    if (status == QD_OK)
        *desk = created;
    else
        qd_desk_destroy(created);
    return status;
}

void qd_desk_destroy(qd_desk *desk)
{
    if (!desk)
        return;
    qd_session_destroy(desk->session);
    qd_account_release(desk->account);
    qd_free(desk);
}

qd_allowance qd_desk_allowance(const qd_desk *desk)
{
    const qd_inference_limits *limits = desk->terms->limits;
    return (qd_allowance){.account = desk->account, .seconds = limits->seconds, .loop_trips = limits->loop_trips};
}

qd_status qd_desk_open_answer_account(const qd_desk *desk, qd_account **account, qd_error *err)
{
    return open_account(desk->terms, desk->terms->program_bytes + qd_account_bytes(desk->account), account, err);
}

bool qd_desk_is_cluttered(const qd_desk *desk)
{
    return qd_account_bytes(desk->account) > qd_account_terms_of(desk->account)->most_bytes / 2;
}
