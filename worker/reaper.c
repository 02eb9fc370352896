#include "worker/reaper.h"

#include "base/clock.h"
#include "base/log.h"

qd_reaper qd_reaper_make(qd_store *store, qd_aide *aide, int64_t lease_ms, qd_callback *on_reaped, void *context)
{
    /* An embedded store has just been opened, and has no other workers to wait for. */
    return (qd_reaper){
        store->records, aide, on_reaped, context, (double)lease_ms, .trusts_first_answer = !store->is_shared};
}

/* A lease is renewed before half of it has passed, so a shorter silence has cost nobody theirs. */
static bool may_act(qd_reaper *reaper)
{
    qd_error err;
    if (reaper->records->ping(reaper->records, &err) != QD_OK)
        return false;
    double now_ms = qd_clock_ms();
    bool is_in_touch =
        reaper->answered_ms == 0 ? reaper->trusts_first_answer : now_ms - reaper->answered_ms <= reaper->lease_ms / 2;
    if (!is_in_touch)
        reaper->acts_from_ms = now_ms + reaper->lease_ms;
    reaper->answered_ms = now_ms;
    return now_ms >= reaper->acts_from_ms;
}

static void reap(void *context)
{
    qd_reaper *reaper = context;
    qd_id job;
    qd_error err;
    reaper->has_reaped = false;
    while (may_act(reaper) && reaper->records->queue->reap(reaper->records, &job, &err) == QD_OK) {
        qd_log_job(QD_LOG_WARNING, job.text, "attempt lost: its lease ran out");
        reaper->has_reaped = true;
    }
}

static void after_reaping(void *context)
{
    qd_reaper *reaper = context;
    if (reaper->has_reaped)
        reaper->on_reaped(reaper->context);
}

void qd_reaper_call(qd_reaper *reaper)
{
    if (!qd_aide_is_busy(reaper->aide))
        qd_aide_ask(reaper->aide, reap, after_reaping, reaper);
}
