/* The records of blobs. A file's id has at most one blob that is not condemned, and that one has its bytes. */
#include "store/sql/tables.h"

#define COLUMNS "kind, id, copy, sequence"
#define IS_LIVE "kind = ?1 AND id = ?2 AND NOT is_condemned"
#define IS_RECORDED "EXISTS (SELECT 1 FROM files WHERE files.kind = blobs.kind AND files.id = blobs.id)"

static qd_blob read_blob(qd_transaction *sql)
{
    return (qd_blob){qd_sql_kind(sql, 0), qd_sql_id(sql, 1), qd_sql_integer(sql, 2), qd_sql_integer(sql, 3)};
}

static qd_transaction begin_with_lock(qd_records *records, qd_sql_mode mode, const qd_id *id, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, mode, err);
    qd_sql_lock(&sql, QD_LOCK_FILE, id->text);
    return sql;
}

static qd_status hold(qd_records *records, const qd_file_record *file, int64_t hold_ms, qd_blob *blob, qd_error *err)
{
    qd_transaction sql = begin_with_lock(records, QD_SQL_GROW, &file->id, err);
    if (qd_sql(&sql,
               "INSERT INTO blobs (kind, id, copy, holders, due_at) "
               "VALUES (?1, ?2, (SELECT coalesce(max(copy) + 1, 0) FROM blobs WHERE kind = ?1 AND id = ?2), 1, "
               "now_ms() + ?3) "
               "ON CONFLICT (kind, id) WHERE NOT is_condemned "
               "DO UPDATE SET holders = blobs.holders + 1, due_at = excluded.due_at RETURNING " COLUMNS,
               QD_TEXT(qd_file_kind_name(file->kind)), QD_TEXT(file->id.text), QD_INTEGER(hold_ms)))
        *blob = read_blob(&sql);
    return qd_sql_end(&sql);
}

static qd_status release(qd_records *records, const qd_blob *blob, qd_error *err)
{
    qd_transaction sql = begin_with_lock(records, QD_SQL_WRITE, &blob->id, err);
    qd_sql(&sql,
           "UPDATE blobs SET holders = holders - 1, "
           "due_at = CASE WHEN holders > 1 THEN due_at WHEN " IS_RECORDED " THEN NULL ELSE 0 END "
           "WHERE sequence = ?1 AND holders > 0",
           QD_INTEGER(blob->sequence));
    return qd_sql_end(&sql);
}

void qd_sql_check_blob(qd_transaction *sql, const qd_file_record *file)
{
    if (!qd_sql(sql, "SELECT 1 FROM blobs WHERE sequence = ?1 AND NOT is_condemned", QD_INTEGER(file->blob)))
        qd_sql_fail(sql, QD_UNAVAILABLE, "storing the %s took so long that it was given up: try again",
                    qd_file_kind_name(file->kind));
}

void qd_sql_abandon_blob(qd_transaction *sql, qd_file_kind kind, const char *id)
{
    qd_sql(sql, "UPDATE blobs SET due_at = 0 WHERE " IS_LIVE " AND holders = 0", QD_TEXT(qd_file_kind_name(kind)),
           QD_TEXT(id));
}

static qd_status find(qd_records *records, qd_file_kind kind, const char *id, qd_blob *blob, qd_error *err)
{
    const char *noun = qd_file_kind_name(kind);
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    if (qd_sql(&sql, "SELECT " COLUMNS " FROM blobs WHERE " IS_LIVE " AND " IS_RECORDED, QD_TEXT(noun), QD_TEXT(id)))
        *blob = read_blob(&sql);
    else
        qd_sql_fail(&sql, QD_NOT_FOUND, "no %s has the id '%s'", noun, id);
    return qd_sql_end(&sql);
}

static qd_status find_due(qd_records *records, qd_blob *blob, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    if (qd_sql_run(&sql, "SELECT " COLUMNS " FROM blobs WHERE due_at <= now_ms() LIMIT 1", NULL))
        *blob = read_blob(&sql);
    else
        qd_sql_fail(&sql, QD_NOT_FOUND, "every blob is wanted");
    return qd_sql_end(&sql);
}

/* Leaves the blob no longer due, and says whether it has condemned it. */
static bool judge(qd_transaction *sql, const qd_blob *blob, int64_t retry_ms)
{
    if (qd_sql(sql,
               "UPDATE blobs SET is_condemned = TRUE, holders = 0, removers = removers + 1, due_at = now_ms() + ?2 "
               "WHERE sequence = ?1 AND due_at <= now_ms() AND (is_condemned OR NOT " IS_RECORDED ") RETURNING 1",
               QD_INTEGER(blob->sequence), QD_INTEGER(retry_ms)))
        return true;
    /* Unless a rival has seen to it, its holder recorded the file, and was lost before it let go. */
    qd_sql(sql,
           "UPDATE blobs SET holders = 0, due_at = NULL "
           "WHERE sequence = ?1 AND due_at <= now_ms() AND NOT is_condemned AND " IS_RECORDED,
           QD_INTEGER(blob->sequence));
    return false;
}

static qd_status condemn(qd_records *records, int64_t retry_ms, qd_blob *blob, qd_error *err)
{
    for (bool is_condemned = false; !is_condemned;) {
        QD_TRY(find_due(records, blob, err));
        qd_transaction sql = begin_with_lock(records, QD_SQL_WRITE, &blob->id, err);
        is_condemned = judge(&sql, blob, retry_ms);
        QD_TRY(qd_sql_end(&sql));
    }
    return QD_OK;
}

/* If it was given out more than once, an earlier remover may only have stalled. The row stays then, and with it the
 * copy's number. */
static qd_status forget(qd_records *records, const qd_blob *blob, qd_error *err)
{
    qd_transaction sql = begin_with_lock(records, QD_SQL_WRITE, &blob->id, err);
    qd_sql(&sql, "DELETE FROM blobs WHERE sequence = ?1 AND removers = 1", QD_INTEGER(blob->sequence));
    qd_sql(&sql, "UPDATE blobs SET due_at = NULL WHERE sequence = ?1", QD_INTEGER(blob->sequence));
    return qd_sql_end(&sql);
}

static qd_status adopt(qd_records *records, const qd_blob *blob, qd_error *err)
{
    const qd_sql_value key[] = {
        QD_TEXT(qd_file_kind_name(blob->kind)), QD_TEXT(blob->id.text), QD_INTEGER(blob->copy), {0}};
    qd_status known = qd_sql_look(
        records,
        "SELECT 1 FROM blobs WHERE kind = ?1 AND id = ?2 AND copy = ?3 AND (NOT is_condemned OR due_at IS NOT NULL)",
        key, err);
    if (known != QD_NOT_FOUND)
        return known;
    qd_transaction sql = begin_with_lock(records, QD_SQL_WRITE, &blob->id, err);
    qd_sql_run(&sql,
               "INSERT INTO blobs (kind, id, copy, is_condemned, due_at) VALUES (?1, ?2, ?3, TRUE, 0) "
               "ON CONFLICT (kind, id, copy) DO UPDATE SET due_at = 0 WHERE blobs.is_condemned",
               key);
    return qd_sql_end(&sql);
}

const qd_blob_records qd_sql_blobs = {
    .hold = hold,
    .release = release,
    .find = find,
    .condemn = condemn,
    .forget = forget,
    .adopt = adopt,
};
