/* Jobs, as clients see them. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/json_text.h"
#include "base/memory.h"
#include "store/sqlite/tables.h"

#define SELECT_JOBS                                                                                                   \
    "SELECT id, sequence, model, calibration, validation, config, state, stage, progress, attempts, claims, result, " \
    "version, error_code, error_detail, created_at, started_at, finished_at FROM "

static json_t *read_config(qd_transaction *sql, int column)
{
    const char *text = qd_sql_text(sql, column);
    json_t *config = NULL;
    qd_error err;
    if (qd_json_load(text, strlen(text), 0, &config, &err) == QD_OUT_OF_MEMORY)
        qd_sql_fail(sql, err.status, "%s", err.message);
    return config;
}

static void read_job(qd_transaction *sql, qd_job_record *job)
{
    int column = 0;
    *job = (qd_job_record){.id = qd_sql_id(sql, column++)};
    job->sequence = qd_sql_integer(sql, column++);
    for (int input = 0; input < QD_INPUT_COUNT; input++)
        job->inputs[input] = qd_sql_id(sql, column++);
    job->config = read_config(sql, column++);
    bool state_known = qd_job_state_parse(qd_sql_text(sql, column++), &job->state);
    snprintf(job->stage, sizeof job->stage, "%s", qd_sql_text(sql, column++));
    job->progress = qd_sql_real(sql, column++);
    job->attempts = qd_sql_integer(sql, column++);
    job->claims = qd_sql_integer(sql, column++);
    job->result = qd_sql_id(sql, column++);
    job->version = qd_sql_integer(sql, column++);
    qd_status failure = qd_status_from_code(qd_sql_text(sql, column++));
    qd_error_set(&job->error, job->state == QD_JOB_FAILED ? failure : QD_OK, "%s", qd_sql_text(sql, column++));
    job->created_at = qd_sql_integer(sql, column++);
    job->started_at = qd_sql_integer(sql, column++);
    job->finished_at = qd_sql_integer(sql, column);

    if (!job->config || !state_known)
        qd_sql_fail(sql, QD_INTERNAL, "cannot read the record of job %s", job->id.text);
}

void qd_sqlite_get_job(qd_transaction *sql, const char *id, qd_job_record *job)
{
    *job = (qd_job_record){0};
    if (qd_sql(sql, SELECT_JOBS "jobs WHERE id = ?1", QD_TEXT(id)))
        read_job(sql, job);
    else
        qd_sql_fail(sql, QD_NOT_FOUND, "no job has the id '%s'", id);
}

qd_status qd_sqlite_end_with_job(qd_transaction *sql, qd_job_record *job)
{
    qd_status status = qd_sql_end(sql);
    if (status != QD_OK)
        qd_job_record_deinit(job);
    return status;
}

static qd_status get_job(qd_records *records, const char *id, qd_job_record *job, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    qd_sqlite_get_job(&sql, id, job);
    return qd_sqlite_end_with_job(&sql, job);
}

/* Waits for the job to end or, unless `before` is NULL, to move. */
static qd_status watch_job(qd_records *records, const char *id, const qd_job_record *before, int timeout_ms,
                           qd_job_record *job, qd_error *err)
{
    double deadline_ms = qd_clock_ms() + timeout_ms;
    for (;;) {
        /* Counted before the read, so that a change just after it is not slept through. */
        uint64_t seen = qd_sqlite_announcements(records);
        QD_TRY(get_job(records, id, job, err));
        bool is_news = qd_job_state_is_final(job->state) || (before && qd_job_has_moved(before, job));
        if (is_news || !qd_sqlite_await_announcement(records, seen, deadline_ms))
            return QD_OK;
        qd_job_record_deinit(job);
    }
}

static qd_status await_job(qd_records *records, const char *id, int timeout_ms, qd_job_record *job, qd_error *err)
{
    return watch_job(records, id, NULL, timeout_ms, job, err);
}

static qd_status await_change(qd_records *records, const qd_job_record *seen, int timeout_ms, qd_job_record *job,
                              qd_error *err)
{
    const qd_job_record before = *seen; /* `job` may be the same record. */
    return watch_job(records, before.id.text, &before, timeout_ms, job, err);
}

/* A statement for each kind of filter, so that each walks one index and stops at the limit. */
static const char *listing_statement(qd_job_filter filter)
{
    if (filter.tag && filter.state)
        return SELECT_JOBS "tags JOIN jobs ON sequence = job WHERE tag = ?4 AND job_state = ?3 "
                           "AND job < ?1 ORDER BY job DESC LIMIT ?2";
    if (filter.tag)
        return SELECT_JOBS "tags JOIN jobs ON sequence = job WHERE tag = ?4 AND job < ?1 ORDER BY job DESC LIMIT ?2";
    if (filter.state)
        return SELECT_JOBS "jobs WHERE ?4 IS NULL AND state = ?3 AND sequence < ?1 ORDER BY sequence DESC LIMIT ?2";
    return SELECT_JOBS "jobs WHERE ?4 IS NULL AND ?3 IS NULL AND sequence < ?1 ORDER BY sequence DESC LIMIT ?2";
}

