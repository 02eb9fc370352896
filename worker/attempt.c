#include "worker/attempt.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "worker/order.h"
#include "worker/protocol.h"

/* In the two phases that may take long, a thread of libuv's has all the members from `job` on. */
typedef enum phase {
    FETCHING,
    RUNNING,
    SETTLING,
    UNSETTLED, /* The store failed, and is to be tried again. */
    OVER,
} phase;

typedef enum outcome {
    LOST, /* Until the process says otherwise. */
    INTERRUPTED,
    FAILED,
    DELIVERED,
} outcome;

struct qd_attempt {
    const qd_workplace *place;
    size_t slot;
    qd_claim claim;
    phase phase;
    uv_work_t work;
    qd_process *process; /* Only while it is RUNNING. */
    double started_ms;
    double renewed_ms;
    bool is_void; /* The claim is another's, or may be. */
    bool is_interrupted;

    qd_job_record job;
    qd_order order;
    bool is_ready;
    bool is_settled;
    outcome outcome;
    qd_error cause; /* Of LOST and FAILED; of DELIVERED, unless its status is QD_OK, how the result falls short. */
    qd_staged_file result;
    json_t *report; /* A string. */
};

/* Ending */

static qd_status record_result(qd_attempt *attempt, qd_error *err)
{
    const qd_error *shortfall = attempt->cause.status == QD_OK ? NULL : &attempt->cause;
    const qd_job_outcome shown = {json_string_value(attempt->report), shortfall};
    QD_TRY(qd_store_deliver(attempt->place->store, &attempt->claim, &attempt->result, shown, err));
    const char *job = attempt->claim.job.text;
    const char *model = attempt->result.record.id.text;
    if (shortfall)
        qd_log_job(QD_LOG_WARNING, job, "failed with model %s: %s", model, shortfall->message);
    else
        qd_log_job(QD_LOG_INFO, job, "succeeded with model %s", model);
    return QD_OK;
}

static qd_status record_outcome(qd_attempt *attempt, qd_error *err)
{
    qd_store *store = attempt->place->store;
    const qd_job_queue *queue = store->records->queue;
    const qd_claim *claim = &attempt->claim;
    switch (attempt->outcome) {
    case DELIVERED:
        return record_result(attempt, err);
    case FAILED:
        QD_TRY(queue->fail(store->records, claim, &attempt->cause, err));
        qd_log_job(QD_LOG_WARNING, claim->job.text, "failed: %s", attempt->cause.message);
        break;
    case INTERRUPTED:
        QD_TRY(queue->release(store->records, claim, err));
        qd_log_job(QD_LOG_INFO, claim->job.text, "queued again, since its worker is stopping");
        break;
    case LOST:
        QD_TRY(queue->retry(store->records, claim, &attempt->cause, err));
        qd_log_job(QD_LOG_WARNING, claim->job.text, "attempt lost: %s", attempt->cause.message);
        break;
    }
    return QD_OK;
}

/* Trouble that may pass, or that another machine may not have, costs an attempt instead of the job. */
static void blame(qd_attempt *attempt, const qd_error *cause)
{
    attempt->outcome = cause->status == QD_UNAVAILABLE ? LOST : FAILED;
    attempt->cause = *cause;
}

static void count_time(const qd_attempt *attempt, bool is_recorded)
{
    qd_job_times *times = attempt->place->times;
    qd_histogram *kind = &times->unfinished;
    if (is_recorded && (attempt->outcome == DELIVERED || attempt->outcome == FAILED))
        kind = attempt->cause.status == QD_OK ? &times->succeeded : &times->failed;
    qd_histogram_add(kind, (qd_clock_ms() - attempt->started_ms) / 1000);
}

