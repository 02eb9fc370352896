/* The database as a whole: its connections, and word of jobs that change. */
#include <string.h>

#include "base/memory.h"
#include "store/sqlite/reserve.h"
#include "store/sqlite/tables.h"

typedef struct database {
    qd_records records;
    qd_connection writer;
    qd_connection reader;
    qd_disk_reserve reserve; /* Under the writer's lock. */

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
    database *self = database_of(records);
    pthread_mutex_lock(&self->writer.lock);
    if (qd_disk_reserve_is_needed(&self->reserve) && !qd_connection_rewind_log(&self->writer, QD_TRANSACTION_BYTES))
        qd_disk_reserve_spend(&self->reserve);
    pthread_mutex_unlock(&self->writer.lock);
    return qd_sql_begin(&self->writer, err);
}

qd_transaction qd_sqlite_grow(qd_records *records, qd_error *err)
{
    database *self = database_of(records);
    qd_transaction sql = qd_sql_begin(&self->writer, err);
    if (!qd_disk_reserve_fill(&self->reserve))
        qd_sql_fail(&sql, QD_DISK_FULL, "the service's disk is full: " QD_DISK_CURE);
    return sql;
}

qd_status qd_sqlite_look(qd_records *records, const char *query, const qd_sql_value *values, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    if (!qd_sql_run(&sql, query, values))
        qd_sqlite_fail_idle(&sql);
    return qd_sql_end(&sql);
}

void qd_sqlite_fail_idle(qd_transaction *sql)
{
    qd_sql_fail(sql, QD_NOT_FOUND, "there is nothing to do");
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

static qd_status ping(qd_records *records, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    qd_sql_run(&sql, "SELECT 1 FROM jobs LIMIT 1", NULL);
    return qd_sql_end(&sql);
}

static qd_status verify(qd_records *records, qd_error *err)
{
    qd_transaction sql = qd_sqlite_read(records, err);
    if (qd_sql_run(&sql, "PRAGMA integrity_check(1)", NULL) && strcmp(qd_sql_text(&sql, 0), "ok") != 0)
        qd_sql_fail(&sql, QD_DAMAGED, "the database is damaged, so restore a backup: %s", qd_sql_text(&sql, 0));
    return qd_sql_end(&sql);
}

static void destroy(qd_records *records)
{
    database *self = database_of(records);
    qd_connection_close(&self->reader);
    qd_connection_close(&self->writer);
    qd_disk_reserve_close(&self->reserve);
    qd_free(self);
}

/* Whoever had them is gone, so there is no need to wait until they run out. */
static qd_status end_leases_and_holds(database *self, qd_error *err)
{
    qd_transaction sql = qd_sqlite_write(&self->records, err);
    qd_sql_script(&sql, "UPDATE jobs SET lease_ends_at = 0 WHERE state = 'running';"
                        "UPDATE blobs SET holders = 0, due_at = 0 WHERE due_at IS NOT NULL");
    return qd_sql_end(&sql);
}

static qd_status connect_to_write(database *self, const char *path, qd_error *err)
{
    QD_TRY(qd_disk_reserve_open(&self->reserve, path, err));
    if (qd_disk_reserve_is_needed(&self->reserve))
        qd_disk_reserve_spend(&self->reserve);
    QD_TRY(qd_connection_open(&self->writer, path, true, err));
    QD_TRY(qd_sqlite_migrate(&self->writer, err));
    QD_TRY(qd_connection_run(&self->writer, "PRAGMA journal_mode = WAL", err));
    QD_TRY(end_leases_and_holds(self, err));
    qd_disk_reserve_fill(&self->reserve); /* A full disk is no reason not to start. */
    return qd_connection_open(&self->reader, path, false, err);
}

static qd_status connect_to_read(database *self, const char *path, qd_error *err)
{
    QD_TRY(qd_connection_open(&self->reader, path, false, err));
    return qd_sqlite_check_format(&self->reader, err);
}

static qd_status open_database(const char *path, bool may_write, qd_records **records, qd_error *err)
{
    database *self = QD_NEW(database);
    if (!self)
        return qd_fail_memory(err);
    *self = (database){
        .records = {&qd_sqlite_blobs, &qd_sqlite_files, &qd_sqlite_names, &qd_sqlite_jobs, &qd_sqlite_queue, ping,
                    verify, destroy},
        .reserve.descriptor = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .announced = PTHREAD_COND_INITIALIZER,
    };
    qd_status status = may_write ? connect_to_write(self, path, err) : connect_to_read(self, path, err);
    if (status != QD_OK) {
        destroy(&self->records);
        qd_error_prefix(err, "cannot use %s", path);
        return status;
    }
    *records = &self->records;
    return QD_OK;
}

qd_status qd_sqlite_records_open(const char *path, qd_records **records, qd_error *err)
{
    return open_database(path, true, records, err);
}

qd_status qd_sqlite_records_inspect(const char *path, qd_records **records, qd_error *err)
{
    return open_database(path, false, records, err);
}
