/* The store: records and blobs, and the steps that change both. A blob is written before its record and removed after
 * it, so a crash cannot leave a record with no bytes; a blob that it leaves with no record is collected.
 * Safe from any thread. */
#ifndef QD_STORE_STORE_H
#define QD_STORE_STORE_H

#include <pthread.h>

#include "store/blobs.h"
#include "store/records.h"
#include "store/scratch.h"

/* An embedded store is all in its data folder. A shared one has a database and a bucket, and keeps only scratch files
 * and a cache there. */
typedef struct qd_store_location {
    const char *folder;
    const char *database; /* A URL, as is the next. Both are NULL for an embedded store. */
    const char *blobs;
    size_t cache_bytes;
} qd_store_location;

typedef struct qd_store {
    qd_records *records;
    qd_blobs *blobs;
    qd_local_path scratch;
    bool is_shared;

    int folder_lock;
    pthread_mutex_t collecting; /* Only so that a removal does not return while another thread has its blob in hand. */
} qd_store;

/* Opens or creates a data folder, and keeps other processes out of it (QD_CONFLICT for them).
 * What its last user left behind is cleared away, or due to be reaped or collected. */
qd_status qd_store_open(const char *folder, qd_store **store, qd_error *err);

/* Likewise takes the data folder, and connects. QD_CONFLICT if the database or the bucket belongs with another. */
qd_status qd_store_open_shared(const qd_store_location *location, qd_store **store, qd_error *err);

/* Opens either kind only to read it, whether or not it is in use. A shared one needs a data folder of its own. */
qd_status qd_store_inspect(const qd_store_location *location, qd_store **store, qd_error *err);

/* Fails unless the folder has an embedded store. */
qd_status qd_store_check_folder(const char *folder, qd_error *err);

void qd_store_close(qd_store *store);

/* For a stop: gives up the transfers that are under way, and all later ones. Accepts NULL. */
void qd_store_hang_up(qd_store *store);

/* Whether a call that has failed so may succeed later. */
bool qd_store_may_recover(const qd_store *store, qd_status status);

/* Finds a file by its id or, if it is a model, by a name. */
qd_status qd_store_resolve(qd_store *store, qd_file_kind kind, const char *reference, qd_file_record *file,
                           qd_error *err);

/* As in blobs.h, for a recorded file. It may take long. The caller closes the file, which is closed if this fails. */
qd_status qd_store_fetch(qd_store *store, qd_file_kind kind, const qd_id *id, qd_fetched *file, qd_error *err);

/* Does one short piece of housework: removes a blob that nothing holds or, unless `retention_ms` is 0, lets a job or
 * file expire. QD_NOT_FOUND if there is none to do. Any number of processes may be at it. */
qd_status qd_store_tidy(qd_store *store, int64_t retention_ms, qd_error *err);

/* The rest are their namesakes in records.h, with the blobs seen to. If they fail, nothing new is stored. */

/* Fills in the rest of the staged file's record. */
qd_status qd_store_add_file(qd_store *store, qd_staged_file *file, bool *created, qd_error *err);
qd_status qd_store_remove_file(qd_store *store, const qd_file_record *file, qd_error *err);

/* `paths` has the scratch file of each input that the submission marks as uploaded. */
qd_status qd_store_add_job(qd_store *store, const qd_submission *submission, const qd_local_path paths[QD_INPUT_COUNT],
                           qd_job_record *job, qd_error *err);

/* After a failure that the store may recover from, call it again with the same result: bytes that were put stay held.
 */
qd_status qd_store_deliver(qd_store *store, const qd_claim *claim, qd_staged_file *result, qd_job_outcome outcome,
                           qd_error *err);

#endif
