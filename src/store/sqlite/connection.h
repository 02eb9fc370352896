/* One connection to a SQLite database, and the statements of a transaction on it. */
#ifndef QD_STORE_SQLITE_CONNECTION_H
#define QD_STORE_SQLITE_CONNECTION_H

#include <pthread.h>
#include <sqlite3.h>

#include "store/sql/sql.h"

typedef struct qd_connection {
    sqlite3 *database;
    sqlite3_stmt *statement; /* The last one; its row is the current row. */
    pthread_mutex_t lock;    /* Held for the length of a transaction. */
} qd_connection;

/* Only one that writes may create the file. The connection must be closed even if this fails. */
qd_status qd_connection_open(qd_connection *connection, const char *path, bool writes, qd_error *err);
void qd_connection_close(qd_connection *connection);

/* Runs statements outside any transaction. */
qd_status qd_connection_run(qd_connection *connection, const char *script, qd_error *err);

/* Between transactions: empties the write-ahead log into the database, so that the next one writes over it. True if
 * that worked and the log's file has at least `bytes`, for which the disk then needs no room. */
bool qd_connection_rewind_log(qd_connection *connection, int64_t bytes);

/* Waits for the connection, and gives it to the transaction. */
void qd_connection_begin(qd_connection *connection, qd_transaction *sql);

/* Members of the driver. */
void qd_sqlite_end(qd_transaction *sql);
bool qd_sqlite_run(qd_transaction *sql, const char *text, const qd_sql_value *values);
bool qd_sqlite_next(qd_transaction *sql);
void qd_sqlite_script(qd_transaction *sql, const char *script);
const char *qd_sqlite_column_name(qd_transaction *sql, int column);
const char *qd_sqlite_text(qd_transaction *sql, int column);
int64_t qd_sqlite_integer(qd_transaction *sql, int column);
double qd_sqlite_real(qd_transaction *sql, int column);

#endif