static void settle(uv_work_t *work)
{
    qd_attempt *attempt = work->data;
    const char *job = attempt->claim.job.text;
    qd_error err;
    if (attempt->outcome != DELIVERED)
        qd_order_clear(&attempt->order); /* On a full disk, this may be what makes room for the record. */
    qd_status status = record_outcome(attempt, &err);
    qd_order_clear(&attempt->order);

    attempt->is_settled = status == QD_OK || status == QD_CONFLICT;
    if (attempt->is_settled)
        count_time(attempt, status == QD_OK);
    if (status == QD_CONFLICT) {
        qd_log_job(QD_LOG_INFO, job, "stopped, since it was cancelled or its lease ran out");
    } else if (status != QD_OK) {
        qd_log_job(QD_LOG_ERROR, job, "cannot record how it ended: %s", err.message);
        qd_error_prefix(&err, "cannot store the result");
        if (attempt->outcome == DELIVERED)
            blame(attempt, &err);
    }
}

/* After a failure it is the pool's timer that tries again. At a stop, the job is left to its lease. */
static void after_settling(uv_work_t *work, int code)
{
    (void)code;
    qd_attempt *attempt = work->data;
    attempt->phase = attempt->is_settled || attempt->is_interrupted ? OVER : UNSETTLED;
    if (attempt->phase == OVER)
        attempt->place->on_over(attempt->place->context);
}

static void begin_settling(qd_attempt *attempt)
{
    attempt->phase = SETTLING;
    if (attempt->outcome == LOST && attempt->is_interrupted)
        attempt->outcome = INTERRUPTED;
    uv_queue_work(attempt->place->loop, &attempt->work, settle, after_settling);
}

/* Running */

static void give_up(qd_attempt *attempt)
{
    attempt->is_void = true;
    if (attempt->process)
        qd_process_kill(attempt->process);
}

static const char *text_of(const json_t *message, const char *key)
{
    return json_string_value(json_object_get(message, key));
}

static void take_result(qd_attempt *attempt, const json_t *message)
{
    attempt->outcome = DELIVERED;
    attempt->result.record = (qd_file_record){
        .kind = QD_MODEL_FILE,
        .id = qd_id_from(text_of(message, "id")),
        .bytes = json_integer_value(json_object_get(message, "bytes")),
    };
    attempt->report = json_incref(json_object_get(message, "report"));
    attempt->cause.status = QD_OK;
    if (text_of(message, "shortfall"))
        qd_error_set(&attempt->cause, QD_BUDGET_NOT_MET, "%s", text_of(message, "shortfall"));
}

/* Not with json_unpack, which allocates: for lack of memory it would miss a shortfall, and the job would succeed. */
static void on_message(void *context, json_t *message)
{
    qd_attempt *attempt = context;
    qd_records *records = attempt->place->store->records;
    const char *stage = text_of(message, "stage");
    const char *code = text_of(message, "code");
    const char *detail = text_of(message, "detail");
    if (stage) {
        double progress = json_number_value(json_object_get(message, "progress"));
        qd_error err;
        if (records->queue->advance(records, &attempt->claim, stage, progress, &err) == QD_CONFLICT)
            give_up(attempt);
    } else if (code && detail) {
        attempt->outcome = FAILED;
        qd_error_set(&attempt->cause, qd_status_from_code(code), "%s", detail);
    } else if (text_of(message, "id") && text_of(message, "report")) {
        take_result(attempt, message);
    }
}

static void on_end(void *context, const qd_error *how)
{
    qd_attempt *attempt = context;
    attempt->process = NULL;
    if (attempt->outcome == LOST && !attempt->is_void) {
        attempt->cause = *how;
        attempt->outcome = how->status == QD_TIME_LIMIT ? FAILED : LOST;
    }
    begin_settling(attempt);
}

