/* The records of models and datasets. */
#include <stdlib.h>
#include <string.h>

#include "store/sql/tables.h"

#define SELECT_FILES "SELECT id, bytes, created_at, sequence FROM files "

qd_file_kind qd_sql_kind(qd_transaction *sql, int column)
{
    return strcmp(qd_sql_text(sql, column), qd_file_kind_name(QD_MODEL_FILE)) == 0 ? QD_MODEL_FILE : QD_DATASET_FILE;
}

static int compare_ids(const void *first, const void *second)
{
    return strcmp(((const qd_id *)first)->text, ((const qd_id *)second)->text);
}

void qd_sql_lock_files(qd_transaction *sql, qd_id *ids, size_t count)
{
    qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t i = 0; i < count; i++)
        if (qd_id_is_set(&ids[i]))
            qd_sql_lock(sql, QD_LOCK_FILE, ids[i].text);
}

static qd_file_record read_file(qd_transaction *sql, qd_file_kind kind)
{
    return (qd_file_record){
        .kind = kind,
        .id = qd_sql_id(sql, 0),
        .bytes = qd_sql_integer(sql, 1),
        .created_at = qd_sql_integer(sql, 2),
        .sequence = qd_sql_integer(sql, 3),
    };
}

void qd_sql_get_file(qd_transaction *sql, qd_file_kind kind, const char *id, qd_file_record *file)
{
    const char *noun = qd_file_kind_name(kind);
    if (qd_sql(sql, SELECT_FILES "WHERE kind = ?1 AND id = ?2", QD_TEXT(noun), QD_TEXT(id)))
        *file = read_file(sql, kind);
    else
        qd_sql_fail(sql, QD_NOT_FOUND, "no %s has the id '%s'", noun, id);
}

bool qd_sql_add_file(qd_transaction *sql, qd_file_record *file)
{
    qd_sql_check_blob(sql, file);
    bool created =
        qd_sql(sql,
               "INSERT INTO files (kind, id, bytes, is_kept, created_at) VALUES (?1, ?2, ?3, FALSE, now_ms()) "
               "ON CONFLICT DO NOTHING RETURNING 1",
               QD_TEXT(qd_file_kind_name(file->kind)), QD_TEXT(file->id.text), QD_INTEGER(file->bytes));
    qd_sql_get_file(sql, file->kind, file->id.text, file);
    return created;
}

void qd_sql_keep_file(qd_transaction *sql, const qd_file_record *file)
{
    qd_sql(sql, "UPDATE files SET is_kept = TRUE, released_at = NULL WHERE sequence = ?1 AND NOT is_kept",
           QD_INTEGER(file->sequence));
}

void qd_sql_release_file(qd_transaction *sql, qd_file_kind kind, const qd_id *id, qd_timestamp ended_at)
{
    qd_sql(sql,
           "UPDATE files SET released_at = ?3 WHERE kind = ?1 AND id = ?2 AND NOT is_kept AND coalesce(released_at, 0) "
           "< ?3",
           QD_TEXT(qd_file_kind_name(kind)), QD_TEXT(id->text), QD_INTEGER(ended_at));
}

static qd_status add_file(qd_records *records, qd_file_record *file, bool *created, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    qd_sql_lock(&sql, QD_LOCK_FILE, file->id.text);
    *created = qd_sql_add_file(&sql, file);
    qd_sql_keep_file(&sql, file);
    return qd_sql_end(&sql);
}

static qd_status get_file(qd_records *records, qd_file_kind kind, const char *id, qd_file_record *file, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    qd_sql_get_file(&sql, kind, id, file);
    return qd_sql_end(&sql);
}

static qd_status list_files(qd_records *records, qd_file_kind kind, qd_page page, qd_file_visitor *visit, void *context,
                            qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    bool found = qd_sql(&sql, SELECT_FILES "WHERE kind = ?3" QD_AND_IN_PAGE("sequence"), QD_INTEGER(page.before),
                        QD_INTEGER(page.limit), QD_TEXT(qd_file_kind_name(kind)));
    for (; found; found = qd_sql_next(&sql)) {
        qd_file_record file = read_file(&sql, kind);
        visit(context, &file);
    }
    return qd_sql_end(&sql);
}

