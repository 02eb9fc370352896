/* The schema, as the steps that led to it from the drivers' foundations. */
#include <inttypes.h>

#include "base/numbers.h"
#include "store/sql/driver.h"

/* Each entry makes the next format, in SQL that both databases take: the types are BIGINT, TEXT and BOOLEAN.
 * Add entries; never change one that has been released. A new table also goes in the list in copy.c. */
static const char *const migrations[] = {
    /* In this order, a worker with no GPU starts past all the jobs that need one. */
    "ALTER TABLE jobs ADD needs_gpu BOOLEAN NOT NULL DEFAULT FALSE;"
    "UPDATE jobs SET needs_gpu = TRUE WHERE state IN ('queued', 'running') AND config LIKE '%\"device\":\"cuda\"%';"
    "CREATE INDEX queued_jobs ON jobs (state, needs_gpu DESC, sequence) WHERE state = 'queued';",

    /* A callback has all that it needs, so that it outlives its job. */
    "CREATE TABLE outbox ("
    "  job TEXT PRIMARY KEY,"
    "  url TEXT NOT NULL,"
    "  receiver TEXT NOT NULL,"
    "  body TEXT NOT NULL,"
    "  tries BIGINT NOT NULL DEFAULT 0,"
    "  created_at BIGINT NOT NULL,"
    "  due_at BIGINT NOT NULL);"
    "CREATE INDEX due_callbacks ON outbox (due_at);"
    "CREATE TABLE secrets ("
    "  purpose TEXT PRIMARY KEY,"
    "  secret TEXT NOT NULL);",

    /* It is not copied: each database has its own. */
    "CREATE TABLE store_identity (only_row BIGINT PRIMARY KEY, id TEXT NOT NULL, is_paired BOOLEAN NOT NULL);",
};

static const int64_t newest = QD_FOUNDATION_FORMAT + QD_COUNT(migrations);

static int64_t read_format(qd_transaction *sql)
{
    int64_t format = sql->status == QD_OK ? sql->database->driver->read_format(sql) : 0;
    if (format < 0 || format > newest)
        qd_sql_fail(sql, QD_UNSUPPORTED,
                    "it has format %" PRId64 ", and this quantd reads up to format %" PRId64 ": run a newer quantd",
                    format, newest);
    return format;
}

qd_status qd_database_check_format(qd_database *database, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(&database->records, QD_SQL_READ, err);
    int64_t format = read_format(&sql);
    if (format < newest)
        qd_sql_fail(&sql, QD_UNSUPPORTED,
                    "it has format %" PRId64 ": start the service on it once, which brings it to format %" PRId64,
                    format, newest);
    return qd_sql_end(&sql);
}

static void upgrade(qd_transaction *sql, int64_t format)
{
    const qd_sql_driver *driver = sql->database->driver;
    if (format < QD_FOUNDATION_FORMAT)
        driver->lay_foundation(sql, format);
    for (int64_t step = QD_MAX(format, QD_FOUNDATION_FORMAT); step < newest; step++)
        qd_sql_script(sql, migrations[step - QD_FOUNDATION_FORMAT]);
    if (sql->status == QD_OK)
        driver->write_format(sql, newest);
}

qd_status qd_database_migrate(qd_database *database, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(&database->records, QD_SQL_REBUILD, err);
    int64_t format = read_format(&sql);
    if (sql.status == QD_OK && format < newest)
        upgrade(&sql, format);
    return qd_sql_end(&sql);
}
