#include "worker/lease.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"

/* On the clerk's thread */

static void renew(void *context)
{
    qd_lease *lease = context;
    double now_ms = qd_clock_ms();
    qd_error err;
    qd_status status = lease->records->queue->renew(lease->records, &lease->claim, lease->span_ms, &err);
    if (status == QD_OK)
        lease->renewed_ms = now_ms;
    else if (status != QD_CONFLICT && status != lease->status)
        qd_log_job(QD_LOG_WARNING, lease->claim.job.text, "cannot renew its lease: %s", err.message);
    lease->status = status;
}

static void heed_conflict(qd_lease *lease, qd_status status)
{
    if (status == QD_CONFLICT)
        lease->status = status;
}

static void check(void *context)
{
    qd_lease *lease = context;
    qd_error err;
    heed_conflict(lease, lease->records->queue->check(lease->records, &lease->claim, &err));
}

static void advance(void *context)
{
    qd_lease *lease = context;
    qd_progress *sent = &lease->sent;
    qd_error err;
    qd_status status = lease->records->queue->advance(lease->records, &lease->claim, sent->stage, sent->fraction, &err);
    if (status == QD_OK)
        *sent = (qd_progress){0};
    heed_conflict(lease, status);
}

static void release(void *context)
{
    qd_lease *lease = context;
    qd_error err;
    qd_status status = lease->records->queue->release(lease->records, &lease->claim, &err);
    if (status == QD_OK)
        qd_log_job(QD_LOG_INFO, lease->claim.job.text, "queued again, since its worker is stopping");
    else if (status != QD_CONFLICT)
        qd_log_job(QD_LOG_WARNING, lease->claim.job.text, "left to its lease: %s", err.message);
}

/* On the loop's thread */

static bool is_renewal_due(const qd_lease *lease)
{
    return (qd_clock_ms() - lease->renewed_ms) * QD_RENEWALS_PER_LEASE >= (double)lease->span_ms;
}

/* NULL if there is nothing to do. A call that has failed is repeated only after the lease has been tended again. */
static qd_callback *take_next_call(qd_lease *lease)
{
    if (lease->is_to_be_released) {
        lease->is_to_be_released = false;
        return release;
    }
    if (lease->is_closed || lease->is_void)
        return NULL;
    bool is_check_due = lease->is_check_due;
    lease->is_check_due = false;
    if (is_check_due && is_renewal_due(lease))
        return renew;
    if (lease->unsent.stage[0]) {
        lease->sent = lease->unsent;
        lease->unsent = (qd_progress){0};
        return advance;
    }
    if (!is_check_due)
        return NULL;
    return lease->sent.stage[0] ? advance : check;
}

static void after_call(void *context);

static void call_next(qd_lease *lease)
{
    qd_callback *call = qd_aide_is_busy(lease->clerk) ? NULL : take_next_call(lease);
    if (call)
        qd_aide_ask(lease->clerk, call, after_call, lease);
}

static void after_call(void *context)
{
    qd_lease *lease = context;
    lease->is_void = lease->status == QD_CONFLICT;
    call_next(lease);
    lease->on_answer(lease->context);
}

void qd_lease_tend(qd_lease *lease)
{
    lease->is_check_due = true;
    call_next(lease);
}

void qd_lease_report(qd_lease *lease, const char *stage, double fraction)
{
    snprintf(lease->unsent.stage, sizeof lease->unsent.stage, "%s", stage);
    lease->unsent.fraction = fraction;
    call_next(lease);
}

void qd_lease_close(qd_lease *lease)
{
    lease->is_closed = true;
}

void qd_lease_release(qd_lease *lease)
{
    lease->is_closed = true;
    lease->is_to_be_released = true;
    call_next(lease);
}
