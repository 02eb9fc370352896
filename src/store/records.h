/* The record store: which files there are, what names stand for, and the jobs, whose table is also the queue.
 *
 * Every function is safe from any thread, and is one transaction: when it returns QD_OK, its change is on disk.
 * An id or name that is not there is QD_NOT_FOUND. The caller deinits each job record that it is given with QD_OK.
 * Leases and other spans of time are measured on the store's own clock. On a full disk, what would store more is
 * QD_DISK_FULL, and the rest goes on working. */
#ifndef QD_STORE_RECORDS_H
#define QD_STORE_RECORDS_H

#include "store/types.h"

typedef struct qd_records qd_records;

/* A part of a list, which runs from the newest record to the oldest. A walk through the pages meets no record twice,
 * and misses none that was there throughout. */
typedef struct qd_page {
    int64_t before; /* Only records with a lower sequence number; INT64_MAX to start. */
    int64_t limit;
} qd_page;

/* A visitor borrows the record, and must not call the store. */
typedef void qd_file_visitor(void *context, const qd_file_record *file);
typedef void qd_name_visitor(void *context, const qd_name_record *version);
typedef void qd_job_visitor(void *context, const qd_job_record *job);

/* Which blobs there may be. It lets any number of processes put and remove blobs with no lock around the transfer:
 *
 *     to store:   hold, put the blob, record the file, release
 *     to collect: condemn, remove the blob, forget
 *
 * Either may stall or die at any step. No file can be recorded with a condemned blob, and no blob is given the copy
 * number of one that somebody may yet remove. So a late removal cannot hit bytes that are wanted. */
typedef struct qd_blob_records {
    /* Gives the blob that a file's bytes are to be put in, which is the present one if there is one, and keeps it from
     * being condemned. Holding it for longer than `hold_ms` is safe, but the file may then be QD_UNAVAILABLE to add. */
    qd_status (*hold)(qd_records *records, const qd_file_record *file, int64_t hold_ms, qd_blob *blob, qd_error *err);
    qd_status (*release)(qd_records *records, const qd_blob *blob, qd_error *err);

    /* The blob of a recorded file. */
    qd_status (*find)(qd_records *records, qd_file_kind kind, const char *id, qd_blob *blob, qd_error *err);

    /* Gives a blob that no file has and nobody holds; QD_NOT_FOUND if there is none. Unless it has been forgotten
     * within `retry_ms`, it is given out again. */
    qd_status (*condemn)(qd_records *records, int64_t retry_ms, qd_blob *blob, qd_error *err);
    qd_status (*forget)(qd_records *records, const qd_blob *blob, qd_error *err);

    /* For a blob that was seen in the blob store: unless it is known, `condemn` will give it. */
    qd_status (*adopt)(qd_records *records, const qd_blob *blob, qd_error *err);
} qd_blob_records;

/* A file that was added on its own, or has had a name, is *kept*: it stays until it is removed. Any other came with a
 * job, as an input or the result, and expires with the last job that has it. */
typedef struct qd_file_records {
    /* Takes the kind, id, size and blob from `file`, and fills in the rest. A file that is there keeps its record. */
    qd_status (*add)(qd_records *records, qd_file_record *file, bool *created, qd_error *err);
    qd_status (*get)(qd_records *records, qd_file_kind kind, const char *id, qd_file_record *file, qd_error *err);
    qd_status (*list)(qd_records *records, qd_file_kind kind, qd_page page, qd_file_visitor *visit, void *context,
                      qd_error *err);

    /* QD_CONFLICT if a job that has not ended reads the file, or a name points at it. Earlier versions of names that
     * pointed at it go with it. */
    qd_status (*remove)(qd_records *records, qd_file_kind kind, const char *id, qd_error *err);

    /* Sees to one file that is not kept, and belonged to a job that ended `age_ms` ago or more and has been removed:
     * it goes, unless another job has it. QD_NOT_FOUND if there is no such file. */
    qd_status (*expire)(qd_records *records, int64_t age_ms, qd_error *err);
} qd_file_records;

typedef struct qd_name_records {
    /* Points a name at a stored model. Unless it points there already, it gains a version that it has never had. */
    qd_status (*set)(qd_records *records, const char *name, const char *model, qd_name_record *current, qd_error *err);

    /* Version 0 is the current one. */
    qd_status (*get)(qd_records *records, const char *name, int64_t version, qd_name_record *found, qd_error *err);

    /* Visits the current version of each name. A name keeps the place that it got when it was first given. */
    qd_status (*list)(qd_records *records, qd_page page, qd_name_visitor *visit, void *context, qd_error *err);

    /* Visits a name's versions from the oldest to the current one. */
    qd_status (*history)(qd_records *records, const char *name, qd_name_visitor *visit, void *context, qd_error *err);
    qd_status (*remove)(qd_records *records, const char *name, qd_error *err);
} qd_name_records;

