/* The driver for SQLite: one connection that writes, and one that reads and so never waits for a writer's sync. */
#include <string.h>

#include "base/memory.h"
#include "store/sql/driver.h"
#include "store/sqlite/connection.h"
#include "store/sqlite/reserve.h"
#include "store/sqlite/schema.h"

typedef struct database {
    qd_database base;
    qd_connection writer;
    qd_connection reader;
    qd_disk_reserve reserve; /* Under the writer's lock. */
} database;

static void make_room(database *self)
{
    pthread_mutex_lock(&self->writer.lock);
    if (qd_disk_reserve_is_needed(&self->reserve) && !qd_connection_rewind_log(&self->writer, QD_TRANSACTION_BYTES))
        qd_disk_reserve_spend(&self->reserve);
    pthread_mutex_unlock(&self->writer.lock);
}

static void begin(qd_transaction *sql)
{
    database *self = (database *)sql->database;
    if (sql->mode == QD_SQL_WRITE)
        make_room(self);
    qd_connection_begin(qd_sql_mode_writes(sql->mode) ? &self->writer : &self->reader, sql);
    if (sql->mode == QD_SQL_GROW && !qd_disk_reserve_fill(&self->reserve))
        qd_sql_fail(sql, QD_DISK_FULL, "the service's disk is full: " QD_DISK_CURE);
}

static void verify(qd_transaction *sql)
{
    if (qd_sql_run(sql, "PRAGMA integrity_check(1)", NULL) && strcmp(qd_sql_text(sql, 0), "ok") != 0)
        qd_sql_fail(sql, QD_DAMAGED, "the database is damaged, so restore a backup: %s", qd_sql_text(sql, 0));
}

static void destroy(qd_database *base)
{
    database *self = (database *)base;
    qd_connection_close(&self->reader);
    qd_connection_close(&self->writer);
    qd_disk_reserve_close(&self->reserve);
    qd_free(self);
}

static const qd_sql_driver driver = {
    .begin = begin,
    .end = qd_sqlite_end,
    .run = qd_sqlite_run,
    .next = qd_sqlite_next,
    .script = qd_sqlite_script,
    .column_name = qd_sqlite_column_name,
    .text = qd_sqlite_text,
    .integer = qd_sqlite_integer,
    .real = qd_sqlite_real,
    .read_format = qd_sqlite_read_format,
    .write_format = qd_sqlite_write_format,
    .lay_foundation = qd_sqlite_lay_foundation,
    .verify = verify,
    .destroy = destroy,
};

static qd_status end_leases_and_holds(database *self, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(&self->base.records, QD_SQL_WRITE, err);
    qd_sql_script(&sql, QD_END_LEASES_AND_HOLDS);
    return qd_sql_end(&sql);
}

static qd_status connect_to_write(database *self, const char *path, qd_error *err)
{
    QD_TRY(qd_disk_reserve_open(&self->reserve, path, err));
    if (qd_disk_reserve_is_needed(&self->reserve))
        qd_disk_reserve_spend(&self->reserve);
    QD_TRY(qd_connection_open(&self->writer, path, true, err));
    QD_TRY(qd_database_migrate(&self->base, err));
    QD_TRY(qd_connection_run(&self->writer, "PRAGMA journal_mode = WAL", err));
    QD_TRY(end_leases_and_holds(self, err));
    qd_disk_reserve_fill(&self->reserve); /* A full disk is no reason not to start. */
    return qd_connection_open(&self->reader, path, false, err);
}

static qd_status connect_to_read(database *self, const char *path, qd_error *err)
{
    QD_TRY(qd_connection_open(&self->reader, path, false, err));
    return qd_database_check_format(&self->base, err);
}

static qd_status open_database(const char *path, bool may_write, qd_records **records, qd_error *err)
{
    database *self = QD_NEW(database);
    if (!self)
        return qd_fail_memory(err);
    qd_database_init(&self->base, &driver);
    self->reserve.descriptor = -1;
    qd_status status = may_write ? connect_to_write(self, path, err) : connect_to_read(self, path, err);
    if (status != QD_OK) {
        destroy(&self->base);
        qd_error_prefix(err, "cannot use %s", path);
        return status;
    }
    *records = &self->base.records;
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
