/* What the files of the SQLite record store share. */
#ifndef QD_STORE_SQLITE_TABLES_H
#define QD_STORE_SQLITE_TABLES_H

#include "store/records.h"
#include "store/sqlite/sql.h"

extern const qd_blob_records qd_sqlite_blobs;
extern const qd_file_records qd_sqlite_files;
extern const qd_name_records qd_sqlite_names;
extern const qd_job_records qd_sqlite_jobs;
extern const qd_job_queue qd_sqlite_queue;

/* Both refuse a newer format. The first brings an older one up to date, and the second refuses that too. */
qd_status qd_sqlite_migrate(qd_connection *connection, qd_error *err);
qd_status qd_sqlite_check_format(qd_connection *connection, qd_error *err);

/* Readers have a connection of their own, so that they never wait for a writer's sync. */
qd_transaction qd_sqlite_read(qd_records *records, qd_error *err);

/* On a full disk the first draws on the reserve. The second, for changes that lead to more being stored, fails. */
qd_transaction qd_sqlite_write(qd_records *records, qd_error *err);
qd_transaction qd_sqlite_grow(qd_records *records, qd_error *err);

/* For what is polled, so that an idle service leaves the writer alone: QD_NOT_FOUND unless the query has a row. The
 * transaction that follows must ask again, and fail as idle if the row has gone. */
qd_status qd_sqlite_look(qd_records *records, const char *query, const qd_sql_value *values, qd_error *err);
void qd_sqlite_fail_idle(qd_transaction *sql);

/* Wakes those who wait for a job to change; the second does so once it has committed the change. */
void qd_sqlite_announce(qd_records *records);
qd_status qd_sqlite_end_and_announce(qd_records *records, qd_transaction *sql);

/* The number of announcements so far, and a wait for it to pass `seen`, which is false once the deadline (on the scale
 * of qd_clock_ms) has come. */
uint64_t qd_sqlite_announcements(qd_records *records);
bool qd_sqlite_await_announcement(qd_records *records, uint64_t seen, double deadline_ms);

/* Members of qd_sqlite_jobs. */
qd_status qd_sqlite_add_job(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err);
qd_status qd_sqlite_admit_job(qd_records *records, const qd_submission *submission, qd_error *err);
qd_status qd_sqlite_find_job(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err);

/* Steps that several transactions take. Each fails the transaction as its namesake in records.h fails. */
bool qd_sqlite_add_file(qd_transaction *sql, qd_file_record *file); /* But it is not kept until the next. */
void qd_sqlite_keep_file(qd_transaction *sql, const qd_file_record *file);
void qd_sqlite_get_file(qd_transaction *sql, qd_file_kind kind, const char *id, qd_file_record *file);
void qd_sqlite_set_name(qd_transaction *sql, const char *name, const char *model, qd_name_record *current);
void qd_sqlite_get_job(qd_transaction *sql, const char *id, qd_job_record *job);

/* Says that a job which ended then no longer has the file. */
void qd_sqlite_release_file(qd_transaction *sql, qd_file_kind kind, const qd_id *id, qd_timestamp ended_at);

/* Fails if the blob of a file that is being added has been condemned. */
void qd_sqlite_check_blob(qd_transaction *sql, const qd_file_record *file);

/* Leaves the blob of a file that has been removed to the collectors. */
void qd_sqlite_abandon_blob(qd_transaction *sql, qd_file_kind kind, const char *id);

/* Reads a column that holds what qd_file_kind_name gave. */
qd_file_kind qd_sqlite_kind(qd_transaction *sql, int column);

/* Ends a transaction that read `job`, and deinits the job if it failed. */
qd_status qd_sqlite_end_with_job(qd_transaction *sql, qd_job_record *job);

#endif
