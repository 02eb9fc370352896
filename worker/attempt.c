#include "worker/attempt.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "worker/order.h"
#include "worker/protocol.h"

enum {
    PATIENCE_LEASES = 10,    /* For how long a transfer that keeps failing is tried again. */
    PARTING_GRACE_MS = 5000, /* How long a stop waits for a result that is being stored. */
};

/* In FETCHING and SETTLING, the porter is either at work or waits to be sent again, after the store has failed. */
typedef enum phase {
    FETCHING,
    RUNNING,
    SETTLING,
    OVER,
} phase;

typedef enum outcome {
    LOST, /* Until the process says otherwise. */
    VOID,
    INTERRUPTED,
    CUT_OFF, /* From the blobs. */
    FAILED,
    DELIVERED,
} outcome;

struct qd_attempt {
    const qd_workplace *place;
    qd_slot slot;
    qd_lease lease;
    phase phase;
    qd_process *process; /* Only while it is RUNNING. */
    double started_ms;
    bool is_interrupted;
    double interrupted_ms;

    /* The porter has the rest while it is busy. */
    qd_job_record job;
    qd_order order;
    bool is_ready;
    bool is_exported; /* Or it has failed to be, for good. */
    bool must_retry;
    qd_status trouble;  /* With the last try, so that what lasts is logged once. */
    double troubled_ms; /* Since when transfers have failed though the records answered; else 0. */
    outcome outcome;
    qd_error cause; /* Of LOST and FAILED; of DELIVERED, unless its status is QD_OK, how the result falls short. */
    qd_staged_file result;
    json_t *report; /* A string. */
};

/* Trouble with the store. These run on the porter's thread. */

static void note_trouble(qd_attempt *attempt, const qd_error *cause)
{
    if (cause->status != attempt->trouble)
        qd_log_job(QD_LOG_WARNING, attempt->job.id.text, "%s", cause->message);
    attempt->trouble = cause->status;
}

/* While the records are out of reach, the job could not be given back either. */
static bool is_patient(qd_attempt *attempt)
{
    qd_records *records = attempt->place->store->records;
    qd_error err;
    if (records->ping(records, &err) != QD_OK) {
        attempt->troubled_ms = 0;
        return true;
    }
    if (attempt->troubled_ms == 0)
        attempt->troubled_ms = qd_clock_ms();
    return qd_clock_ms() - attempt->troubled_ms < PATIENCE_LEASES * (double)attempt->place->lease_ms;
}

/* After a failed transfer: true if it is to be tried again, and else the outcome is set. Only trouble that is not an
 * outage costs an attempt, so that a job whose own files can never be moved does not go round for ever. */
static bool bears_with(qd_attempt *attempt, const qd_error *cause)
{
    qd_store *store = attempt->place->store;
    qd_error err;
    if (!qd_store_may_recover(store, cause->status)) {
        attempt->outcome = FAILED;
    } else {
        note_trouble(attempt, cause);
        if (is_patient(attempt))
            return true;
        attempt->outcome = store->blobs->ping(store->blobs, &err) == QD_OK ? LOST : CUT_OFF;
    }
    attempt->cause = *cause;
    return false;
}

/* Ending */

/* It comes before the job ends, so that whoever hears of that finds the files. A failure is the job's shortfall, even
 * in place of a missed budget, which would promise files. */
static qd_status export_result(qd_attempt *attempt, qd_error *err)
{
    const qd_export export = {
        .terms = attempt->place->exports,
        .store = attempt->place->store,
        .claim = &attempt->lease.claim,
        .output_uri = json_string_value(json_object_get(attempt->job.config, "output_uri")),
        .result_path = attempt->result.path.text,
        .report = json_string_value(attempt->report),
    };
    if (!export.output_uri || attempt->is_exported)
        return QD_OK;
    qd_status status = qd_export_run(&export, err);
    if (status == QD_CONFLICT)
        return status;
    attempt->is_exported = true;
    if (status != QD_OK)
        qd_error_set(&attempt->cause, status, "cannot write to output_uri, so get the result from the job: %s",
                     err->message);
    return QD_OK;
}

