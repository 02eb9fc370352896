/* How a job enters the queue. */
#include <stdlib.h>
#include <string.h>

#include "base/json_text.h"
#include "store/sqlite/tables.h"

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

static void insert_tags(qd_transaction *sql, int64_t job, const json_t *tags)
{
    for (size_t i = 0; i < json_array_size(tags); i++)
        qd_sql(sql, "INSERT INTO tags (tag, job) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
               QD_TEXT(json_string_value(json_array_get(tags, i))), QD_INTEGER(job));
}

static void record_inputs(qd_transaction *sql, const qd_submission *submission)
{
    for (int input = 0; input < QD_INPUT_COUNT; input++) {
        qd_file_record file = submission->inputs[input];
        if (submission->uploaded[input])
            qd_sqlite_add_file(sql, &file);
        else if (qd_id_is_set(&file.id))
            qd_sqlite_get_file(sql, file.kind, file.id.text, &file);
    }
}

static void refuse_if_full(qd_transaction *sql, const qd_submission *submission)
{
    if (submission->max_queue > 0 && qd_sql(sql, "SELECT 1 FROM job_counts WHERE state = 'queued' AND jobs >= ?1",
                                            QD_INTEGER((int64_t)submission->max_queue)))
        qd_sql_fail(sql, QD_QUEUE_FULL, "the queue is full (--max-queue is %zu): try again when a job has started",
                    submission->max_queue);
}

static qd_id insert_job(qd_transaction *sql, const qd_submission *submission)
{
    refuse_if_full(sql, submission);
    record_inputs(sql, submission);
    const qd_file_record *inputs = submission->inputs;
    char *config = qd_json_dump(submission->config, JSON_COMPACT);
    if (!config)
        qd_sql_fail(sql, QD_OUT_OF_MEMORY, "out of memory");
    bool inserted = qd_sql(
        sql,
        "INSERT INTO jobs (id, model, calibration, validation, config, name, idempotency_key, fingerprint, "
        "created_at) VALUES (lower(hex(randomblob(16))), ?1, ?2, ?3, ?4, ?5, ?6, ?7, now_ms()) RETURNING id, sequence",
        QD_TEXT(inputs[QD_INPUT_MODEL].id.text), QD_TEXT(inputs[QD_INPUT_CALIBRATION].id.text),
        QD_TEXT(inputs[QD_INPUT_VALIDATION].id.text), QD_TEXT(config),
        QD_TEXT(json_string_value(json_object_get(submission->config, "name"))), QD_TEXT(submission->key),
        QD_TEXT(submission->fingerprint));
    free(config);
    if (!inserted)
        return (qd_id){{0}};

    qd_id id = qd_sql_id(sql, 0);
    insert_tags(sql, qd_sql_integer(sql, 1), json_object_get(submission->config, "tags"));
    return id;
}

qd_status qd_sqlite_add_job(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err)
{
    qd_transaction sql = qd_sqlite_grow(records, err);
    qd_id id = find_by_key(&sql, submission);
    if (!qd_id_is_set(&id))
        id = insert_job(&sql, submission);
    qd_sqlite_get_job(&sql, id.text, job);
    return qd_sqlite_end_with_job(&sql, job);
}

qd_status qd_sqlite_admit_job(qd_records *records, const qd_submission *submission, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    if (!qd_sql(&sql, "SELECT 1 FROM jobs WHERE idempotency_key = ?1", QD_TEXT(submission->key)))
        refuse_if_full(&sql, submission);
    return qd_sql_end(&sql);
}

qd_status qd_sqlite_find_job(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    qd_id id = find_by_key(&sql, submission);
    qd_sqlite_get_job(&sql, id.text, job);
    return qd_sqlite_end_with_job(&sql, job);
}
