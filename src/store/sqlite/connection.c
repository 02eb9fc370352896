#include "store/sqlite/connection.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum {
    /* Only a backup or an operator's shell competes for the file. */
    BUSY_TIMEOUT_MS = 5000
};

static qd_status status_of(int code, int system_error)
{
    switch (code) {
    case SQLITE_FULL:
        return QD_DISK_FULL;
    case SQLITE_NOMEM:
        return QD_OUT_OF_MEMORY;
    case SQLITE_BUSY:
        return QD_UNAVAILABLE;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return QD_DAMAGED;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        /* SQLite calls a disk full only when a write finds it so, and knows nothing of quotas. */
        return system_error == ENOSPC || system_error == EDQUOT ? QD_DISK_FULL : QD_IO_ERROR;
    default:
        return QD_IO_ERROR;
    }
}

static qd_status fail(const qd_connection *connection, int code, qd_error *err)
{
    qd_status status = status_of(code, errno); /* sqlite3_system_errno does not hear of a commit that fails. */
    return qd_fail(err, status, "the database failed: %s", sqlite3_errmsg(connection->database));
}

static void now_ms(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    (void)arguments;
    sqlite3_result_int64(call, qd_timestamp_now());
}

qd_status qd_connection_open(qd_connection *connection, const char *path, bool writes, qd_error *err)
{
    *connection = (qd_connection){.lock = PTHREAD_MUTEX_INITIALIZER};
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (writes ? SQLITE_OPEN_CREATE : 0);
    int code = sqlite3_open_v2(path, &connection->database, flags, NULL);
    /* As a deterministic function it is called once for a statement, and can bound a search of an index. */
    if (code == SQLITE_OK)
        code = sqlite3_create_function(connection->database, "now_ms", 0, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                                       now_ms, NULL, NULL);
    if (code != SQLITE_OK)
        return fail(connection, code, err);
    sqlite3_busy_timeout(connection->database, BUSY_TIMEOUT_MS);
    /* A container's root may be read-only, and then there is no folder for SQLite's temporary files. */
    QD_TRY(qd_connection_run(connection, "PRAGMA temp_store = MEMORY", err));
    /* Wiping what is deleted would write as much again, which a full disk has no room for. */
    const char *settings = "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST";
    return qd_connection_run(connection, writes ? settings : "PRAGMA query_only = ON", err);
}

void qd_connection_close(qd_connection *connection)
{
    for (sqlite3_stmt *kept; connection->database && (kept = sqlite3_next_stmt(connection->database, NULL));)
        sqlite3_finalize(kept);
    sqlite3_close(connection->database);
    connection->database = NULL;
}

qd_status qd_connection_run(qd_connection *connection, const char *script, qd_error *err)
{
    int code = sqlite3_exec(connection->database, script, NULL, NULL, NULL);
    return code == SQLITE_OK ? QD_OK : fail(connection, code, err);
}

bool qd_connection_rewind_log(qd_connection *connection, int64_t bytes)
{
    struct stat log;
    return stat(sqlite3_filename_wal(sqlite3_db_filename(connection->database, "main")), &log) == 0 &&
           log.st_size >= bytes &&
           sqlite3_wal_checkpoint_v2(connection->database, "main", SQLITE_CHECKPOINT_RESTART, NULL, NULL) == SQLITE_OK;
}

static void finish_statement(qd_connection *connection)
{
    if (!connection->statement)
        return;
    sqlite3_reset(connection->statement);
    sqlite3_clear_bindings(connection->statement);
    connection->statement = NULL;
}

/* Compiling a statement takes far longer than running it, and each inference request runs three. */
static int find_or_prepare(sqlite3 *database, const char *text, sqlite3_stmt **statement)
{
    for (*statement = NULL; (*statement = sqlite3_next_stmt(database, *statement));)
        if (strcmp(sqlite3_sql(*statement), text) == 0)
            return SQLITE_OK;
    return sqlite3_prepare_v3(database, text, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
}

void qd_sqlite_script(qd_transaction *sql, const char *script)
{
    finish_statement(sql->connection);
    sql->status = qd_connection_run(sql->connection, script, sql->err);
}

/* Of the transaction that is open, if any. */
static qd_status roll_back(qd_connection *connection, qd_error *err)
{
    return sqlite3_get_autocommit(connection->database) ? QD_OK : qd_connection_run(connection, "ROLLBACK", err);
}

void qd_connection_begin(qd_connection *connection, qd_transaction *sql)
{
    pthread_mutex_lock(&connection->lock);
    sql->connection = connection;
    sql->status = roll_back(connection, sql->err); /* The last one may have had no memory to roll back with. */
    qd_sql_run(sql, qd_sql_mode_writes(sql->mode) ? "BEGIN IMMEDIATE" : "BEGIN", NULL);
}

void qd_sqlite_end(qd_transaction *sql)
{
    qd_connection *connection = sql->connection;
    qd_sql_run(sql, "COMMIT", NULL);
    finish_statement(connection);
    qd_error ignored;
    roll_back(connection, &ignored);
    pthread_mutex_unlock(&connection->lock);
}

static int bind(sqlite3_stmt *statement, int position, const qd_sql_value *value)
{
    switch (value->type) {
    case QD_SQL_TEXT:
        /* A copy is made because later rows may be read when the caller's text is gone. */
        return sqlite3_bind_text(statement, position, value->text, -1,
                                 SQLITE_TRANSIENT); /* NOLINT(performance-no-int-to-ptr) */
    case QD_SQL_REAL:
        return sqlite3_bind_double(statement, position, value->real);
    default:
        return sqlite3_bind_int64(statement, position, value->integer);
    }
}

bool qd_sqlite_run(qd_transaction *sql, const char *text, const qd_sql_value *values)
{
    qd_connection *connection = sql->connection;
    finish_statement(connection);
    int code = find_or_prepare(connection->database, text, &connection->statement);
    for (int i = 0; code == SQLITE_OK && values[i].type != QD_SQL_END; i++)
        code = bind(connection->statement, i + 1, &values[i]);
    if (code != SQLITE_OK)
        sql->status = fail(connection, code, sql->err);
    return qd_sql_next(sql);
}

static sqlite3_stmt *statement_of(const qd_transaction *sql)
{
    const qd_connection *connection = sql->connection;
    return connection->statement;
}

bool qd_sqlite_next(qd_transaction *sql)
{
    errno = 0;
    int code = sqlite3_step(statement_of(sql));
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        sql->status = fail(sql->connection, code, sql->err);
    return code == SQLITE_ROW;
}

/* SQLite may have to allocate a text that it gives. */
static const char *check_text(qd_transaction *sql, const char *text)
{
    if (!text)
        qd_sql_fail(sql, QD_OUT_OF_MEMORY, "out of memory");
    return text;
}

const char *qd_sqlite_column_name(qd_transaction *sql, int column)
{
    if (column >= sqlite3_column_count(statement_of(sql)))
        return NULL;
    return check_text(sql, sqlite3_column_name(statement_of(sql), column));
}

const char *qd_sqlite_text(qd_transaction *sql, int column)
{
    if (sqlite3_column_type(statement_of(sql), column) == SQLITE_NULL)
        return NULL;
    return check_text(sql, (const char *)sqlite3_column_text(statement_of(sql), column));
}

int64_t qd_sqlite_integer(qd_transaction *sql, int column)
{
    return sqlite3_column_int64(statement_of(sql), column);
}

double qd_sqlite_real(qd_transaction *sql, int column)
{
    return sqlite3_column_double(statement_of(sql), column);
}
