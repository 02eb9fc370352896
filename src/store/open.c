/* A store in a data folder. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "store/store.h"

typedef struct layout {
    const char *folder;
    qd_local_path blobs;
    qd_local_path records;
} layout;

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

static qd_status refuse_blob(void *records_path, const qd_blob *blob, qd_error *err)
{
    (void)blob;
    return qd_fail(err, QD_DAMAGED,
                   "%s is missing, though there are stored files: restore it from a backup, or move blobs/ away",
                   (const char *)records_path);
}

static qd_status adopt_blob(void *context, const qd_blob *blob, qd_error *err)
{
    qd_records *records = context;
    return records->blobs->adopt(records, blob, err);
}

static qd_status open_to_write(qd_store *store, layout *paths, qd_error *err)
{
    QD_TRY(qd_make_folders(paths->folder, err));
    QD_TRY(lock_folder(store, paths->folder, err));
    /* This comes first, since on a full disk it may be what makes room. */
    QD_TRY(qd_local_path_join(&store->scratch, paths->folder, "scratch", err));
    QD_TRY(qd_scratch_clear(&store->scratch, err));

    QD_TRY(qd_folder_blobs_open(paths->blobs.text, &store->blobs, err));
    /* To a new database, every blob would be garbage. */
    struct stat records;
    if (stat(paths->records.text, &records) != 0 || records.st_size == 0)
        QD_TRY(store->blobs->list(store->blobs, refuse_blob, paths->records.text, err));
    QD_TRY(qd_sqlite_records_open(paths->records.text, &store->records, err));
    /* A backup of a running service has blobs that its records do not know, and so may a folder of format 1. */
    return store->blobs->list(store->blobs, adopt_blob, store->records, err);
}

static qd_status open_to_read(qd_store *store, const layout *paths, qd_error *err)
{
    if (access(paths->records.text, R_OK) != 0)
        return qd_fail_errno(err, "%s is not a data folder, since its records.db cannot be read", paths->folder);
    QD_TRY(qd_folder_blobs_inspect(paths->blobs.text, &store->blobs, err));
    return qd_sqlite_records_inspect(paths->records.text, &store->records, err);
}

static qd_status open_store(const char *folder, bool may_write, qd_store **store, qd_error *err)
{
    layout paths = {.folder = folder};
    QD_TRY(qd_local_path_join(&paths.blobs, folder, "blobs", err));
    QD_TRY(qd_local_path_join(&paths.records, folder, "records.db", err));
    qd_store *opened = QD_NEW(qd_store);
    if (!opened)
        return qd_fail_memory(err);
    *opened = (qd_store){.folder_lock = -1, .collecting = PTHREAD_MUTEX_INITIALIZER};
    qd_status status = may_write ? open_to_write(opened, &paths, err) : open_to_read(opened, &paths, err);
    if (status == QD_OK)
        *store = opened;
    else
        qd_store_close(opened);
    return status;
}

qd_status qd_store_open(const char *folder, qd_store **store, qd_error *err)
{
    return open_store(folder, true, store, err);
}

qd_status qd_store_inspect(const char *folder, qd_store **store, qd_error *err)
{
    return open_store(folder, false, store, err);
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