static qd_status record_result(qd_attempt *attempt, qd_error *err)
{
    QD_TRY(export_result(attempt, err));
    const qd_error *shortfall = attempt->cause.status == QD_OK ? NULL : &attempt->cause;
    const qd_job_outcome shown = {json_string_value(attempt->report), shortfall};
    QD_TRY(qd_store_deliver(attempt->place->store, &attempt->lease.claim, &attempt->result, shown, err));
    const char *job = attempt->lease.claim.job.text;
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
    const qd_claim *claim = &attempt->lease.claim;
    switch (attempt->outcome) {
    case DELIVERED:
        return record_result(attempt, err);
    case FAILED:
        QD_TRY(queue->fail(store->records, claim, &attempt->cause, err));
        qd_log_job(QD_LOG_WARNING, claim->job.text, "failed: %s", attempt->cause.message);
        break;
    case VOID:
        return QD_CONFLICT;
    case INTERRUPTED:
        QD_TRY(queue->release(store->records, claim, err));
        qd_log_job(QD_LOG_INFO, claim->job.text, "queued again, since its worker is stopping");
        break;
    case CUT_OFF:
        QD_TRY(queue->release(store->records, claim, err));
        qd_log_job(QD_LOG_WARNING, claim->job.text, "queued again, since the blobs are out of reach");
        break;
    case LOST:
        QD_TRY(queue->retry(store->records, claim, &attempt->cause, err));
        qd_log_job(QD_LOG_WARNING, claim->job.text, "attempt lost: %s", attempt->cause.message);
        break;
    }
    return QD_OK;
}

static void count_time(const qd_attempt *attempt, bool is_recorded)
{
    qd_job_times *times = attempt->place->times;
    qd_histogram *kind = &times->unfinished;
    if (is_recorded && (attempt->outcome == DELIVERED || attempt->outcome == FAILED))
        kind = attempt->cause.status == QD_OK ? &times->succeeded : &times->failed;
    qd_histogram_add(kind, (qd_clock_ms() - attempt->started_ms) / 1000);
}

static void settle(void *context)
{
    qd_attempt *attempt = context;
    bool is_delivery = attempt->outcome == DELIVERED;
    if (!is_delivery)
        qd_order_clear(&attempt->order); /* On a full disk, this may be what makes room for the record. */
    qd_error err;
    qd_status status = record_outcome(attempt, &err);
    attempt->must_retry = status != QD_OK && status != QD_CONFLICT;
    if (!attempt->must_retry) {
        qd_order_clear(&attempt->order);
        count_time(attempt, status == QD_OK);
        if (status == QD_CONFLICT)
            qd_log_job(QD_LOG_INFO, attempt->job.id.text, "stopped, since it was cancelled or its lease ran out");
    } else if (is_delivery) {
        qd_error_prefix(&err, "cannot store the result");
        bears_with(attempt, &err);
    } else {
        qd_error_prefix(&err, "cannot record how it ended");
        note_trouble(attempt, &err);
    }
}

/* At a stop, the clerk gives the job back, and nobody waits for the porter. */
static void walk_away(qd_attempt *attempt)
{
    attempt->phase = OVER;
    qd_lease_release(&attempt->lease);
}

static void tell_if_over(const qd_attempt *attempt)
{
    if (qd_attempt_is_over(attempt))
        attempt->place->on_over(attempt->place->context);
}

static void after_settling(void *context)
{
    qd_attempt *attempt = context;
    if (attempt->phase == OVER)
        return;
    if (!attempt->must_retry) {
        attempt->phase = OVER;
        qd_lease_close(&attempt->lease);
        tell_if_over(attempt);
    } else if (attempt->is_interrupted) {
        walk_away(attempt);
    }
}

static void begin_settling(qd_attempt *attempt)
{
    attempt->phase = SETTLING;
    if (attempt->lease.is_void)
        attempt->outcome = VOID;
    else if (attempt->outcome == LOST && attempt->is_interrupted)
        attempt->outcome = INTERRUPTED;
    qd_aide_ask(attempt->slot.porter, settle, after_settling, attempt);
}

/* Running */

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
    const char *stage = text_of(message, "stage");
    const char *code = text_of(message, "code");
    const char *detail = text_of(message, "detail");
    if (stage) {
        qd_lease_report(&attempt->lease, stage, json_number_value(json_object_get(message, "progress")));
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
    if (attempt->outcome == LOST) {
        attempt->cause = *how;
        attempt->outcome = how->status == QD_TIME_LIMIT ? FAILED : LOST;
    }
    begin_settling(attempt);
}

static void on_lease_answer(void *context)
{
    qd_attempt *attempt = context;
    if (attempt->lease.is_void && attempt->process)
        qd_process_kill(attempt->process);
    tell_if_over(attempt);
}

