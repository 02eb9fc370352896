/* Names and their versions. A name exists while it has versions; the highest is the current one. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "store/sql/tables.h"

#define SELECT_VERSIONS "SELECT name, version, model, created_at FROM versions WHERE name = ?1 "

static qd_name_record read_version(qd_transaction *sql)
{
    qd_name_record record = {
        .version = qd_sql_integer(sql, 1),
        .model = qd_sql_id(sql, 2),
        .created_at = qd_sql_integer(sql, 3),
    };
    snprintf(record.name, sizeof record.name, "%s", qd_sql_text(sql, 0));
    return record;
}

static bool find_current(qd_transaction *sql, const char *name, qd_name_record *current)
{
    bool found = qd_sql(sql, SELECT_VERSIONS "ORDER BY version DESC LIMIT 1", QD_TEXT(name));
    if (found)
        *current = read_version(sql);
    return found;
}

static void fail_unknown(qd_transaction *sql, const char *name)
{
    qd_sql_fail(sql, QD_NOT_FOUND, "no model has the name '%s'", name);
}

static void get_current(qd_transaction *sql, const char *name, qd_name_record *current)
{
    if (!find_current(sql, name, current))
        fail_unknown(sql, name);
}

void qd_sql_set_name(qd_transaction *sql, const char *name, const char *model, qd_name_record *current)
{
    qd_file_record file = {0};
    qd_sql_get_file(sql, QD_MODEL_FILE, model, &file);
    qd_sql_keep_file(sql, &file);
    qd_sql_lock(sql, QD_LOCK_NAME, name);
    if (find_current(sql, name, current) && strcmp(current->model.text, model) == 0)
        return;
    qd_sql(sql,
           "INSERT INTO names (name, last_version) VALUES (?1, 1) "
           "ON CONFLICT (name) DO UPDATE SET last_version = names.last_version + 1",
           QD_TEXT(name));
    qd_sql(sql, "INSERT INTO versions SELECT name, last_version, ?2, now_ms() FROM names WHERE name = ?1",
           QD_TEXT(name), QD_TEXT(model));
    get_current(sql, name, current);
}

static qd_status set_name(qd_records *records, const char *name, const char *model, qd_name_record *current,
                          qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    qd_sql_lock(&sql, QD_LOCK_FILE, model);
    qd_sql_set_name(&sql, name, model, current);
    return qd_sql_end(&sql);
}

static qd_status get_name(qd_records *records, const char *name, int64_t version, qd_name_record *found, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    get_current(&sql, name, found);
    if (version != 0) {
        if (qd_sql(&sql, SELECT_VERSIONS "AND version = ?2", QD_TEXT(name), QD_INTEGER(version)))
            *found = read_version(&sql);
        else
            qd_sql_fail(&sql, QD_NOT_FOUND, "the name '%s' has no version %" PRId64, name, version);
    }
    return qd_sql_end(&sql);
}

static qd_status list_names(qd_records *records, qd_page page, qd_name_visitor *visit, void *context, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    for (bool found = qd_sql(&sql,
                             "SELECT names.name, version, model, created_at, names.rowid "
                             "FROM names CROSS JOIN versions WHERE names.rowid < ?1 AND versions.name = names.name "
                             "AND version = (SELECT max(version) FROM versions WHERE name = names.name) "
                             "ORDER BY names.rowid DESC LIMIT ?2",
                             QD_INTEGER(page.before), QD_INTEGER(page.limit));
         found; found = qd_sql_next(&sql)) {
        qd_name_record current = read_version(&sql);
        current.sequence = qd_sql_integer(&sql, 4);
        visit(context, &current);
    }
    return qd_sql_end(&sql);
}

static qd_status list_versions(qd_records *records, const char *name, qd_name_visitor *visit, void *context,
                               qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    bool found = qd_sql(&sql, SELECT_VERSIONS "ORDER BY version", QD_TEXT(name));
    if (!found)
        fail_unknown(&sql, name);
    for (; found; found = qd_sql_next(&sql)) {
        qd_name_record version = read_version(&sql);
        visit(context, &version);
    }
    return qd_sql_end(&sql);
}

static qd_status remove_name(qd_records *records, const char *name, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    qd_sql_lock(&sql, QD_LOCK_NAME, name);
    qd_name_record current;
    get_current(&sql, name, &current);
    qd_sql(&sql, "DELETE FROM versions WHERE name = ?1", QD_TEXT(name));
    return qd_sql_end(&sql);
}

const qd_name_records qd_sql_names = {
    .set = set_name,
    .get = get_name,
    .list = list_names,
    .history = list_versions,
    .remove = remove_name,
};
