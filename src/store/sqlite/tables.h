/* What the files of the SQLite record store share. */
#ifndef QD_STORE_SQLITE_TABLES_H
#define QD_STORE_SQLITE_TABLES_H

#include "store/records.h"
#include "store/sqlite/sql.h"

extern const qd_file_records qd_sqlite_files;
extern const qd_name_records qd_sqlite_names;
extern const qd_job_records qd_sqlite_jobs;
extern const qd_job_queue qd_sqlite_queue;

/* Readers have a connection of their own, so that they never wait for a writer's sync. */
qd_transaction qd_sqlite_read(qd_records *records, qd_error *err);
qd_transaction qd_sqlite_write(qd_records *records, qd_error *err);

/* Wakes those who wait for a job to change; the second does so once it has committed the change. */
void qd_sqlite_announce(qd_records *records);
qd_status qd_sqlite_end_and_announce(qd_records *records, qd_transaction *sql);

/* The number of announcements so far, and a wait for it to pass `seen`, which is false once the deadline (on the scale
 * of qd_clock_ms) has come. */
uint64_t qd_sqlite_announcements(qd_records *records);
bool qd_sqlite_await_announcement(qd_records *records, uint64_t seen, double deadline_ms);

/* Steps that several transactions take. Each fails the transaction as its namesake in records.h fails. */
bool qd_sqlite_add_file(qd_transaction *sql, qd_file_record *file);
void qd_sqlite_get_file(qd_transaction *sql, qd_file_kind kind, const char *id, qd_file_record *file);
void qd_sqlite_set_name(qd_transaction *sql, const char *name, const char *model, qd_name_record *current);
void qd_sqlite_get_job(qd_transaction *sql, const char *id, qd_job_record *job);

/* Ends a transaction that read `job`, and deinits the job if it failed. */
qd_status qd_sqlite_end_with_job(qd_transaction *sql, qd_job_record *job);

#endif