typedef struct qd_submission {
    qd_file_record inputs[QD_INPUT_COUNT]; /* With no id where the job has no such input. */
    bool uploaded[QD_INPUT_COUNT];         /* Which inputs to record with the job; the others must be there. */
    json_t *config;                        /* With its defaults. The store reads `name`, `tags`, `device`. */
    const char *key;                       /* By which a client may repeat the submission; NULL for none. */
    const char *fingerprint;               /* With a key: a text that is equal for equal requests. */
    size_t max_queue;                      /* It is refused if that many jobs are queued; 0 for no limit. */
} qd_submission;

typedef struct qd_job_filter {
    const qd_job_state *state; /* NULL for any, as with the next. */
    const char *tag;
} qd_job_filter;

typedef struct qd_job_records {
    /* Queues a job, or is QD_QUEUE_FULL. With a key that a job has already, it acts as `find`. */
    qd_status (*add)(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err);

    /* QD_QUEUE_FULL if `add` would be now. It reads only the submission's key and limit. */
    qd_status (*admit)(qd_records *records, const qd_submission *submission, qd_error *err);

    /* The job that has the submission's key. QD_KEY_REUSED if it came with another fingerprint. */
    qd_status (*find)(qd_records *records, const qd_submission *submission, qd_job_record *job, qd_error *err);
    qd_status (*get)(qd_records *records, const char *id, qd_job_record *job, qd_error *err);

    /* Gives the job once it has ended, or as it is when the time is up. */
    qd_status (*await)(qd_records *records, const char *id, int timeout_ms, qd_job_record *job, qd_error *err);

    /* Likewise, but gives it as soon as it has moved on from `seen` (qd_job_has_moved), which may have been deinited.
     * Changes that follow each other closely may be seen as one. */
    qd_status (*await_change)(qd_records *records, const qd_job_record *seen, int timeout_ms, qd_job_record *job,
                              qd_error *err);
    qd_status (*list)(qd_records *records, qd_job_filter filter, qd_page page, qd_job_visitor *visit, void *context,
                      qd_error *err);

    /* How many jobs are in each state. */
    qd_status (*count)(qd_records *records, int64_t counts[QD_JOB_STATE_COUNT], qd_error *err);

    /* The report as JSON text, which the caller frees with qd_free. */
    qd_status (*report)(qd_records *records, const char *id, char **report, qd_error *err);

    /* Ends the job at once; its claim, if it has one, is void. QD_CONFLICT if it has succeeded or failed. */
    qd_status (*cancel)(qd_records *records, const char *id, qd_job_record *job, qd_error *err);

    /* QD_CONFLICT unless the job has ended. Its result stays a stored model. */
    qd_status (*remove)(qd_records *records, const char *id, qd_error *err);

    /* Removes one job that ended `age_ms` ago or more. QD_NOT_FOUND if there is none. */
    qd_status (*expire)(qd_records *records, int64_t age_ms, qd_error *err);
} qd_job_records;

typedef struct qd_claimant {
    int64_t lease_ms;
    bool has_gpu; /* Whether it takes the jobs whose config has the device "cuda". */
} qd_claimant;

/* The workers' side of the jobs. What takes a claim fails with QD_CONFLICT, and changes nothing, once it is void. */
typedef struct qd_job_queue {
    /* Starts an attempt at the oldest queued job that the claimant can run. Jobs that need a GPU come first, since few
     * can run them. QD_NOT_FOUND if there is none. */
    qd_status (*claim)(qd_records *records, qd_claimant claimant, qd_claim *claim, qd_job_record *job, qd_error *err);

    /* Blocks until any process may have queued or cancelled a job since the last call with the same `*heard`, which
     * starts as 0. False if the time is up first. Word can be lost, so workers must also claim now and then. */
    bool (*await)(qd_records *records, uint64_t *heard, int timeout_ms);

    /* Acts on this process's waiters as word of a job would: also on one that is only about to wait. */
    void (*interrupt)(qd_records *records);

    /* Has the lease end `lease_ms` from now. One that has run out can be renewed until it has been reaped. */
    qd_status (*renew)(qd_records *records, const qd_claim *claim, int64_t lease_ms, qd_error *err);
    qd_status (*check)(qd_records *records, const qd_claim *claim, qd_error *err);

    /* Unlike other changes, this may be lost in a crash of the database. */
    qd_status (*advance)(qd_records *records, const qd_claim *claim, const char *stage, double progress, qd_error *err);

    /* In one step: records the result as a model, ends the job and, if it succeeds, points the config's name there. */
    qd_status (*deliver)(qd_records *records, const qd_claim *claim, qd_file_record *result, qd_job_outcome outcome,
                         qd_error *err);
    qd_status (*fail)(qd_records *records, const qd_claim *claim, const qd_error *cause, qd_error *err);

    /* For a worker that was lost: queues the job again or, after QD_MAX_ATTEMPTS, fails it with `cause`. */
    qd_status (*retry)(qd_records *records, const qd_claim *claim, const qd_error *cause, qd_error *err);

    /* For an orderly stop: queues the job again, and does not count the attempt. */
    qd_status (*release)(qd_records *records, const qd_claim *claim, qd_error *err);

    /* Retries one job whose lease has run out, and gives its id. QD_NOT_FOUND if there is none. */
    qd_status (*reap)(qd_records *records, qd_id *job, qd_error *err);
} qd_job_queue;

