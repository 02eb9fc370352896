/* The driver for PostgreSQL. */
#include <stdio.h>
#include <stdlib.h>

#include "store/postgres/links.h"
#include "store/postgres/listener.h"
#include "store/postgres/schema.h"
#include "store/sql/driver.h"

typedef struct database {
    qd_database base;
    char *url;
    qd_pg_links links;
    qd_pg_listener listeners[QD_TOPIC_COUNT];
} database;

static database *database_of(const qd_transaction *sql)
{
    return (database *)sql->database;
}

/* Transactions */

#define BEGIN_TO_WRITE "BEGIN ISOLATION LEVEL READ COMMITTED;"
#define LIFT_LIMITS "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '1min'"

/* In QD_SQL_READ each statement is a transaction of its own, which saves two round trips. */
static const char *const openings[] = {
    [QD_SQL_SURVEY] = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" LIFT_LIMITS,
    [QD_SQL_WRITE] = BEGIN_TO_WRITE,
    [QD_SQL_GROW] = BEGIN_TO_WRITE,
    [QD_SQL_REBUILD] = BEGIN_TO_WRITE LIFT_LIMITS,
};

static bool connect_anew(qd_transaction *sql)
{
    sql->status = qd_pg_link_connect(sql->connection, database_of(sql)->url, sql->err);
    return sql->status == QD_OK;
}

/* A connection that was closed while it lay idle shows that only when it is used. So a step that can have changed
 * nothing gets a second try, and a restart of the server fails nothing that comes after it. */
static bool deserves_retry(qd_transaction *sql)
{
    return sql->status != QD_OK && qd_pg_link_is_cut(sql->connection) && connect_anew(sql);
}

static void script(qd_transaction *sql, const char *text)
{
    sql->status = qd_pg_link_script(sql->connection, text, sql->err);
}

static void begin(qd_transaction *sql)
{
    qd_pg_link *link = qd_pg_links_take(&database_of(sql)->links);
    sql->connection = link;
    if (!link) {
        qd_sql_fail(sql, QD_UNAVAILABLE, "all %d connections to the database are busy: try again", QD_PG_MAX_LINKS);
        return;
    }
    if ((!link->connection && !connect_anew(sql)) || sql->mode == QD_SQL_READ)
        return;
    script(sql, openings[sql->mode]);
    if (deserves_retry(sql))
        script(sql, openings[sql->mode]);
    link->is_patient = sql->mode == QD_SQL_SURVEY || sql->mode == QD_SQL_REBUILD;
}

/* The announcements travel with the commit. That is never tried again: if its answer is lost, it may have happened. */
static void commit(qd_transaction *sql)
{
    const qd_pg_link *link = sql->connection;
    char id[2 * sizeof sql->moved_job.text];
    char of_job[sizeof id + 64] = "";
    char text[sizeof of_job + 128];
    if (PQescapeStringConn(link->connection, id, sql->moved_job.text, sizeof sql->moved_job.text - 1, NULL) > 0)
        snprintf(of_job, sizeof of_job, "NOTIFY " QD_PG_JOBS_CHANNEL ", '%s';", id);
    snprintf(text, sizeof text, "%s%s%sCOMMIT", of_job, sql->has_work ? "NOTIFY " QD_PG_WORK_CHANNEL ";" : "",
             sql->is_fleeting ? "SET LOCAL synchronous_commit = off;" : "");
    script(sql, text);
    if (sql->status == QD_UNAVAILABLE && qd_sql_mode_writes(sql->mode))
        qd_error_prefix(sql->err, "the change may or may not have been made");
}

static void end(qd_transaction *sql)
{
    if (sql->status == QD_OK && sql->mode != QD_SQL_READ)
        commit(sql);
    if (sql->connection)
        qd_pg_links_return(&database_of(sql)->links, sql->connection);
}

static void lock(qd_transaction *sql, qd_sql_lock_kind kind, const char *name)
{
    qd_sql(sql, "SELECT pg_advisory_xact_lock(hashtextextended('quantd ' || ?1, ?2))", QD_TEXT(name), QD_INTEGER(kind));
}

/* Statements */

