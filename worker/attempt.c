#include "worker/attempt.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/json_text.h"
#include "base/log.h"
#include "base/memory.h"
#include "worker/protocol.h"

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
    qd_local_path folder;
    qd_process *process; /* NULL once it has ended. */

    outcome outcome;
    qd_error cause; /* Of LOST and FAILED; of DELIVERED, unless its status is QD_OK, how the result falls short. */
    qd_staged_file result;
    json_t *report; /* A string. */
};

/* Starting */

static qd_status describe_inputs(qd_blobs *blobs, const qd_job_record *job, json_t *order, qd_error *err)
{
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++) {
        const qd_id *id = &job->inputs[input];
        if (!qd_id_is_set(id))
            continue;
        qd_local_path path;
        QD_TRY(blobs->fetch(blobs, qd_job_input_kind(input), id, &path, err));
        json_t *file = json_pack("{s:s, s:s}", "id", id->text, "path", path.text);
        if (json_object_set_new(order, qd_job_input_name(input), file) != 0)
            return qd_fail(err, QD_IO_ERROR, "cannot hand %s to the job: is the path UTF-8?", path.text);
    }
    return QD_OK;
}

static qd_status save_order(const json_t *order, const char *folder, qd_error *err)
{
    qd_local_path path;
    QD_TRY(qd_local_path_join(&path, folder, QD_ORDER_FILE, err));
    char *text = qd_json_dump(order, JSON_COMPACT);
    qd_status status = text ? qd_file_write(path.text, text, strlen(text), QD_NO_SYNC, err) : qd_fail_memory(err);
    free(text);
    return status;
}

static qd_status prepare_folder(qd_attempt *attempt, const qd_job_record *job, qd_error *err)
{
    const qd_workplace *place = attempt->place;
    QD_TRY(qd_scratch_make_folder(&place->store->scratch, &attempt->folder, err));
    QD_TRY(qd_local_path_join(&attempt->result.path, attempt->folder.text, QD_RESULT_FILE, err));

    json_t *order = json_pack("{s:i, s:i, s:s?, s:i, s:O}", "parent", (int)getpid(), "threads", (int)place->job_threads,
                              "device", place->device, "slot", (int)attempt->slot, "config", job->config);
    qd_log_options log = qd_log_configuration();
    order = qd_json_with_member(
        order, "log", json_pack("{s:s, s:i, s:i}", "job", job->id.text, "format", log.format, "level", log.level));
    qd_status status = order ? describe_inputs(place->store->blobs, job, order, err) : qd_fail_memory(err);
    if (status == QD_OK)
        status = save_order(order, attempt->folder.text, err);
    json_decref(order);
    return status;
}

static void on_message(void *context, json_t *message)
{
    qd_attempt *attempt = context;
    qd_records *records = attempt->place->store->records;
    const char *word;
    const char *detail;
    double progress;
    json_int_t bytes;
    json_t *report;
    qd_error err;

    if (json_unpack(message, "{s:s, s:F}", "stage", &word, "progress", &progress) == 0) {
        if (records->queue->advance(records, &attempt->claim, word, progress, &err) == QD_CONFLICT)
            qd_process_kill(attempt->process);
    } else if (json_unpack(message, "{s:s, s:s}", "code", &word, "detail", &detail) == 0) {
        attempt->outcome = FAILED;
        qd_error_set(&attempt->cause, qd_status_from_code(word), "%s", detail);
    } else if (json_unpack(message, "{s:s, s:I, s:o}", "id", &word, "bytes", &bytes, "report", &report) == 0) {
        attempt->outcome = DELIVERED;
        attempt->result.record = (qd_file_record){.kind = QD_MODEL_FILE, .id = qd_id_from(word), .bytes = bytes};
        attempt->report = json_incref(report);
        if (json_unpack(message, "{s:s}", "shortfall", &detail) == 0)
            qd_error_set(&attempt->cause, QD_BUDGET_NOT_MET, "%s", detail);
    }
}

static void on_end(void *context, const qd_error *how)
{
    qd_attempt *attempt = context;
    attempt->process = NULL;
    if (attempt->outcome == LOST)
        attempt->cause = *how;
    attempt->place->on_process_end(attempt->place->context);
}