static qd_status list_jobs(qd_records *records, qd_job_filter filter, qd_page page, qd_job_visitor *visit,
                           void *context, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    bool found = qd_sql(&sql, listing_statement(filter), QD_INTEGER(page.before), QD_INTEGER(page.limit),
                        QD_TEXT(filter.state ? qd_job_state_name(*filter.state) : NULL), QD_TEXT(filter.tag));
    for (; found; found = qd_sql_next(&sql)) {
        qd_job_record job;
        read_job(&sql, &job);
        if (sql.status == QD_OK)
            visit(context, &job);
        qd_job_record_deinit(&job);
    }
    return qd_sql_end(&sql);
}

static qd_status count_jobs(qd_records *records, int64_t counts[QD_JOB_STATE_COUNT], qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    for (int state = 0; state < QD_JOB_STATE_COUNT; state++)
        if (qd_sql(&sql, "SELECT jobs FROM job_counts WHERE state = ?1", QD_TEXT(qd_job_state_name(state))))
            counts[state] = qd_sql_integer(&sql, 0);
    return qd_sql_end(&sql);
}

static qd_status get_report(qd_records *records, const char *id, char **report, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    char *text = NULL;
    if (qd_sql(&sql, "SELECT report FROM reports JOIN jobs ON sequence = job WHERE id = ?1", QD_TEXT(id)))
        text = qd_strdup(qd_sql_text(&sql, 0));
    else
        qd_sql_fail(&sql, QD_NOT_FOUND, "job '%s' has no report", id);
    if (!text)
        qd_sql_fail(&sql, QD_OUT_OF_MEMORY, "out of memory");

    qd_status status = qd_sql_end(&sql);
    if (status == QD_OK)
        *report = text;
    else
        qd_free(text);
    return status;
}

static qd_status cancel_job(qd_records *records, const char *id, qd_job_record *job, qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(records, err);
    qd_sql(
        &sql,
        "UPDATE jobs SET state = 'cancelled', finished_at = now_ms() WHERE id = ?1 AND state IN ('queued', 'running')",
        QD_TEXT(id));
    qd_sqlite_get_job(&sql, id, job);
    if (job->state != QD_JOB_CANCELLED)
        qd_sql_fail(&sql, QD_CONFLICT, "job %s has already %s", id, qd_job_state_name(job->state));

    QD_TRY(qd_sqlite_end_with_job(&sql, job));
    qd_sqlite_announce(records);
    return QD_OK;
}

static void delete_job(qd_transaction *sql, qd_id id)
{
    qd_job_record job;
    qd_sqlite_get_job(sql, id.text, &job);
    qd_job_record_deinit(&job);
    if (!qd_job_state_is_final(job.state))
        qd_sql_fail(sql, QD_CONFLICT, "job %s is %s: cancel it first", id.text, qd_job_state_name(job.state));
    qd_sql(sql, "DELETE FROM jobs WHERE id = ?1", QD_TEXT(id.text));
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++)
        qd_sqlite_release_file(sql, qd_job_input_kind(input), &job.inputs[input], job.finished_at);
    qd_sqlite_release_file(sql, QD_MODEL_FILE, &job.result, job.finished_at);
}

static qd_status remove_job(qd_records *records, const char *id, qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(records, err);
    delete_job(&sql, qd_id_from(id));
    return qd_sql_end(&sql);
}

static qd_status expire_job(qd_records *records, int64_t age_ms, qd_error *err)
{
    const char *query = "SELECT id FROM jobs WHERE finished_at <= now_ms() - ?1 LIMIT 1";
    const qd_sql_value age[] = {QD_INTEGER(age_ms), {0}};
    QD_TRY(qd_sqlite_look(records, query, age, err));
    qd_transaction sql = qd_sqlite_write(records, err);
    if (qd_sql_run(&sql, query, age))
        delete_job(&sql, qd_sql_id(&sql, 0));
    else
        qd_sqlite_fail_idle(&sql);
    return qd_sql_end(&sql);
}

const qd_job_records qd_sqlite_jobs = {
    .add = qd_sqlite_add_job,
    .admit = qd_sqlite_admit_job,
    .find = qd_sqlite_find_job,
    .get = get_job,
    .await = await_job,
    .await_change = await_change,
    .list = list_jobs,
    .count = count_jobs,
    .report = get_report,
    .cancel = cancel_job,
    .remove = remove_job,
    .expire = expire_job,
};
