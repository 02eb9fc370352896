/* Jobs, as clients see them. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/json_text.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "store/sql/tables.h"

#define SELECT_JOBS "SELECT " QD_JOB_COLUMNS " FROM "

/* PostgreSQL's indexes cannot hold a long text, so they have the tag's hash. */
#define TAGGED_JOBS "tags JOIN jobs ON sequence = job WHERE tag = ?3" QD_IF_POSTGRES("AND tag_hash(tag) = tag_hash(?3)")

enum {
    REREAD_MS = 5000 /* In case an announcement is lost. */
};

static json_t *read_config(qd_transaction *sql, int column)
{
    const char *text = qd_sql_text(sql, column);
    json_t *config = NULL;
    qd_error err;
    if (qd_json_load(text, strlen(text), 0, &config, &err) == QD_OUT_OF_MEMORY)
        qd_sql_fail(sql, err.status, "%s", err.message);
    return config;
}

void qd_sql_read_job(qd_transaction *sql, qd_job_record *job)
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

void qd_sql_get_job(qd_transaction *sql, const char *id, qd_job_record *job)
{
    *job = (qd_job_record){0};
    if (qd_sql(sql, SELECT_JOBS "jobs WHERE id = ?1", QD_TEXT(id)))
        qd_sql_read_job(sql, job);
    else
        qd_sql_fail(sql, QD_NOT_FOUND, "no job has the id '%s'", id);
}

qd_status qd_sql_end_with_job(qd_transaction *sql, qd_job_record *job)
{
    qd_status status = qd_sql_end(sql);
    if (status != QD_OK)
        qd_job_record_deinit(job);
    return status;
}

static qd_status get_job(qd_records *records, const char *id, qd_job_record *job, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    qd_sql_get_job(&sql, id, job);
    return qd_sql_end_with_job(&sql, job);
}

/* While the database is away, the last reading stands. If it fails otherwise, the job is deinited. */
static qd_status refresh_job(qd_records *records, qd_job_record *job, qd_error *err)
{
    qd_job_record fresh;
    qd_status status = get_job(records, job->id.text, &fresh, err);
    if (status == QD_UNAVAILABLE)
        return QD_OK;
    qd_job_record_deinit(job);
    if (status == QD_OK)
        *job = fresh;
    return status;
}

static bool is_news(const qd_job_record *before, const qd_job_record *job)
{
    return qd_job_state_is_final(job->state) || (before && qd_job_has_moved(before, job));
}

