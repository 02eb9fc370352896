#include "store/store.h"

#include <ctype.h>

#include "base/log.h"

enum {
    HOLD_MS = 24 * 60 * 60 * 1000, /* Longer than any upload to the blob store takes. */
    REMOVAL_MS = 10 * 60 * 1000,   /* After this long, a blob that is not gone is removed again. */
};

void qd_store_hang_up(qd_store *store)
{
    if (store && store->blobs->hang_up)
        store->blobs->hang_up(store->blobs);
}

/* Servers fail in many ways that somebody mends: expired credentials, a full disk, a replica that is read-only. */
bool qd_store_may_recover(const qd_store *store, qd_status status)
{
    if (!store->is_shared)
        return status == QD_UNAVAILABLE;
    return status != QD_OK && status != QD_CONFLICT && status != QD_NOT_FOUND && status != QD_DAMAGED;
}

qd_status qd_store_resolve(qd_store *store, qd_file_kind kind, const char *reference, qd_file_record *file,
                           qd_error *err)
{
    qd_records *records = store->records;
    if (qd_is_digest(reference)) {
        qd_id id = qd_id_from(reference);
        for (char *digit = id.text; *digit; digit++)
            *digit = (char)tolower((unsigned char)*digit);
        return records->files->get(records, kind, id.text, file, err);
    }
    if (kind != QD_MODEL_FILE)
        return qd_fail(err, QD_NOT_FOUND, "no dataset has the id '%s': an id is 64 hex digits", reference);

    qd_name_record name;
    QD_TRY(records->names->get(records, reference, 0, &name, err));
    return records->files->get(records, kind, name.model.text, file, err);
}

qd_status qd_store_fetch(qd_store *store, qd_file_kind kind, const qd_id *id, qd_fetched *file, qd_error *err)
{
    qd_records *records = store->records;
    qd_blob blob;
    *file = (qd_fetched){0};
    QD_TRY(records->blobs->find(records, kind, id->text, &blob, err));
    for (;;) {
        qd_status status = store->blobs->fetch(store->blobs, &blob, file, err);
        if (status != QD_DAMAGED)
            return status;
        /* It is no damage if the file has just been removed, and perhaps stored anew. */
        int64_t tried = blob.sequence;
        QD_TRY(records->blobs->find(records, kind, id->text, &blob, err));
        if (blob.sequence == tried)
            return status;
    }
}

/* Collecting */

static qd_status remove_a_blob(qd_store *store, qd_error *err)
{
    qd_records *records = store->records;
    qd_blob blob;
    QD_TRY(records->blobs->condemn(records, REMOVAL_MS, &blob, err));
    QD_TRY(store->blobs->remove(store->blobs, &blob, err));
    return records->blobs->forget(records, &blob, err);
}

static qd_status collect_one(qd_store *store, qd_error *err)
{
    pthread_mutex_lock(&store->collecting);
    qd_status status = remove_a_blob(store, err);
    pthread_mutex_unlock(&store->collecting);
    return status;
}

/* What fails here is left to qd_store_tidy. */
static void collect(qd_store *store)
{
    qd_error err;
    while (collect_one(store, &err) == QD_OK)
        continue;
    if (err.status != QD_NOT_FOUND)
        qd_log(QD_LOG_WARNING, "cannot remove an unwanted file yet: %s", err.message);
}

qd_status qd_store_tidy(qd_store *store, int64_t retention_ms, qd_error *err)
{
    qd_records *records = store->records;
    qd_status status = collect_one(store, err);
    if (status == QD_NOT_FOUND && retention_ms > 0)
        status = records->files->expire(records, retention_ms, err);
    if (status == QD_NOT_FOUND && retention_ms > 0)
        status = records->jobs->expire(records, retention_ms, err);
    return status;
}

qd_status qd_store_remove_file(qd_store *store, const qd_file_record *file, qd_error *err)
{
    QD_TRY(store->records->files->remove(store->records, file->kind, file->id.text, err));
    collect(store);
    return QD_OK;
}

/* Storing */

/* The blobs that one transaction is to record. */
typedef struct held_blobs {
    qd_blob items[QD_INPUT_COUNT];
    size_t count;
} held_blobs;

static qd_status hold_and_put(qd_store *store, held_blobs *held, qd_file_record *file, const qd_local_path *source,
                              qd_error *err)
{
    qd_blob *blob = &held->items[held->count];
    QD_TRY(store->records->blobs->hold(store->records, file, HOLD_MS, blob, err));
    held->count++;
    file->blob = blob->sequence;
    return store->blobs->put(store->blobs, blob, source->text, err);
}

/* Whether a blob stays is for the records to say: a transaction that seemed to fail may have been committed. */
static qd_status let_go(qd_store *store, const held_blobs *held, qd_status status)
{
    qd_error err;
    for (size_t i = 0; i < held->count; i++)
        if (store->records->blobs->release(store->records, &held->items[i], &err) != QD_OK)
            qd_log(QD_LOG_WARNING, "cannot release the file %s yet: %s", held->items[i].id.text, err.message);
    /* In an outage, a removal would only fail in its turn. */
    if (status != QD_OK && !(store->is_shared && qd_store_may_recover(store, status)))
        collect(store);
    return status;
}

qd_status qd_store_add_file(qd_store *store, qd_staged_file *file, bool *created, qd_error *err)
{
    held_blobs held = {0};
    qd_status status = hold_and_put(store, &held, &file->record, &file->path, err);
    if (status == QD_OK)
        status = store->records->files->add(store->records, &file->record, created, err);
    return let_go(store, &held, status);
}

qd_status qd_store_add_job(qd_store *store, const qd_submission *submission, const qd_local_path paths[QD_INPUT_COUNT],
                           qd_job_record *job, qd_error *err)
{
    held_blobs held = {0};
    qd_submission stored = *submission;
    qd_status status = QD_OK;
    for (int input = 0; status == QD_OK && input < QD_INPUT_COUNT; input++)
        if (stored.uploaded[input])
            status = hold_and_put(store, &held, &stored.inputs[input], &paths[input], err);
    if (status == QD_OK)
        status = store->records->jobs->add(store->records, &stored, job, err);
    return let_go(store, &held, status);
}

qd_status qd_store_deliver(qd_store *store, const qd_claim *claim, qd_staged_file *result, qd_job_outcome outcome,
                           qd_error *err)
{
    held_blobs held = {{result->blob}, .count = result->blob.sequence ? 1 : 0};
    if (held.count == 0 && hold_and_put(store, &held, &result->record, &result->path, err) != QD_OK)
        return let_go(store, &held, qd_error_failure(err));
    qd_status status = store->records->queue->deliver(store->records, claim, &result->record, outcome, err);
    bool is_unfinished = qd_store_may_recover(store, status);
    result->blob = is_unfinished ? held.items[0] : (qd_blob){0};
    return is_unfinished ? status : let_go(store, &held, status);
}
