#include "base/allowance.h"

#include <time.h>

#include "base/units.h"

enum {
    QUESTION_INTERVAL_MS = 50 /* Asking whether work is abandoned takes a system call. */
};

static _Thread_local qd_allowance *current;
static _Thread_local double looked_ms; /* When this thread last found no reason to stop. */

/* It moves in ticks of a few milliseconds, and takes a fraction of the time to read. An operator that is shorter than
 * a tick is counted as a whole one or none, which comes out right over many. */
static double coarse_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

qd_allowance *qd_allowance_current(void)
{
    return current;
}

void qd_allowance_adopt(qd_allowance *allowance)
{
    current = allowance;
}

void qd_allowance_begin(qd_allowance *allowance)
{
    allowance->outer = current;
    allowance->next_question_ms = coarse_clock_ms() + QUESTION_INTERVAL_MS;
    current = allowance;
}

static qd_status fail_stopped(const qd_allowance *self, qd_error *err)
{
    if (self->stop_reason == QD_ABANDONED)
        return qd_fail(err, QD_TIME_LIMIT, "the client hung up before the answer was ready");
    return qd_fail(err, QD_TIME_LIMIT, "computing takes longer than --inference-time allows (%s)",
                   qd_format_duration(self->seconds).text);
}

static qd_status fail_refused(const qd_allowance *self, qd_error *err)
{
    const qd_account_terms *terms = qd_account_terms_of(self->refuser);
    const qd_error cause = *err;
    if (self->refuser != self->account)
        return qd_fail(err, terms->refusal, "%.500s; other requests are using up %s (%s): try again shortly",
                       cause.message, terms->name, qd_format_bytes(terms->most_bytes).text);
    return qd_fail(err, terms->refusal, "%.500s; %s is %s, and %s more was needed with %s in use", cause.message,
                   terms->name, qd_format_bytes(terms->most_bytes).text, qd_format_bytes(self->refused_bytes).text,
                   qd_format_bytes(self->held_bytes).text);
}

qd_status qd_allowance_explain(qd_status status, qd_error *err)
{
    if (!current)
        return status;
    if (current->stop_reason != QD_NOT_STOPPED)
        return status == QD_TIME_LIMIT ? status : fail_stopped(current, err);
    return status != QD_OK && current->refuser ? fail_refused(current, err) : status;
}

qd_status qd_allowance_end(qd_allowance *allowance, qd_status status, qd_error *err)
{
    status = qd_allowance_explain(status, err);
    current = allowance->outer;
    return status;
}

/* Memory */

bool qd_allowance_charge(size_t bytes, qd_charge *charge)
{
    qd_allowance *self = current;
    *charge = (qd_charge){self ? self->account : NULL, bytes};
    if (!self)
        return true;
    current = NULL; /* Whatever is allocated while making room must not ask for room again. */
    const qd_account *refuser = qd_charge_make(*charge);
    current = self;
    if (!refuser)
        return true;
    self->refuser = refuser;
    self->refused_bytes = bytes;
    self->held_bytes = qd_account_bytes(self->account);
    *charge = (qd_charge){0};
    return false;
}

size_t qd_allowance_room(void)
{
    return qd_account_room(current ? current->account : NULL);
}

/* Time */

/* Work that nothing could stop is spared the clock. */
static bool is_watched(void)
{
    return current && (current->seconds > 0 || current->is_abandoned);
}

static void look_for_reason_to_stop(qd_allowance *self, double now_ms)
{
    if (self->seconds > 0 && self->spent_ms + now_ms - self->opened_ms > 1000 * self->seconds) {
        self->stop_reason = QD_OUT_OF_TIME;
    } else if (self->is_abandoned && now_ms >= self->next_question_ms) {
        self->next_question_ms = now_ms + QUESTION_INTERVAL_MS;
        if (self->is_abandoned(self->context))
            self->stop_reason = QD_ABANDONED;
    }
}

bool qd_has_stopped(void)
{
    return is_watched() && current->open_operators > 0 && current->stop_reason != QD_NOT_STOPPED;
}

/* A helper reads the changing part only once in a tick, since that takes its cache line from the caller. */
static bool must_stop_at(double now_ms)
{
    if (now_ms == looked_ms || current->open_operators == 0)
        return false;
    look_for_reason_to_stop(current, now_ms);
    if (current->stop_reason != QD_NOT_STOPPED)
        return true;
    looked_ms = now_ms;
    return false;
}

bool qd_must_stop(void)
{
    return is_watched() && must_stop_at(coarse_clock_ms());
}

void qd_allowance_open_operator(void)
{
    if (is_watched() && current->open_operators++ == 0)
        current->opened_ms = coarse_clock_ms();
}

qd_status qd_allowance_close_operator(qd_status status, qd_error *err)
{
    if (!is_watched())
        return status;
    qd_allowance *self = current;
    double now_ms = coarse_clock_ms();
    look_for_reason_to_stop(self, now_ms);
    if (--self->open_operators == 0)
        self->spent_ms += now_ms - self->opened_ms;
    return self->stop_reason == QD_NOT_STOPPED || status == QD_TIME_LIMIT ? status : fail_stopped(self, err);
}

qd_status qd_allowance_check_trip(size_t trips_made, qd_error *err)
{
    if (current && current->loop_trips > 0 && trips_made >= current->loop_trips)
        return qd_fail(err, QD_TIME_LIMIT, "it needs more trips than --max-loop-trips allows (%zu)",
                       current->loop_trips);
    return qd_must_stop() ? fail_stopped(current, err) : QD_OK;
}