/* Waits for the job to end or, unless `before` is NULL, to move. */
static qd_status watch_job(qd_records *records, const char *id, const qd_job_record *before, int timeout_ms,
                           qd_job_record *job, qd_error *err)
{
    double deadline_ms = qd_clock_ms() + timeout_ms;
    qd_bell *bell = qd_news_of_job(qd_sql_listen(records, QD_TOPIC_JOBS), id);
    uint64_t rings = qd_bell_rings(bell);
    QD_TRY(get_job(records, id, job, err));
    while (!is_news(before, job) && qd_clock_ms() < deadline_ms) {
        double reread_ms = qd_clock_ms() + REREAD_MS;
        rings = qd_bell_await(bell, rings, QD_MIN(reread_ms, deadline_ms));
        QD_TRY(refresh_job(records, job, err));
    }
    return QD_OK;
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
static bool select_page(qd_transaction *sql, qd_job_filter filter, qd_page page)
{
    const qd_sql_value before = QD_INTEGER(page.before);
    const qd_sql_value limit = QD_INTEGER(page.limit);
    const qd_sql_value state = QD_TEXT(filter.state ? qd_job_state_name(*filter.state) : NULL);
    if (filter.tag && filter.state)
        return qd_sql(sql, SELECT_JOBS TAGGED_JOBS "AND job_state = ?4" QD_AND_IN_PAGE("job"), before, limit,
                      QD_TEXT(filter.tag), state);
    if (filter.tag)
        return qd_sql(sql, SELECT_JOBS TAGGED_JOBS QD_AND_IN_PAGE("job"), before, limit, QD_TEXT(filter.tag));
    if (filter.state)
        return qd_sql(sql, SELECT_JOBS "jobs WHERE state = ?3" QD_AND_IN_PAGE("sequence"), before, limit, state);
    return qd_sql(sql, SELECT_JOBS "jobs WHERE sequence < ?1 ORDER BY sequence DESC LIMIT ?2", before, limit);
}

static qd_status list_jobs(qd_records *records, qd_job_filter filter, qd_page page, qd_job_visitor *visit,
                           void *context, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    for (bool found = select_page(&sql, filter, page); found; found = qd_sql_next(&sql)) {
        qd_job_record job;
        qd_sql_read_job(&sql, &job);
        if (sql.status == QD_OK)
            visit(context, &job);
        qd_job_record_deinit(&job);
    }
    return qd_sql_end(&sql);
}

static qd_status count_jobs(qd_records *records, int64_t counts[QD_JOB_STATE_COUNT], qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    bool found = qd_sql_run(&sql, "SELECT state, sum(jobs) FROM job_counts GROUP BY state", NULL);
    for (qd_job_state state; found; found = qd_sql_next(&sql))
        if (qd_job_state_parse(qd_sql_text(&sql, 0), &state))
            counts[state] = qd_sql_integer(&sql, 1);
    return qd_sql_end(&sql);
}

static qd_status get_report(qd_records *records, const char *id, char **report, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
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
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    if (qd_sql(&sql,
               "UPDATE jobs SET state = 'cancelled', finished_at = now_ms() "
               "WHERE id = ?1 AND state IN ('queued', 'running') RETURNING id",
               QD_TEXT(id))) {
        sql.moved_job = qd_sql_id(&sql, 0);
        sql.has_work = true;
    }
    qd_sql_get_job(&sql, id, job);
    if (qd_id_is_set(&sql.moved_job))
        qd_sql_add_callback(&sql, job);
    if (job->state != QD_JOB_CANCELLED)
        qd_sql_fail(&sql, QD_CONFLICT, "job %s has already %s", id, qd_job_state_name(job->state));
    return qd_sql_end_with_job(&sql, job);
}

static void release_files(qd_transaction *sql, const qd_job_record *job)
{
    qd_id ids[QD_INPUT_COUNT + 1] = {[QD_INPUT_COUNT] = job->result};
    memcpy(ids, job->inputs, sizeof job->inputs);
    qd_sql_lock_files(sql, ids, QD_COUNT(ids));
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++)
        qd_sql_release_file(sql, qd_job_input_kind(input), &job->inputs[input], job->finished_at);
    qd_sql_release_file(sql, QD_MODEL_FILE, &job->result, job->finished_at);
}

static void delete_job(qd_transaction *sql, qd_id id)
{
    qd_sql(sql, "SELECT 1 FROM jobs WHERE id = ?1" QD_FOR_UPDATE, QD_TEXT(id.text));
    qd_job_record job;
    qd_sql_get_job(sql, id.text, &job);
    qd_job_record_deinit(&job);
    if (!qd_job_state_is_final(job.state))
        qd_sql_fail(sql, QD_CONFLICT, "job %s is %s: cancel it first", id.text, qd_job_state_name(job.state));
    release_files(sql, &job);
    qd_sql(sql, "DELETE FROM jobs WHERE id = ?1", QD_TEXT(id.text));
}

static qd_status remove_job(qd_records *records, const char *id, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    delete_job(&sql, qd_id_from(id));
    return qd_sql_end(&sql);
}

#define SELECT_EXPIRED "SELECT id FROM jobs WHERE finished_at <= now_ms() - ?1 LIMIT 1"

static qd_status expire_job(qd_records *records, int64_t age_ms, qd_error *err)
{
    const qd_sql_value age[] = {QD_INTEGER(age_ms), {0}};
    QD_TRY(qd_sql_look(records, SELECT_EXPIRED, age, err));
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    if (qd_sql_run(&sql, SELECT_EXPIRED QD_SKIP_LOCKED, age))
        delete_job(&sql, qd_sql_id(&sql, 0));
    else
        qd_sql_fail_idle(&sql);
    return qd_sql_end(&sql);
}

const qd_job_records qd_sql_jobs = {
    .add = qd_sql_add_job,
    .admit = qd_sql_admit_job,
    .find = qd_sql_find_job,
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
