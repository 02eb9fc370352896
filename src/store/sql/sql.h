/* Transactions, in the SQL that SQLite and PostgreSQL share. Failure is sticky: after the first one every statement
 * does nothing and finds no row, so a transaction reads as a plain run of statements, and its end gives the verdict.
 *
 * SQLite runs one writer at a time. PostgreSQL runs many, and each statement sees what others have committed before it.
 * So a writer locks whatever it decides by: a row with QD_FOR_UPDATE, and anything else with qd_sql_lock. */
#ifndef QD_STORE_SQL_SQL_H
#define QD_STORE_SQL_SQL_H

#include "store/records.h"

typedef enum qd_sql_mode {
    QD_SQL_READ,    /* Each statement may see a later state than the last. */
    QD_SQL_SURVEY,  /* Reads one state, for as long as that takes. */
    QD_SQL_WRITE,   /* On a full disk it draws on the reserve. */
    QD_SQL_GROW,    /* Writes what leads to more being stored, so on a full disk it fails. */
    QD_SQL_REBUILD, /* Writes for as long as that takes. */
} qd_sql_mode;

static inline bool qd_sql_mode_writes(qd_sql_mode mode)
{
    return mode != QD_SQL_READ && mode != QD_SQL_SURVEY;
}

typedef struct qd_transaction {
    struct qd_database *database;
    qd_sql_mode mode;
    void *connection; /* The driver's. */
    qd_status status;
    qd_error *err;
    bool is_fleeting; /* Whether a crash of the database may undo it, so that its commit need not wait for a disk. */

    /* What is announced once it has committed. */
    qd_id moved_job; /* To those who wait for that job. */
    bool has_work;   /* To the workers: a job has been queued or cancelled. */
} qd_transaction;

qd_transaction qd_sql_begin(qd_records *records, qd_sql_mode mode, qd_error *err);

/* Commits or, if anything failed, rolls back. */
qd_status qd_sql_end(qd_transaction *sql);

/* Fails the transaction, unless it has failed already. */
void qd_sql_fail(qd_transaction *sql, qd_status status, const char *format, ...) QD_PRINTF(3, 4);

typedef struct qd_sql_value {
    enum {
        QD_SQL_END, /* Of a list. */
        QD_SQL_TEXT,
        QD_SQL_INTEGER,
        QD_SQL_REAL,
        QD_SQL_BOOLEAN,
    } type;
    union {
        const char *text; /* NULL is SQL's NULL. */
        int64_t integer;
        double real;
    };
} qd_sql_value;

#define QD_TEXT(value) ((qd_sql_value){QD_SQL_TEXT, .text = (value)})
#define QD_INTEGER(value) ((qd_sql_value){QD_SQL_INTEGER, .integer = (value)})
#define QD_REAL(value) ((qd_sql_value){QD_SQL_REAL, .real = (value)})
#define QD_BOOLEAN(value) ((qd_sql_value){QD_SQL_BOOLEAN, .integer = (value)})

/* A part of a statement that SQLite takes for a comment. */
#define QD_IF_POSTGRES(text) " /*{" text "}*/ "

/* Both end a SELECT, and lock its rows until the transaction ends. The second passes over those that are locked. */
#define QD_FOR_UPDATE QD_IF_POSTGRES("FOR UPDATE")
#define QD_SKIP_LOCKED QD_IF_POSTGRES("FOR UPDATE SKIP LOCKED")

/* Runs one statement with values for ?1, ?2 and so on, and yields whether it has a row. It may call now_ms(), which
 * gives a qd_timestamp on the database's clock. */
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

/* Locks are taken in this order, with a job's row before any file, so that no two writers wait for each other.
 * Processes of different releases know a kind by its number. */
typedef enum qd_sql_lock_kind {
    QD_LOCK_SCHEMA, /* Its name is "". */
    QD_LOCK_KEY,    /* An idempotency key. */
    QD_LOCK_FILE,   /* An id: its file, its blobs, and which jobs and names have it. Several go in order of id. */
    QD_LOCK_NAME,   /* A name and its versions. */
    QD_LOCK_QUEUE,  /* The room in the queue. Its name is "". */
} qd_sql_lock_kind;

/* Keeps other writers from the same lock until the transaction ends. What it stands for need not exist. */
void qd_sql_lock(qd_transaction *sql, qd_sql_lock_kind kind, const char *name);

#endif
