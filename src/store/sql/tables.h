/* What the files of the record store share. */
#ifndef QD_STORE_SQL_TABLES_H
#define QD_STORE_SQL_TABLES_H

#include "store/sql/news.h"
#include "store/sql/sql.h"

extern const qd_blob_records qd_sql_blobs;
extern const qd_file_records qd_sql_files;
extern const qd_name_records qd_sql_names;
extern const qd_job_records qd_sql_jobs;
extern const qd_job_queue qd_sql_queue;
extern const qd_outbox qd_sql_outbox;

/* Ends the WHERE of a filtered list with the page ?1, ?2. PostgreSQL's planner would often walk the primary key and bet
 * on meeting matches soon, so there the order is by an expression that only the filter's own index has. */
#define QD_AND_IN_PAGE(column) \
    " AND " column QD_IF_POSTGRES("+ 0") "< ?1 ORDER BY " column QD_IF_POSTGRES("+ 0") "DESC LIMIT ?2"

/* For what is polled, so that an idle service leaves the writer alone: QD_NOT_FOUND unless the query has a row. The
 * transaction that follows must ask again, and fail as idle if the row has gone. */
qd_status qd_sql_look(qd_records *records, const char *query, const qd_sql_value *values, qd_error *err);
void qd_sql_fail_idle(qd_transaction *sql);

/* Where to wait for announcements on the topic, from any process. */
qd_news *qd_sql_listen(qd_records *records, qd_topic topic);

/* Members of qd_sql_jobs. */
qd_status qd_sql_add_job(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err);
qd_status qd_sql_admit_job(qd_records *records, const qd_submission *submission, qd_error *err);
qd_status qd_sql_find_job(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err);

/* Takes the locks of several files, in their order. It sorts `ids`, and passes over those that are not set. */
void qd_sql_lock_files(qd_transaction *sql, qd_id *ids, size_t count);

/* Steps that several transactions take. Each fails the transaction as its namesake in records.h fails.
 * Here and below, a transaction that writes has the lock of the file. */
bool qd_sql_add_file(qd_transaction *sql, qd_file_record *file); /* But it is not kept until the next. */
void qd_sql_keep_file(qd_transaction *sql, const qd_file_record *file);
void qd_sql_get_file(qd_transaction *sql, qd_file_kind kind, const char *id, qd_file_record *file);
void qd_sql_set_name(qd_transaction *sql, const char *name, const char *model, qd_name_record *current);
void qd_sql_get_job(qd_transaction *sql, const char *id, qd_job_record *job);

/* For a job that this transaction has ended. It does nothing unless the config asks for a callback. */
void qd_sql_add_callback(qd_transaction *sql, const qd_job_record *job);

/* Says that a job which ended then no longer has the file. */
void qd_sql_release_file(qd_transaction *sql, qd_file_kind kind, const qd_id *id, qd_timestamp ended_at);

/* Fails if the blob of a file that is being added has been condemned. */
void qd_sql_check_blob(qd_transaction *sql, const qd_file_record *file);

/* Leaves the blob of a file that has been removed to the collectors. */
void qd_sql_abandon_blob(qd_transaction *sql, qd_file_kind kind, const char *id);

/* Reads a column that holds what qd_file_kind_name gave. */
qd_file_kind qd_sql_kind(qd_transaction *sql, int column);

/* Reads a row of QD_JOB_COLUMNS. The caller deinits the job, even if the transaction fails. */
#define QD_JOB_COLUMNS                                                                                         \
    "id, sequence, model, calibration, validation, config, state, stage, progress, attempts, claims, result, " \
    "version, error_code, error_detail, created_at, started_at, finished_at"
void qd_sql_read_job(qd_transaction *sql, qd_job_record *job);

/* Ends a transaction that read `job`, and deinits the job if it failed. */
qd_status qd_sql_end_with_job(qd_transaction *sql, qd_job_record *job);

#endif