/* Where a callback goes: a host, and perhaps a port. */
typedef struct qd_receiver {
    char text[128];
} qd_receiver;

typedef struct qd_due_callback {
    qd_id job;
    char *url;
    qd_receiver receiver;
    char *body;     /* The job as it ended, in JSON. */
    int64_t tries;  /* With the one that it was taken for. */
    int64_t age_ms; /* Since the job ended. */
} qd_due_callback;

void qd_due_callback_deinit(qd_due_callback *callback);

/* The callbacks that are still to be delivered. Whatever ends a job whose config has a `callback_url` adds one in the
 * same transaction, and sends word to `queue->await`. It stays if the job is removed. */
typedef struct qd_outbox {
    /* Gives the one that has been due for longest, which is then not due for `lease_ms`; QD_NOT_FOUND if there is none.
     * It passes over the receivers in `busy`, each of which has a space on either side. The caller deinits it. */
    qd_status (*take)(qd_records *records, const char *busy, int64_t lease_ms, qd_due_callback *callback,
                      qd_error *err);

    /* Has it due after the pause, unless it has been taken again meanwhile. */
    qd_status (*postpone)(qd_records *records, const qd_due_callback *callback, int64_t pause_ms, qd_error *err);
    qd_status (*remove)(qd_records *records, const qd_due_callback *callback, qd_error *err);

    /* The store's own key to sign callbacks with, which is drawn when it is first asked for. */
    qd_status (*secret)(qd_records *records, qd_id *secret, qd_error *err);
} qd_outbox;

struct qd_records {
    const qd_blob_records *blobs;
    const qd_file_records *files;
    const qd_name_records *names;
    const qd_job_records *jobs;
    const qd_job_queue *queue;
    const qd_outbox *outbox;

    /* Fails unless the store answers. */
    qd_status (*ping)(qd_records *records, qd_error *err);

    /* Reads the whole store, and is QD_DAMAGED if it is not sound. */
    qd_status (*verify)(qd_records *records, qd_error *err);
    void (*destroy)(qd_records *records);
};

/* Opens or creates a SQLite database, which nobody else may be changing: so the leases and holds in it end at once.
 * An older format is brought up to date, and a newer one is QD_UNSUPPORTED. */
qd_status qd_sqlite_records_open(const char *path, qd_records **records, qd_error *err);

/* Opens one only to read it, whether or not it is in use. It must have the present format. */
qd_status qd_sqlite_records_inspect(const char *path, qd_records **records, qd_error *err);

/* Connects to a PostgreSQL database, which any number of processes may be using or opening. Its tables are made or
 * brought up to date, and a newer format is QD_UNSUPPORTED. No message holds the URL's password.
 *
 * While the server cannot be reached, this and every function is QD_UNAVAILABLE, within half a minute; afterwards they
 * work again by themselves. A change that was QD_UNAVAILABLE may have been made all the same. */
qd_status qd_postgres_records_open(const char *url, qd_records **records, qd_error *err);

/* Likewise, but changes nothing. It must have the present format. */
qd_status qd_postgres_records_inspect(const char *url, qd_records **records, qd_error *err);

/* By which a bucket knows its database (see pairing.h). */
typedef struct qd_identity {
    qd_id id; /* Not set until one has been offered. */
    bool is_paired;
} qd_identity;

/* The first id that is offered stays for ever, and so does being paired. */
qd_status qd_records_offer_identity(qd_records *records, const qd_identity *identity, qd_error *err);
qd_status qd_records_get_identity(qd_records *records, qd_identity *identity, qd_error *err);

/* Copies every record as it is at one moment, with its ids, sequence numbers, versions and times, in one transaction.
 * In the copy, leases and holds have run out. Blobs keep their copy numbers, so their bytes go to the same places.
 * QD_CONFLICT unless `to` is empty, which the second function asks ahead. */
qd_status qd_records_copy(qd_records *from, qd_records *to, qd_error *err);
qd_status qd_records_check_empty(qd_records *records, qd_error *err);

#endif