static bool has_row(const qd_transaction *sql)
{
    const qd_pg_link *link = sql->connection;
    return sql->status == QD_OK && link->row < PQntuples(link->result);
}

static void execute(qd_transaction *sql, const qd_pg_statement *statement)
{
    sql->status = qd_pg_link_run(sql->connection, statement, sql->err);
    if (sql->mode == QD_SQL_READ && deserves_retry(sql))
        sql->status = qd_pg_link_run(sql->connection, statement, sql->err);
}

static bool run(qd_transaction *sql, const char *text, const qd_sql_value *values)
{
    qd_arena arena = {0};
    qd_pg_statement statement;
    if (qd_pg_statement_make(&arena, text, values, &statement))
        execute(sql, &statement);
    else
        qd_sql_fail(sql, QD_OUT_OF_MEMORY, "out of memory");
    qd_arena_deinit(&arena);
    return has_row(sql);
}

static bool next(qd_transaction *sql)
{
    qd_pg_link *link = sql->connection;
    link->row++;
    return has_row(sql);
}

static const char *column_name(qd_transaction *sql, int column)
{
    const qd_pg_link *link = sql->connection;
    return column < PQnfields(link->result) ? PQfname(link->result, column) : NULL;
}

static const char *read_text(qd_transaction *sql, int column)
{
    const qd_pg_link *link = sql->connection;
    if (!has_row(sql) || PQgetisnull(link->result, link->row, column))
        return NULL;
    const char *text = PQgetvalue(link->result, link->row, column);
    if (PQftype(link->result, column) == QD_PG_BOOLEAN)
        return text[0] == 't' ? "1" : "0";
    return text;
}

static int64_t read_integer(qd_transaction *sql, int column)
{
    return strtoll(qd_sql_text(sql, column), NULL, 10);
}

static double read_real(qd_transaction *sql, int column)
{
    return strtod(qd_sql_text(sql, column), NULL);
}

/* The database as a whole */

static void listen_for(qd_database *base, qd_topic topic)
{
    database *self = (database *)base;
    qd_pg_listener_start(&self->listeners[topic]);
}

static void destroy(qd_database *base)
{
    database *self = (database *)base;
    for (qd_topic topic = 0; topic < QD_TOPIC_COUNT; topic++)
        qd_pg_listener_deinit(&self->listeners[topic]);
    qd_pg_links_deinit(&self->links);
    qd_free(self->url);
    qd_free(self);
}

static const qd_sql_driver driver = {
    .begin = begin,
    .end = end,
    .run = run,
    .next = next,
    .script = script,
    .column_name = column_name,
    .text = read_text,
    .integer = read_integer,
    .real = read_real,
    .read_format = qd_pg_read_format,
    .write_format = qd_pg_write_format,
    .lay_foundation = qd_pg_lay_foundation,
    .verify = qd_pg_verify,
    .destroy = destroy,
    .lock = lock,
    .listen = listen_for,
    .before_copy = qd_pg_before_copy,
    .after_copy = qd_pg_after_copy,
};

static qd_status open_database(const char *url, qd_status (*settle_format)(qd_database *, qd_error *),
                               qd_records **records, qd_error *err)
{
    QD_TRY(qd_pg_check_url(url, err));
    database *self = QD_NEW(database);
    if (!self)
        return qd_fail_memory(err);
    self->url = qd_strdup(url);
    qd_database_init(&self->base, &driver);
    qd_pg_links_init(&self->links);
    for (qd_topic topic = 0; topic < QD_TOPIC_COUNT; topic++)
        qd_pg_listener_init(&self->listeners[topic], self->url, &self->base.news, topic);

    qd_status status = self->url ? settle_format(&self->base, err) : qd_fail_memory(err);
    if (status != QD_OK) {
        destroy(&self->base);
        qd_error_prefix(err, "cannot use PostgreSQL");
        return status;
    }
    *records = &self->base.records;
    return QD_OK;
}

qd_status qd_postgres_records_open(const char *url, qd_records **records, qd_error *err)
{
    return open_database(url, qd_database_migrate, records, err);
}

qd_status qd_postgres_records_inspect(const char *url, qd_records **records, qd_error *err)
{
    return open_database(url, qd_database_check_format, records, err);
}