static void refuse_if_a_job_reads(qd_transaction *sql, qd_file_kind kind, const char *id)
{
    if (qd_sql(sql,
               "SELECT id FROM jobs WHERE state IN ('queued', 'running') AND ?1 IN (model, calibration, validation) "
               "LIMIT 1",
               QD_TEXT(id)))
        qd_sql_fail(sql, QD_CONFLICT, "job %s uses this %s: cancel the job or wait for it to end", qd_sql_text(sql, 0),
                    qd_file_kind_name(kind));
}

static void remove_versions(qd_transaction *sql, const char *model)
{
    if (qd_sql(sql, "SELECT name FROM versions JOIN names USING (name) WHERE model = ?1 AND version = last_version",
               QD_TEXT(model)))
        qd_sql_fail(sql, QD_CONFLICT, "the name '%s' points at this model: delete the name or point it at another",
                    qd_sql_text(sql, 0));
    qd_sql(sql, "DELETE FROM versions WHERE model = ?1", QD_TEXT(model));
}

static void delete_file(qd_transaction *sql, qd_file_kind kind, const char *id)
{
    qd_sql(sql, "DELETE FROM files WHERE kind = ?1 AND id = ?2", QD_TEXT(qd_file_kind_name(kind)), QD_TEXT(id));
    qd_sql_abandon_blob(sql, kind, id);
}

static qd_status remove_file(qd_records *records, qd_file_kind kind, const char *id, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    qd_sql_lock(&sql, QD_LOCK_FILE, id);
    qd_file_record file = {0};
    qd_sql_get_file(&sql, kind, id, &file);
    refuse_if_a_job_reads(&sql, kind, id);
    if (kind == QD_MODEL_FILE)
        remove_versions(&sql, id);
    delete_file(&sql, kind, id);
    return qd_sql_end(&sql);
}

#define JOBS_WITH(column) "SELECT 1 FROM jobs WHERE " column " = ?1"

/* A job that still has the file will release it again when it is removed. */
static void delete_unless_a_job_has(qd_transaction *sql, qd_file_kind kind, qd_id id)
{
    const char *query = kind == QD_MODEL_FILE
                            ? JOBS_WITH("model") " UNION ALL " JOBS_WITH("result") " LIMIT 1"
                            : JOBS_WITH("calibration") " UNION ALL " JOBS_WITH("validation") " LIMIT 1";
    if (qd_sql(sql, query, QD_TEXT(id.text)))
        qd_sql(sql, "UPDATE files SET released_at = NULL WHERE kind = ?1 AND id = ?2", QD_TEXT(qd_file_kind_name(kind)),
               QD_TEXT(id.text));
    else
        delete_file(sql, kind, id.text);
}

#define IS_EXPIRED "released_at <= now_ms() - ?1"

/* Until its lock is taken, a rival may still keep the file or see to it. */
static void expire_unless_spared(qd_transaction *sql, qd_file_kind kind, qd_id id, int64_t age_ms)
{
    qd_sql_lock(sql, QD_LOCK_FILE, id.text);
    if (qd_sql(sql, "SELECT 1 FROM files WHERE " IS_EXPIRED " AND kind = ?2 AND id = ?3", QD_INTEGER(age_ms),
               QD_TEXT(qd_file_kind_name(kind)), QD_TEXT(id.text)))
        delete_unless_a_job_has(sql, kind, id);
}

static qd_status expire_file(qd_records *records, int64_t age_ms, qd_error *err)
{
    const char *query = "SELECT kind, id FROM files WHERE " IS_EXPIRED " LIMIT 1";
    const qd_sql_value age[] = {QD_INTEGER(age_ms), {0}};
    QD_TRY(qd_sql_look(records, query, age, err));
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    if (qd_sql_run(&sql, query, age))
        expire_unless_spared(&sql, qd_sql_kind(&sql, 0), qd_sql_id(&sql, 1), age_ms);
    else
        qd_sql_fail_idle(&sql);
    return qd_sql_end(&sql);
}

const qd_file_records qd_sql_files = {
    .add = add_file,
    .get = get_file,
    .list = list_files,
    .remove = remove_file,
    .expire = expire_file,
};
