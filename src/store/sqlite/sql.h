/* Transactions on SQLite. Failure is sticky: after the first one every statement does nothing and finds no row, so a
 * transaction reads as a plain run of statements, and its end gives the verdict. */
#ifndef QD_STORE_SQLITE_SQL_H
#define QD_STORE_SQLITE_SQL_H

#include <pthread.h>
#include <sqlite3.h>

#include "store/types.h"

typedef struct qd_connection {
    sqlite3 *database;
    bool writes;
    pthread_mutex_t lock; /* Held for the length of a transaction. */
} qd_connection;

/* Only one that writes may create the file. Statements may call now_ms(), which gives a qd_timestamp.
 * The connection must be closed even if this fails. */
qd_status qd_connection_open(qd_connection *connection, const char *path, bool writes, qd_error *err);
void qd_connection_close(qd_connection *connection);

/* Runs statements outside any transaction. */
qd_status qd_connection_run(qd_connection *connection, const char *script, qd_error *err);

/* Between transactions: empties the write-ahead log into the database, so that the next one writes over it. True if
 * that worked and the log's file has at least `bytes`, for which the disk then needs no room. */
bool qd_connection_rewind_log(qd_connection *connection, int64_t bytes);

typedef struct qd_transaction {
    qd_connection *connection;
    sqlite3_stmt *statement; /* The last one; its row is the current row. */
    qd_status status;
    qd_error *err;
} qd_transaction;

qd_transaction qd_sql_begin(qd_connection *connection, qd_error *err);

/* Commits or, if anything failed, rolls back. */
qd_status qd_sql_end(qd_transaction *sql);

/* Fails the transaction, unless it has failed already. */
void qd_sql_fail(qd_transaction *sql, qd_status status, const char *format, ...) QD_PRINTF(3, 4);

typedef struct qd_sql_value {
    int type; /* SQLITE_TEXT and the like; 0 ends a list. */
    union {
        const char *text; /* NULL is SQL's NULL. */
        int64_t integer;
        double real;
    };
} qd_sql_value;

#define QD_TEXT(value) ((qd_sql_value){SQLITE_TEXT, .text = (value)})
#define QD_INTEGER(value) ((qd_sql_value){SQLITE_INTEGER, .integer = (value)})
#define QD_REAL(value) ((qd_sql_value){SQLITE_FLOAT, .real = (value)})

/* Runs one statement with values for ?1, ?2 and so on, and yields whether it has a row. */
#define qd_sql(sql, text, ...) qd_sql_run(sql, text, (const qd_sql_value[]){__VA_ARGS__, {0}})

/* `values` may be NULL. The connection keeps each text compiled, so no value may be spelled into one. */
bool qd_sql_run(qd_transaction *sql, const char *text, const qd_sql_value *values);
bool qd_sql_next(qd_transaction *sql);

/* Runs several statements that take no values. */
void qd_sql_script(qd_transaction *sql, const char *script);

/* Columns of the current row. NULL reads as 0 or "". A text holds until the next row or statement. */
int64_t qd_sql_integer(qd_transaction *sql, int column);
double qd_sql_real(qd_transaction *sql, int column);
const char *qd_sql_text(qd_transaction *sql, int column);
qd_id qd_sql_id(qd_transaction *sql, int column);

#endif
