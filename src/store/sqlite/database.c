/* The database as a whole: its schema, its connections, and word of jobs that change. */
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "store/sqlite/tables.h"

/* Entry N takes a database from format N to format N + 1. Add entries; never change one that has been released. */
static const char *const migrations[] = {
    "CREATE TABLE files ("
    "  sequence INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  kind TEXT NOT NULL,"
    "  id TEXT NOT NULL,"
    "  bytes INTEGER NOT NULL,"
    "  created_at INTEGER NOT NULL,"
    "  UNIQUE (kind, id));"
    "CREATE INDEX files_by_kind ON files (kind, sequence);"

    /* A row of `names` outlives its versions, so that a number is never given twice. */
    "CREATE TABLE names ("
    "  name TEXT PRIMARY KEY,"
    "  last_version INTEGER NOT NULL);"
    "CREATE TABLE versions ("
    "  name TEXT NOT NULL REFERENCES names,"
    "  version INTEGER NOT NULL,"
    "  model TEXT NOT NULL,"
    "  created_at INTEGER NOT NULL,"
    "  PRIMARY KEY (name, version));"
    "CREATE INDEX versions_by_model ON versions (model);"

    "CREATE TABLE jobs ("
    "  sequence INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  id TEXT NOT NULL UNIQUE,"
    "  model TEXT NOT NULL,"
    "  calibration TEXT NOT NULL,"
    "  validation TEXT NOT NULL,"
    "  config TEXT NOT NULL,"
    "  name TEXT,"
    "  idempotency_key TEXT UNIQUE,"
    "  fingerprint TEXT,"
    "  state TEXT NOT NULL DEFAULT 'queued',"
    "  stage TEXT,"
    "  progress REAL NOT NULL DEFAULT 0,"
    "  attempts INTEGER NOT NULL DEFAULT 0,"
    "  claims INTEGER NOT NULL DEFAULT 0,"
    "  result TEXT,"
    "  version INTEGER,"
    "  error_code TEXT,"
    "  error_detail TEXT,"
    "  created_at INTEGER NOT NULL,"
    "  started_at INTEGER,"
    "  finished_at INTEGER);"
    "CREATE INDEX jobs_by_state ON jobs (state, sequence);"
    "CREATE TABLE tags ("
    "  tag TEXT NOT NULL,"
    "  job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,"
    "  PRIMARY KEY (tag, job));"
    "CREATE INDEX tags_by_job ON tags (job);"
    "CREATE TABLE reports ("
    "  job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,"
    "  report TEXT NOT NULL);",
};

typedef struct database {
    qd_records records;
    qd_connection writer;
    qd_connection reader;

    pthread_mutex_t lock; /* Of the rest. */
    pthread_cond_t announced;
    uint64_t announcements;
} database;

static database *database_of(qd_records *records)
{
    return (database *)records;
}

qd_transaction qd_sqlite_read(qd_records *records, qd_error *err)
{
    return qd_sql_begin(&database_of(records)->reader, err);
}

qd_transaction qd_sqlite_write(qd_records *records, qd_error *err)
{
    return qd_sql_begin(&database_of(records)->writer, err);
}

void qd_sqlite_announce(qd_records *records)
{
    database *self = database_of(records);
    pthread_mutex_lock(&self->lock);
    self->announcements++;
    pthread_cond_broadcast(&self->announced);
    pthread_mutex_unlock(&self->lock);
}

qd_status qd_sqlite_end_and_announce(qd_records *records, qd_transaction *sql)
{
    QD_TRY(qd_sql_end(sql));
    qd_sqlite_announce(records);
    return QD_OK;
}

uint64_t qd_sqlite_announcements(qd_records *records)
{
    database *self = database_of(records);
    pthread_mutex_lock(&self->lock);
    uint64_t announcements = self->announcements;
    pthread_mutex_unlock(&self->lock);
    return announcements;
}

bool qd_sqlite_await_announcement(qd_records *records, uint64_t seen, double deadline_ms)
{
    database *self = database_of(records);
    int64_t whole_ms = (int64_t)deadline_ms;
    struct timespec deadline = {.tv_sec = whole_ms / 1000, .tv_nsec = whole_ms % 1000 * 1000000};
    bool in_time = true;
    pthread_mutex_lock(&self->lock);
    while (in_time && self->announcements == seen)
        in_time = pthread_cond_clockwait(&self->announced, &self->lock, CLOCK_MONOTONIC, &deadline) == 0;
    pthread_mutex_unlock(&self->lock);
    return in_time;
}

static qd_status migrate(database *self, qd_error *err)
{
    const int64_t newest = QD_COUNT(migrations);
    qd_transaction sql = qd_sql_begin(&self->writer, err);
    int64_t format = qd_sql_run(&sql, "PRAGMA user_version", NULL) ? qd_sql_integer(&sql, 0) : 0;
    if (format < 0 || format > newest)
        qd_sql_fail(&sql, QD_UNSUPPORTED,
                    "it has format %" PRId64 ", and this quantd reads up to format %" PRId64 ": run a newer quantd",
                    format, newest);

    for (; sql.status == QD_OK && format < newest; format++) {
        char stamp[64];
        snprintf(stamp, sizeof stamp, "PRAGMA user_version = %" PRId64, format + 1);
        qd_sql_script(&sql, migrations[format]);
        qd_sql_script(&sql, stamp);
    }
    return qd_sql_end(&sql);
}

static qd_status connect_to(database *self, const char *path, qd_error *err)
{
    QD_TRY(qd_connection_open(&self->writer, path, err));
    /* A container's root may be read-only, and then there is no folder for SQLite's temporary files. */
    QD_TRY(qd_connection_run(&self->writer,
                             "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY", err));
    QD_TRY(migrate(self, err));
    QD_TRY(qd_connection_run(&self->writer, "PRAGMA journal_mode = WAL", err));
    QD_TRY(qd_connection_open(&self->reader, path, err));
    return qd_connection_run(&self->reader, "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY", err);
}

static qd_status ping(qd_records *records, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    qd_sql_run(&sql, "SELECT 1 FROM jobs LIMIT 1", NULL);
    return qd_sql_end(&sql);
}

static void destroy(qd_records *records)
{
    database *self = database_of(records);
    qd_connection_close(&self->reader);
    qd_connection_close(&self->writer);
    qd_free(self);
}

qd_status qd_sqlite_records_open(const char *path, qd_records **records, qd_error *err)
{
    database *self = QD_NEW(database);
    if (!self)
        return qd_fail_memory(err);
    *self = (database){
        .records = {&qd_sqlite_files, &qd_sqlite_names, &qd_sqlite_jobs, &qd_sqlite_queue, ping, destroy},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .announced = PTHREAD_COND_INITIALIZER,
    };
    qd_status status = connect_to(self, path, err);
    if (status != QD_OK) {
        destroy(&self->records);
        qd_error_prefix(err, "cannot use %s", path);
        return status;
    }
    *records = &self->records;
    return QD_OK;
}
