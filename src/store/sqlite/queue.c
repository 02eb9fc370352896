/* Jobs, as workers see them. */
#include <stdio.h>

#include "store/sqlite/tables.h"

#define REQUEUE "UPDATE jobs SET state = 'queued', stage = NULL, progress = 0"

typedef struct held_job {
    int64_t sequence;
    int64_t attempts;
    char name[QD_MAX_NAME_BYTES + 1]; /* To point at the result; may be empty. */
} held_job;

/* The fence: every change that a worker makes starts here. */
static held_job hold(qd_transaction *sql, const qd_claim *claim)
{
    if (!qd_sql(sql, "SELECT sequence, attempts, name FROM jobs WHERE id = ?1 AND claims = ?2 AND state = 'running'",
                QD_TEXT(claim->job.text), QD_INTEGER(claim->number))) {
        qd_sql_fail(sql, QD_CONFLICT, "job %s has been cancelled, or given to another worker", claim->job.text);
        return (held_job){0};
    }
    held_job job = {.sequence = qd_sql_integer(sql, 0), .attempts = qd_sql_integer(sql, 1)};
    snprintf(job.name, sizeof job.name, "%s", qd_sql_text(sql, 2));
    return job;
}

/* On a full disk the job would only fail, so it stays queued. */
static qd_status claim_job(qd_records *records, int64_t lease_ms, qd_claim *claim, qd_job_record *job, qd_error *err)
{
    QD_TRY(qd_sqlite_look(records, "SELECT 1 FROM jobs WHERE state = 'queued'", NULL, err));
    qd_transaction sql = qd_sqlite_grow(records, err);
    qd_id id = {{0}};
    if (qd_sql(&sql,
               "UPDATE jobs SET state = 'running', attempts = attempts + 1, claims = claims + 1, "
               "started_at = now_ms(), lease_ends_at = now_ms() + ?1 "
               "WHERE sequence = (SELECT min(sequence) FROM jobs WHERE state = 'queued') RETURNING id",
               QD_INTEGER(lease_ms)))
        id = qd_sql_id(&sql, 0);
    else
        qd_sqlite_fail_idle(&sql);
    qd_sqlite_get_job(&sql, id.text, job);
    *claim = (qd_claim){.job = id, .number = job->claims};
    QD_TRY(qd_sqlite_end_with_job(&sql, job));
    qd_sqlite_announce(records);
    return QD_OK;
}

static qd_status renew(qd_records *records, const qd_claim *claim, int64_t lease_ms, qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(records, err);
    held_job job = hold(&sql, claim);
    qd_sql(&sql, "UPDATE jobs SET lease_ends_at = now_ms() + ?2 WHERE sequence = ?1", QD_INTEGER(job.sequence),
           QD_INTEGER(lease_ms));
    return qd_sql_end(&sql);
}

static qd_status check_claim(qd_records *records, const qd_claim *claim, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    hold(&sql, claim);
    return qd_sql_end(&sql);
}

static qd_status advance(qd_records *records, const qd_claim *claim, const char *stage, double progress, qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(records, err);
    held_job job = hold(&sql, claim);
    qd_sql(&sql, "UPDATE jobs SET stage = ?2, progress = ?3 WHERE sequence = ?1", QD_INTEGER(job.sequence),
           QD_TEXT(stage), QD_REAL(progress));
    return qd_sqlite_end_and_announce(records, &sql);
}

static void mark_failed(qd_transaction *sql, const held_job *job, const qd_error *cause)
{
    qd_sql(sql,
           "UPDATE jobs SET state = 'failed', error_code = ?2, error_detail = ?3, finished_at = now_ms() "
           "WHERE sequence = ?1",
           QD_INTEGER(job->sequence), QD_TEXT(qd_status_code(cause->status)), QD_TEXT(cause->message));
}

static void mark_succeeded(qd_transaction *sql, const held_job *job, const qd_id *result)
{
    qd_name_record name = {0};
    if (job->name[0])
        qd_sqlite_set_name(sql, job->name, result->text, &name);
    qd_sql(sql, "UPDATE jobs SET state = 'succeeded', version = ?2, finished_at = now_ms() WHERE sequence = ?1",
           QD_INTEGER(job->sequence), QD_INTEGER(name.version));
}

static qd_status deliver(qd_records *records, const qd_claim *claim, qd_file_record *result, qd_job_outcome outcome,
                         qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(records, err);
    held_job job = hold(&sql, claim);
    qd_sqlite_add_file(&sql, result);
    qd_sql(&sql, "INSERT INTO reports VALUES (?1, ?2)", QD_INTEGER(job.sequence), QD_TEXT(outcome.report));
    qd_sql(&sql, "UPDATE jobs SET progress = 1, result = ?2 WHERE sequence = ?1", QD_INTEGER(job.sequence),
           QD_TEXT(result->id.text));
    if (outcome.shortfall)
        mark_failed(&sql, &job, outcome.shortfall);
    else
        mark_succeeded(&sql, &job, &result->id);
    return qd_sqlite_end_and_announce(records, &sql);
}

static qd_status fail(qd_records *records, const qd_claim *claim, const qd_error *cause, qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(records, err);
    held_job job = hold(&sql, claim);
    mark_failed(&sql, &job, cause);
    return qd_sqlite_end_and_announce(records, &sql);
}

static void requeue_or_fail(qd_transaction *sql, const qd_claim *claim, const qd_error *cause)
{
    held_job job = hold(sql, claim);
    if (job.attempts < QD_MAX_ATTEMPTS) {
        qd_sql(sql, REQUEUE " WHERE sequence = ?1", QD_INTEGER(job.sequence));
        return;
    }
    qd_error last = *cause;
    qd_error_prefix(&last, "gave up after %d attempts", QD_MAX_ATTEMPTS);
    mark_failed(sql, &job, &last);
}

static qd_status retry(qd_records *records, const qd_claim *claim, const qd_error *cause, qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(records, err);
    requeue_or_fail(&sql, claim, cause);
    return qd_sqlite_end_and_announce(records, &sql);
}

static qd_status release(qd_records *records, const qd_claim *claim, qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(records, err);
    held_job job = hold(&sql, claim);
    qd_sql(&sql, REQUEUE ", attempts = attempts - 1 WHERE sequence = ?1", QD_INTEGER(job.sequence));
    return qd_sqlite_end_and_announce(records, &sql);
}

static qd_status reap(qd_records *records, qd_id *job, qd_error *err)
{
    static const qd_error cause = {QD_WORKER_CRASHED, "the worker that ran the job was killed, or lost touch"};
    const char *query = "SELECT id, claims FROM jobs WHERE state = 'running' AND lease_ends_at <= now_ms() LIMIT 1";
    QD_TRY(qd_sqlite_look(records, query, NULL, err));
    qd_transaction sql = qd_sqlite_write(records, err);
    if (qd_sql_run(&sql, query, NULL)) {
        *job = qd_sql_id(&sql, 0);
        requeue_or_fail(&sql, &(qd_claim){*job, qd_sql_integer(&sql, 1)}, &cause);
    } else {
        qd_sqlite_fail_idle(&sql);
    }
    return qd_sqlite_end_and_announce(records, &sql);
}

const qd_job_queue qd_sqlite_queue = {
    .claim = claim_job,
    .renew = renew,
    .check = check_claim,
    .advance = advance,
    .deliver = deliver,
    .fail = fail,
    .retry = retry,
    .release = release,
    .reap = reap,
};