static void run(qd_attempt *attempt)
{
    const qd_workplace *place = attempt->place;
    const qd_process_listener listener = {.on_message = on_message, .on_end = on_end, .context = attempt};
    if (qd_process_start(place->loop, attempt->order.folder.text, place->limits.seconds, listener, &attempt->process,
                         &attempt->cause) != QD_OK) {
        begin_settling(attempt);
        return;
    }
    attempt->phase = RUNNING;
    qd_log_job(QD_LOG_INFO, attempt->job.id.text, "attempt %d started in process %d", (int)attempt->job.attempts,
               qd_process_id(attempt->process));
}

/* Fetching */

static qd_status lay_out_order(qd_attempt *attempt, qd_error *err)
{
    QD_TRY(qd_order_write(&attempt->order, attempt->place, attempt->slot.number, &attempt->job, err));
    return qd_local_path_join(&attempt->result.path, attempt->order.folder.text, QD_RESULT_FILE, err);
}

static void fetch(void *context)
{
    qd_attempt *attempt = context;
    qd_error err;
    attempt->is_ready = lay_out_order(attempt, &err) == QD_OK;
    if (attempt->is_ready) {
        attempt->trouble = QD_OK;
        attempt->troubled_ms = 0;
        return;
    }
    qd_order_clear(&attempt->order);
    qd_error_prefix(&err, "cannot fetch the inputs");
    attempt->must_retry = bears_with(attempt, &err);
}

static void after_fetching(void *context)
{
    qd_attempt *attempt = context;
    if (attempt->phase == OVER)
        return;
    if (attempt->is_ready && !attempt->lease.is_void)
        run(attempt);
    else if (!attempt->must_retry || attempt->lease.is_void)
        begin_settling(attempt);
}

static void begin_fetching(qd_attempt *attempt)
{
    attempt->phase = FETCHING;
    qd_aide_ask(attempt->slot.porter, fetch, after_fetching, attempt);
}

/* The attempt */

qd_status qd_attempt_claim(const qd_workplace *place, qd_attempt **attempt, qd_error *err)
{
    qd_attempt *claimed = QD_NEW(qd_attempt);
    if (!claimed)
        return qd_fail_memory(err);
    qd_records *records = place->store->records;
    double now_ms = qd_clock_ms();
    *claimed = (qd_attempt){
        .place = place,
        .lease = {records, .on_answer = on_lease_answer, .context = claimed, .span_ms = place->lease_ms,
                  .renewed_ms = now_ms},
        .started_ms = now_ms,
    };
    const qd_claimant claimant = {place->lease_ms, .has_gpu = place->takes_gpu_jobs};
    qd_status status = records->queue->claim(records, claimant, &claimed->lease.claim, &claimed->job, err);
    if (status != QD_OK) {
        qd_free(claimed);
        return status;
    }
    if (claimed->job.claims == 1)
        qd_histogram_add(&place->times->queued, (double)(claimed->job.started_at - claimed->job.created_at) / 1000);
    *attempt = claimed;
    return QD_OK;
}

void qd_attempt_begin(qd_attempt *attempt, qd_slot slot)
{
    attempt->slot = slot;
    attempt->lease.clerk = slot.clerk;
    begin_fetching(attempt);
}

void qd_attempt_tend(qd_attempt *attempt)
{
    qd_lease_tend(&attempt->lease);
    bool is_waiting = !qd_aide_is_busy(attempt->slot.porter);
    bool is_late = attempt->is_interrupted && qd_clock_ms() - attempt->interrupted_ms >= PARTING_GRACE_MS;
    if (attempt->phase == FETCHING && is_waiting)
        begin_fetching(attempt);
    else if (attempt->phase == SETTLING && is_waiting)
        begin_settling(attempt);
    else if (attempt->phase == SETTLING && is_late)
        walk_away(attempt);
}

void qd_attempt_interrupt(qd_attempt *attempt)
{
    attempt->is_interrupted = true;
    attempt->interrupted_ms = qd_clock_ms();
    if (attempt->phase == FETCHING)
        walk_away(attempt);
    else if (attempt->phase == RUNNING)
        qd_process_kill(attempt->process);
    else
        qd_attempt_tend(attempt);
}

bool qd_attempt_is_over(const qd_attempt *attempt)
{
    return attempt->phase == OVER && !qd_aide_is_busy(attempt->slot.clerk);
}

bool qd_attempt_met_outage(const qd_attempt *attempt)
{
    return attempt->outcome == CUT_OFF;
}

void qd_attempt_destroy(qd_attempt *attempt)
{
    if (!attempt)
        return;
    qd_order_clear(&attempt->order);
    qd_job_record_deinit(&attempt->job);
    json_decref(attempt->report);
    qd_free(attempt);
}
