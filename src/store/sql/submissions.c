/* How a job enters the queue. */
#include <stdlib.h>
#include <string.h>

#include "base/chance.h"
#include "base/json_text.h"
#include "store/sql/tables.h"

enum {
    JOB_ID_DIGITS = 32
};

/* The id of the job that has the submission's key, if there is one. */
static qd_id find_by_key(qd_transaction *sql, const qd_submission *submission)
{
    if (!submission->key ||
        !qd_sql(sql, "SELECT id, fingerprint FROM jobs WHERE idempotency_key = ?1", QD_TEXT(submission->key)))
        return (qd_id){{0}};
    qd_id id = qd_sql_id(sql, 0);
    if (strcmp(qd_sql_text(sql, 1), submission->fingerprint) != 0)
        qd_sql_fail(sql, QD_KEY_REUSED,
                    "job %s has this Idempotency-Key, with other inputs or another config: use a new key", id.text);
    return id;
}

/* Keeps rivals from giving the key to a job, and from removing the job that has it. */
static void lock_key(qd_transaction *sql, const char *key)
{
    qd_sql_lock(sql, QD_LOCK_KEY, key);
    qd_sql(sql, "SELECT 1 FROM jobs WHERE idempotency_key = ?1" QD_FOR_UPDATE, QD_TEXT(key));
}

static void insert_tags(qd_transaction *sql, int64_t job, const json_t *tags)
{
    for (size_t i = 0; i < json_array_size(tags); i++)
        qd_sql(sql, "INSERT INTO tags (tag, job) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
               QD_TEXT(json_string_value(json_array_get(tags, i))), QD_INTEGER(job));
}

static void lock_inputs(qd_transaction *sql, const qd_submission *submission)
{
    qd_id ids[QD_INPUT_COUNT];
    for (int input = 0; input < QD_INPUT_COUNT; input++)
        ids[input] = submission->inputs[input].id;
    qd_sql_lock_files(sql, ids, QD_INPUT_COUNT);
}

static void record_inputs(qd_transaction *sql, const qd_submission *submission)
{
    for (int input = 0; input < QD_INPUT_COUNT; input++) {
        qd_file_record file = submission->inputs[input];
        if (submission->uploaded[input])
            qd_sql_add_file(sql, &file);
        else if (qd_id_is_set(&file.id))
            qd_sql_get_file(sql, file.kind, file.id.text, &file);
    }
}

static void refuse_if_full(qd_transaction *sql, const qd_submission *submission)
{
    if (submission->max_queue > 0 &&
        qd_sql(sql, "SELECT sum(jobs) FROM job_counts WHERE state = 'queued' HAVING sum(jobs) >= ?1",
               QD_INTEGER((int64_t)submission->max_queue)))
        qd_sql_fail(sql, QD_QUEUE_FULL, "the queue is full (--max-queue is %zu): try again when a job has started",
                    submission->max_queue);
}

static qd_id draw_job_id(qd_transaction *sql)
{
    qd_digest chance = {{0}};
    if (sql->status == QD_OK)
        sql->status = qd_chance_draw(&chance, sql->err);
    qd_id id = qd_id_from(chance.hex);
    id.text[JOB_ID_DIGITS] = '\0';
    return id;
}

static bool needs_gpu(const json_t *config)
{
    const char *device = json_string_value(json_object_get(config, "device"));
    return device && strcmp(device, "cuda") == 0;
}

static void insert_job(qd_transaction *sql, const qd_id *id, const qd_submission *submission)
{
    const qd_file_record *inputs = submission->inputs;
    char *config = qd_json_dump(submission->config, JSON_COMPACT);
    if (!config)
        qd_sql_fail(sql, QD_OUT_OF_MEMORY, "out of memory");
    bool inserted = qd_sql(
        sql,
        "INSERT INTO jobs (id, model, calibration, validation, config, name, needs_gpu, idempotency_key, fingerprint, "
        "created_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, now_ms()) RETURNING sequence",
        QD_TEXT(id->text), QD_TEXT(inputs[QD_INPUT_MODEL].id.text), QD_TEXT(inputs[QD_INPUT_CALIBRATION].id.text),
        QD_TEXT(inputs[QD_INPUT_VALIDATION].id.text), QD_TEXT(config),
        QD_TEXT(json_string_value(json_object_get(submission->config, "name"))),
        QD_BOOLEAN(needs_gpu(submission->config)), QD_TEXT(submission->key), QD_TEXT(submission->fingerprint));
    free(config);
    if (inserted)
        insert_tags(sql, qd_sql_integer(sql, 0), json_object_get(submission->config, "tags"));
}

static qd_id enqueue(qd_transaction *sql, const qd_submission *submission)
{
    lock_inputs(sql, submission);
    if (submission->max_queue > 0)
        qd_sql_lock(sql, QD_LOCK_QUEUE, "");
    refuse_if_full(sql, submission);
    record_inputs(sql, submission);
    qd_id id = draw_job_id(sql);
    insert_job(sql, &id, submission);
    sql->has_work = true;
    return id;
}

qd_status qd_sql_add_job(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_GROW, err);
    if (submission->key)
        lock_key(&sql, submission->key);
    qd_id id = find_by_key(&sql, submission);
    if (!qd_id_is_set(&id))
        id = enqueue(&sql, submission);
    qd_sql_get_job(&sql, id.text, job);
    return qd_sql_end_with_job(&sql, job);
}

qd_status qd_sql_admit_job(qd_records *records, const qd_submission *submission, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    if (!qd_sql(&sql, "SELECT 1 FROM jobs WHERE idempotency_key = ?1", QD_TEXT(submission->key)))
        refuse_if_full(&sql, submission);
    return qd_sql_end(&sql);
}

qd_status qd_sql_find_job(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    qd_id id = find_by_key(&sql, submission);
    qd_sql_get_job(&sql, id.text, job);
    return qd_sql_end_with_job(&sql, job);
}
