#include "worker/janitor.h"

#include "base/log.h"

static void tidy(uv_work_t *work)
{
    qd_janitor *janitor = work->data;
    qd_error err;
    qd_status status = qd_store_tidy(janitor->store, janitor->retention_ms, &err);
    if (status != QD_OK && status != QD_NOT_FOUND && status != janitor->status)
        qd_log(QD_LOG_WARNING, "cannot tidy the store: %s", err.message);
    janitor->status = status;
}

/* Each piece takes a new turn, so that a backlog holds up neither the jobs nor a stop. */
static void after_tidying(uv_work_t *work, int code)
{
    (void)code;
    qd_janitor *janitor = work->data;
    janitor->is_busy = false;
    if (janitor->status == QD_OK)
        qd_janitor_call(janitor);
}

void qd_janitor_call(qd_janitor *janitor)
{
    if (janitor->is_busy || janitor->is_stopped)
        return;
    janitor->is_busy = true;
    janitor->work.data = janitor;
    uv_queue_work(janitor->loop, &janitor->work, tidy, after_tidying);
}

void qd_janitor_stop(qd_janitor *janitor)
{
    janitor->is_stopped = true;
}
