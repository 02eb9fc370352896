/* Jobs, as workers see them. */
#include <stdio.h>

#include "base/clock.h"
#include "store/sql/driver.h"
#include "store/sql/tables.h"

#define SELECT_NEXT \
    "SELECT sequence FROM jobs WHERE state = 'queued' AND needs_gpu <= ?1 ORDER BY needs_gpu DESC, sequence LIMIT 1"
#define SELECT_HELD "SELECT sequence, attempts, name FROM jobs WHERE id = ?1 AND claims = ?2 AND state = 'running'"
#define SELECT_LOST "SELECT id, claims FROM jobs WHERE state = 'running' AND lease_ends_at <= now_ms() LIMIT 1"

typedef struct held_job {
    int64_t sequence;
    int64_t attempts;
    char name[QD_MAX_NAME_BYTES + 1]; /* To point at the result; may be empty. */
} held_job;

static void fail_void(qd_transaction *sql, const qd_claim *claim)
{
    qd_sql_fail(sql, QD_CONFLICT, "job %s has been cancelled, or given to another worker", claim->job.text);
}

/* The fence: every change that a worker makes starts here. */
static held_job hold(qd_transaction *sql, const qd_claim *claim)
{
    if (!qd_sql(sql, SELECT_HELD QD_FOR_UPDATE, QD_TEXT(claim->job.text), QD_INTEGER(claim->number))) {
        fail_void(sql, claim);
        return (held_job){0};
    }
    held_job job = {.sequence = qd_sql_integer(sql, 0), .attempts = qd_sql_integer(sql, 1)};
    snprintf(job.name, sizeof job.name, "%s", qd_sql_text(sql, 2));
    return job;
}

/* Likewise, for a change that those who wait for the job are to hear of. */
static held_job hold_to_move(qd_transaction *sql, const qd_claim *claim)
{
    sql->moved_job = claim->job;
    return hold(sql, claim);
}

/* On a full disk the job would only fail, so it stays queued. */
static qd_status claim_job(qd_records *records, qd_claimant claimant, qd_claim *claim, qd_job_record *job,
                           qd_error *err)
{
    QD_TRY(qd_sql_look(records, SELECT_NEXT, (const qd_sql_value[]){QD_BOOLEAN(claimant.has_gpu), {0}}, err));
    qd_transaction sql = qd_sql_begin(records, QD_SQL_GROW, err);
    *job = (qd_job_record){0};
    if (qd_sql(&sql,
               "UPDATE jobs SET state = 'running', attempts = attempts + 1, claims = claims + 1, "
               "started_at = now_ms(), lease_ends_at = now_ms() + ?2 "
               "WHERE sequence = (" SELECT_NEXT QD_SKIP_LOCKED ") RETURNING " QD_JOB_COLUMNS,
               QD_BOOLEAN(claimant.has_gpu), QD_INTEGER(claimant.lease_ms)))
        qd_sql_read_job(&sql, job);
    else
        qd_sql_fail_idle(&sql);
    *claim = (qd_claim){.job = job->id, .number = job->claims};
    sql.moved_job = job->id;
    return qd_sql_end_with_job(&sql, job);
}

static bool await_work(qd_records *records, uint64_t *heard, int timeout_ms)
{
    uint64_t before = *heard;
    *heard = qd_bell_await(&qd_sql_listen(records, QD_TOPIC_WORK)->work, before, qd_clock_ms() + timeout_ms);
    return *heard != before;
}

static void interrupt(qd_records *records)
{
    qd_bell_ring(&qd_database_of(records)->news.work);
}

static qd_status renew(qd_records *records, const qd_claim *claim, int64_t lease_ms, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    held_job job = hold(&sql, claim);
    qd_sql(&sql, "UPDATE jobs SET lease_ends_at = now_ms() + ?2 WHERE sequence = ?1", QD_INTEGER(job.sequence),
           QD_INTEGER(lease_ms));
    return qd_sql_end(&sql);
}

static qd_status check_claim(qd_records *records, const qd_claim *claim, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    if (!qd_sql(&sql, SELECT_HELD, QD_TEXT(claim->job.text), QD_INTEGER(claim->number)))
        fail_void(&sql, claim);
    return qd_sql_end(&sql);
}

static qd_status advance(qd_records *records, const qd_claim *claim, const char *stage, double progress, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    held_job job = hold_to_move(&sql, claim);
    qd_sql(&sql, "UPDATE jobs SET stage = ?2, progress = ?3 WHERE sequence = ?1", QD_INTEGER(job.sequence),
           QD_TEXT(stage), QD_REAL(progress));
    sql.is_fleeting = true;
    return qd_sql_end(&sql);
}