static void keep_lease(qd_attempt *attempt)
{
    qd_records *records = attempt->place->store->records;
    int64_t lease_ms = attempt->place->lease_ms;
    double now_ms = qd_clock_ms();
    double age_ms = now_ms - attempt->renewed_ms;
    bool renews = age_ms * QD_RENEWALS_PER_LEASE >= (double)lease_ms;
    qd_error err;
    qd_status status = renews ? records->queue->renew(records, &attempt->claim, lease_ms, &err)
                              : records->queue->check(records, &attempt->claim, &err);
    if (renews && status == QD_OK)
        attempt->renewed_ms = now_ms;
    else if (renews && status != QD_CONFLICT)
        qd_log_job(QD_LOG_WARNING, attempt->claim.job.text, "cannot renew its lease: %s", err.message);
    /* Whoever cannot reach the store for a whole lease must take it that the job has gone to another. */
    if (status == QD_CONFLICT || (status != QD_OK && age_ms >= (double)lease_ms))
        give_up(attempt);
}

void qd_attempt_tend(qd_attempt *attempt)
{
    if (!attempt->is_void)
        keep_lease(attempt);
    if (attempt->phase == UNSETTLED)
        begin_settling(attempt);
}

void qd_attempt_interrupt(qd_attempt *attempt)
{
    attempt->is_interrupted = true;
    if (attempt->phase == FETCHING)
        uv_cancel((uv_req_t *)&attempt->work);
    else if (attempt->phase == RUNNING)
        qd_process_kill(attempt->process);
    else if (attempt->phase == UNSETTLED)
        begin_settling(attempt);
}

bool qd_attempt_is_over(const qd_attempt *attempt)
{
    return attempt->phase == OVER;
}

/* Starting */

static void fetch(uv_work_t *work)
{
    qd_attempt *attempt = work->data;
    qd_error err;
    if (qd_order_write(&attempt->order, attempt->place, attempt->slot, &attempt->job, &err) == QD_OK &&
        qd_local_path_join(&attempt->result.path, attempt->order.folder.text, QD_RESULT_FILE, &err) == QD_OK)
        attempt->is_ready = true;
    else
        blame(attempt, &err);
}

static void after_fetching(uv_work_t *work, int code)
{
    (void)code;
    qd_attempt *attempt = work->data;
    const qd_process_listener listener = {.on_message = on_message, .on_end = on_end, .context = attempt};
    if (!attempt->is_ready || attempt->is_void || attempt->is_interrupted ||
        qd_process_start(attempt->place->loop, attempt->order.folder.text, attempt->place->limits.seconds, listener,
                         &attempt->process, &attempt->cause) != QD_OK) {
        begin_settling(attempt);
        return;
    }
    attempt->phase = RUNNING;
    qd_log_job(QD_LOG_INFO, attempt->job.id.text, "attempt %d started in process %d", (int)attempt->job.attempts,
               qd_process_id(attempt->process));
}

qd_status qd_attempt_start(const qd_workplace *place, size_t slot, qd_attempt **attempt, qd_error *err)
{
    qd_attempt *started = QD_NEW(qd_attempt);
    if (!started)
        return qd_fail_memory(err);
    *started = (qd_attempt){
        .place = place,
        .slot = slot,
        .work.data = started,
        .started_ms = qd_clock_ms(),
        .renewed_ms = qd_clock_ms(),
        .cause = {QD_WORKER_CRASHED, "the worker could not renew its lease"},
    };

    qd_records *records = place->store->records;
    qd_status status = records->queue->claim(records, (qd_claimant){place->lease_ms, .has_gpu = true}, &started->claim,
                                             &started->job, err);
    if (status != QD_OK) {
        qd_free(started);
        return status;
    }
    if (started->job.claims == 1)
        qd_histogram_add(&place->times->queued, (double)(started->job.started_at - started->job.created_at) / 1000);
    uv_queue_work(place->loop, &started->work, fetch, after_fetching);
    *attempt = started;
    return QD_OK;
}

void qd_attempt_destroy(qd_attempt *attempt)
{
    if (!attempt)
        return;
    qd_job_record_deinit(&attempt->job);
    json_decref(attempt->report);
    qd_free(attempt);
}
