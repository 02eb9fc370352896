#include "worker/janitor.h"

#include "base/log.h"

static void tidy(void *context)
{
    qd_janitor *janitor = context;
    qd_error err;
    qd_status status = qd_store_tidy(janitor->store, janitor->retention_ms, &err);
    if (status != QD_OK && status != QD_NOT_FOUND && status != janitor->status)
        qd_log(QD_LOG_WARNING, "cannot tidy the store: %s", err.message);
    janitor->status = status;
}

/* Each piece takes a new turn, so that a backlog does not hold up a stop. */
static void after_tidying(void *context)
{
    qd_janitor *janitor = context;
    if (janitor->status == QD_OK)
        qd_janitor_call(janitor);
}

void qd_janitor_call(qd_janitor *janitor)
{
    if (!qd_aide_is_busy(janitor->aide))
        qd_aide_ask(janitor->aide, tidy, after_tidying, janitor);
}