/* The pattern spares most jobs the parsing of their config, and so the memory for that. */
static void call_back(qd_transaction *sql, const held_job *ended)
{
    if (!qd_sql(sql, "SELECT " QD_JOB_COLUMNS " FROM jobs WHERE sequence = ?1 AND config LIKE '%\"callback_url\":%'",
                QD_INTEGER(ended->sequence)))
        return;
    qd_job_record job;
    qd_sql_read_job(sql, &job);
    qd_sql_add_callback(sql, &job);
    qd_job_record_deinit(&job);
}

static void mark_failed(qd_transaction *sql, const held_job *job, const qd_error *cause)
{
    qd_sql(sql,
           "UPDATE jobs SET state = 'failed', error_code = ?2, error_detail = ?3, finished_at = now_ms() "
           "WHERE sequence = ?1",
           QD_INTEGER(job->sequence), QD_TEXT(qd_status_code(cause->status)), QD_TEXT(cause->message));
    call_back(sql, job);
}

static void mark_succeeded(qd_transaction *sql, const held_job *job, const qd_id *result)
{
    qd_name_record name = {0};
    if (job->name[0])
        qd_sql_set_name(sql, job->name, result->text, &name);
    qd_sql(sql, "UPDATE jobs SET state = 'succeeded', version = ?2, finished_at = now_ms() WHERE sequence = ?1",
           QD_INTEGER(job->sequence), QD_INTEGER(name.version));
    call_back(sql, job);
}

static qd_status deliver(qd_records *records, const qd_claim *claim, qd_file_record *result, qd_job_outcome outcome,
                         qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    held_job job = hold_to_move(&sql, claim);
    qd_sql_lock(&sql, QD_LOCK_FILE, result->id.text);
    qd_sql_add_file(&sql, result);
    qd_sql(&sql, "INSERT INTO reports VALUES (?1, ?2)", QD_INTEGER(job.sequence), QD_TEXT(outcome.report));
    qd_sql(&sql, "UPDATE jobs SET progress = 1, result = ?2 WHERE sequence = ?1", QD_INTEGER(job.sequence),
           QD_TEXT(result->id.text));
    if (outcome.shortfall)
        mark_failed(&sql, &job, outcome.shortfall);
    else
        mark_succeeded(&sql, &job, &result->id);
    return qd_sql_end(&sql);
}

static qd_status fail(qd_records *records, const qd_claim *claim, const qd_error *cause, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    held_job job = hold_to_move(&sql, claim);
    mark_failed(&sql, &job, cause);
    return qd_sql_end(&sql);
}

static void requeue(qd_transaction *sql, const held_job *job, int64_t attempts)
{
    qd_sql(sql, "UPDATE jobs SET state = 'queued', stage = NULL, progress = 0, attempts = ?2 WHERE sequence = ?1",
           QD_INTEGER(job->sequence), QD_INTEGER(attempts));
    sql->has_work = true;
}

static void requeue_or_fail(qd_transaction *sql, const qd_claim *claim, const qd_error *cause)
{
    held_job job = hold_to_move(sql, claim);
    if (job.attempts < QD_MAX_ATTEMPTS) {
        requeue(sql, &job, job.attempts);
        return;
    }
    qd_error last = *cause;
    qd_error_prefix(&last, "gave up after %d attempts", QD_MAX_ATTEMPTS);
    mark_failed(sql, &job, &last);
}

static qd_status retry(qd_records *records, const qd_claim *claim, const qd_error *cause, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    requeue_or_fail(&sql, claim, cause);
    return qd_sql_end(&sql);
}

static qd_status release(qd_records *records, const qd_claim *claim, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    held_job job = hold_to_move(&sql, claim);
    requeue(&sql, &job, job.attempts - 1);
    return qd_sql_end(&sql);
}

static qd_status reap(qd_records *records, qd_id *job, qd_error *err)
{
    static const qd_error cause = {QD_WORKER_CRASHED, "the worker that ran the job was killed, or lost touch"};
    QD_TRY(qd_sql_look(records, SELECT_LOST, NULL, err));
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    if (qd_sql_run(&sql, SELECT_LOST QD_SKIP_LOCKED, NULL)) {
        *job = qd_sql_id(&sql, 0);
        requeue_or_fail(&sql, &(qd_claim){*job, qd_sql_integer(&sql, 1)}, &cause);
    } else {
        qd_sql_fail_idle(&sql);
    }
    return qd_sql_end(&sql);
}

const qd_job_queue qd_sql_queue = {
    .claim = claim_job,
    .await = await_work,
    .interrupt = interrupt,
    .renew = renew,
    .check = check_claim,
    .advance = advance,
    .deliver = deliver,
    .fail = fail,
    .retry = retry,
    .release = release,
    .reap = reap,
};
