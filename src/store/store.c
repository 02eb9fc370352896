#include "store/store.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"

/* The system drops the lock when the process ends, however it ends. */
static qd_status lock_folder(qd_store *store, const char *folder, qd_error *err)
{
    qd_local_path path;
    QD_TRY(qd_local_path_join(&path, folder, "lock", err));
    store->folder_lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (store->folder_lock < 0)
        return qd_fail_errno(err, "cannot write in the data folder %s", folder);
    if (flock(store->folder_lock, LOCK_EX | LOCK_NB) == 0)
        return QD_OK;
    if (errno == EWOULDBLOCK)
        return qd_fail(err, QD_CONFLICT, "another quantd is using the data folder %s", folder);
    return qd_fail_errno(err, "cannot lock %s", path.text);
}

static qd_status open_parts(qd_store *store, const char *folder, qd_error *err)
{
    QD_TRY(qd_make_folders(folder, err));
    QD_TRY(lock_folder(store, folder, err));

    qd_local_path path;
    QD_TRY(qd_local_path_join(&path, folder, "blobs", err));
    QD_TRY(qd_folder_blobs_open(path.text, &store->blobs, err));
    QD_TRY(qd_local_path_join(&path, folder, "records.db", err));
    QD_TRY(qd_sqlite_records_open(path.text, &store->records, err));

    QD_TRY(qd_local_path_join(&store->scratch, folder, "scratch", err));
    QD_TRY(qd_scratch_clear(&store->scratch, err));
    return store->records->queue->recover(store->records, err);
}

qd_status qd_store_open(const char *folder, qd_store **store, qd_error *err)
{
    qd_store *opened = QD_NEW(qd_store);
    if (!opened)
        return qd_fail_memory(err);
    *opened = (qd_store){.folder_lock = -1, .blobs_lock = PTHREAD_RWLOCK_INITIALIZER};
    qd_status status = open_parts(opened, folder, err);
    if (status == QD_OK)
        *store = opened;
    else
        qd_store_close(opened);
    return status;
}

void qd_store_close(qd_store *store)
{
    if (!store)
        return;
    if (store->records)
        store->records->destroy(store->records);
    if (store->blobs)
        store->blobs->destroy(store->blobs);
    if (store->folder_lock >= 0)
        close(store->folder_lock);
    qd_free(store);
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

static void drop_blob_unless_recorded(qd_store *store, const qd_file_record *file)
{
    qd_records *records = store->records;
    qd_file_record found;
    qd_error err;
    pthread_rwlock_wrlock(&store->blobs_lock);
    if (records->files->get(records, file->kind, file->id.text, &found, &err) == QD_NOT_FOUND &&
        store->blobs->remove(store->blobs, file->kind, &file->id, &err) != QD_OK)
        qd_log(QD_LOG_WARNING, "%s", err.message);
    pthread_rwlock_unlock(&store->blobs_lock);
}

static qd_status put_blob(qd_store *store, const qd_file_record *file, const qd_local_path *source, qd_error *err)
{
    return store->blobs->put(store->blobs, file->kind, &file->id, source->text, err);
}

qd_status qd_store_add_file(qd_store *store, qd_staged_file *file, bool *created, qd_error *err)
{
    pthread_rwlock_rdlock(&store->blobs_lock);
    qd_status status = put_blob(store, &file->record, &file->path, err);
    if (status == QD_OK)
        status = store->records->files->add(store->records, &file->record, created, err);
    pthread_rwlock_unlock(&store->blobs_lock);

    if (status != QD_OK)
        drop_blob_unless_recorded(store, &file->record);
    return status;
}

qd_status qd_store_remove_file(qd_store *store, const qd_file_record *file, qd_error *err)
{
    QD_TRY(store->records->files->remove(store->records, file->kind, file->id.text, err));
    drop_blob_unless_recorded(store, file);
    return QD_OK;
}

qd_status qd_store_add_job(qd_store *store, const qd_submission *submission, const qd_local_path paths[QD_INPUT_COUNT],
                           qd_job_record *job, qd_error *err)
{
    qd_status status = QD_OK;
    pthread_rwlock_rdlock(&store->blobs_lock);
    for (int input = 0; status == QD_OK && input < QD_INPUT_COUNT; input++)
        if (submission->uploaded[input])
            status = put_blob(store, &submission->inputs[input], &paths[input], err);
    if (status == QD_OK)
        status = store->records->jobs->add(store->records, submission, job, err);
    pthread_rwlock_unlock(&store->blobs_lock);

    for (int input = 0; status != QD_OK && input < QD_INPUT_COUNT; input++)
        if (submission->uploaded[input])
            drop_blob_unless_recorded(store, &submission->inputs[input]);
    return status;
}

qd_status qd_store_deliver(qd_store *store, const qd_claim *claim, qd_staged_file *result, qd_job_outcome outcome,
                           qd_error *err)
{
    pthread_rwlock_rdlock(&store->blobs_lock);
    qd_status status = put_blob(store, &result->record, &result->path, err);
    if (status == QD_OK)
        status = store->records->queue->deliver(store->records, claim, &result->record, outcome, err);
    pthread_rwlock_unlock(&store->blobs_lock);

    if (status != QD_OK)
        drop_blob_unless_recorded(store, &result->record);
    return status;
}