/* If this fails, the attempt is simply one that has ended. */
static void launch(qd_attempt *attempt, const qd_job_record *job)
{
    const qd_process_listener listener = {.on_message = on_message, .on_end = on_end, .context = attempt};
    qd_error *cause = &attempt->cause;
    if (prepare_folder(attempt, job, cause) != QD_OK)
        attempt->outcome = FAILED;
    else if (qd_process_start(attempt->place->loop, attempt->folder.text, listener, &attempt->process, cause) == QD_OK)
        qd_log(QD_LOG_INFO, "job %s: attempt %d started in process %d", job->id.text, (int)job->attempts,
               qd_process_id(attempt->process));
}

qd_status qd_attempt_start(const qd_workplace *place, size_t slot, qd_attempt **attempt, qd_error *err)
{
    qd_attempt *started = QD_NEW(qd_attempt);
    if (!started)
        return qd_fail_memory(err);
    started->place = place;
    started->slot = slot;

    qd_records *records = place->store->records;
    qd_job_record job;
    qd_status status = records->queue->claim(records, &started->claim, &job, err);
    if (status != QD_OK) {
        qd_attempt_destroy(started);
        return status;
    }
    launch(started, &job);
    qd_job_record_deinit(&job);
    *attempt = started;
    return QD_OK;
}

/* Running */

bool qd_attempt_is_running(const qd_attempt *attempt)
{
    return attempt->process != NULL;
}

void qd_attempt_check(qd_attempt *attempt)
{
    qd_records *records = attempt->place->store->records;
    qd_error err;
    if (attempt->process && records->queue->check(records, &attempt->claim, &err) == QD_CONFLICT)
        qd_process_kill(attempt->process);
}

void qd_attempt_interrupt(qd_attempt *attempt)
{
    if (!attempt->process)
        return;
    if (attempt->outcome == LOST)
        attempt->outcome = INTERRUPTED;
    qd_process_kill(attempt->process);
}

/* Ending */

static qd_status record_result(qd_attempt *attempt, qd_error *err)
{
    const qd_error *shortfall = attempt->cause.status == QD_OK ? NULL : &attempt->cause;
    const qd_job_outcome shown = {json_string_value(attempt->report), shortfall};
    QD_TRY(qd_store_deliver(attempt->place->store, &attempt->claim, &attempt->result, shown, err));
    const char *job = attempt->claim.job.text;
    const char *model = attempt->result.record.id.text;
    if (shortfall)
        qd_log(QD_LOG_WARNING, "job %s: failed with model %s: %s", job, model, shortfall->message);
    else
        qd_log(QD_LOG_INFO, "job %s: succeeded with model %s", job, model);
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
        qd_log(QD_LOG_WARNING, "job %s: failed: %s", claim->job.text, attempt->cause.message);
        break;
    case INTERRUPTED:
        QD_TRY(queue->release(store->records, claim, err));
        qd_log(QD_LOG_INFO, "job %s: queued again for the next start", claim->job.text);
        break;
    case LOST:
        QD_TRY(queue->retry(store->records, claim, &attempt->cause, err));
        qd_log(QD_LOG_WARNING, "job %s: attempt lost: %s", claim->job.text, attempt->cause.message);
        break;
    }
    return QD_OK;
}

qd_status qd_attempt_settle(qd_attempt *attempt, qd_error *err)
{
    qd_status status = record_outcome(attempt, err);
    /* On a full disk, this may be what makes room for the record. */
    qd_local_path_remove(&attempt->folder);
    if (status == QD_CONFLICT) {
        qd_log(QD_LOG_INFO, "job %s: stopped, since it was cancelled", attempt->claim.job.text);
        return QD_OK;
    }
    if (status != QD_OK && attempt->outcome == DELIVERED) {
        attempt->outcome = FAILED;
        attempt->cause = *err;
        qd_error_prefix(&attempt->cause, "cannot store the result");
    }
    return status;
}

void qd_attempt_destroy(qd_attempt *attempt)
{
    if (!attempt)
        return;
    json_decref(attempt->report);
    qd_free(attempt);
}
