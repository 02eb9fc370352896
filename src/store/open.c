/* Opening a store, embedded or shared. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "store/pairing.h"
#include "store/store.h"

#define RECORDS_NAME "records.db"

typedef struct layout {
    qd_store_location location;
    qd_local_path blobs; /* With a bucket, the cache. */
    qd_local_path records;
} layout;

typedef qd_status opener(qd_store *store, layout *paths, qd_error *err);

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

/* This comes first, since on a full disk it may be what makes room. */
static qd_status take_folder(qd_store *store, const char *folder, qd_error *err)
{
    QD_TRY(qd_make_folders(folder, err));
    QD_TRY(lock_folder(store, folder, err));
    QD_TRY(qd_local_path_join(&store->scratch, folder, "scratch", err));
    return qd_scratch_clear(&store->scratch, err);
}

static qd_status open_embedded(qd_store *store, layout *paths, qd_error *err)
{
    QD_TRY(take_folder(store, paths->location.folder, err));
    QD_TRY(qd_folder_blobs_open(paths->blobs.text, &store->blobs, err));
    /* To a new database, every blob would be garbage. */
    struct stat records;
    if (stat(paths->records.text, &records) != 0 || records.st_size == 0)
        QD_TRY(store->blobs->list(store->blobs, refuse_blob, paths->records.text, err));
    QD_TRY(qd_sqlite_records_open(paths->records.text, &store->records, err));
    /* A backup of a running service has blobs that its records do not know, and so may a folder of format 1. */
    return store->blobs->list(store->blobs, adopt_blob, store->records, err);
}

static qd_status inspect_embedded(qd_store *store, layout *paths, qd_error *err)
{
    QD_TRY(qd_store_check_folder(paths->location.folder, err));
    QD_TRY(qd_folder_blobs_inspect(paths->blobs.text, &store->blobs, err));
    return qd_sqlite_records_inspect(paths->records.text, &store->records, err);
}

/* A bucket is never swept for blobs that the records do not know: a database that was restored from a backup would
 * take the newer files for garbage, and `quantd copy` sends its files ahead of their records. */
static qd_status open_shared(qd_store *store, layout *paths, qd_error *err)
{
    const qd_store_location *location = &paths->location;
    QD_TRY(take_folder(store, location->folder, err));
    QD_TRY(qd_postgres_records_open(location->database, &store->records, err));
    QD_TRY(qd_pairing_make(store->records, location->blobs, err));
    return qd_s3_blobs_open(location->blobs, paths->blobs.text, location->cache_bytes, &store->blobs, err);
}

static qd_status inspect_shared(qd_store *store, layout *paths, qd_error *err)
{
    const qd_store_location *location = &paths->location;
    QD_TRY(qd_postgres_records_inspect(location->database, &store->records, err));
    QD_TRY(qd_pairing_check(store->records, location->blobs, err));
    return qd_s3_blobs_inspect(location->blobs, paths->blobs.text, &store->blobs, err);
}

static qd_status open_store(const qd_store_location *location, opener *open_parts, qd_store **store, qd_error *err)
{
    bool is_shared = location->database != NULL;
    layout paths = {.location = *location};
    QD_TRY(qd_local_path_join(&paths.blobs, location->folder, is_shared ? "cache" : "blobs", err));
    QD_TRY(qd_local_path_join(&paths.records, location->folder, RECORDS_NAME, err));
    qd_store *opened = QD_NEW(qd_store);
    if (!opened)
        return qd_fail_memory(err);
    *opened = (qd_store){.is_shared = is_shared, .folder_lock = -1, .collecting = PTHREAD_MUTEX_INITIALIZER};
    qd_status status = open_parts(opened, &paths, err);
    if (status == QD_OK)
        *store = opened;
    else
        qd_store_close(opened);
    return status;
}

qd_status qd_store_open(const char *folder, qd_store **store, qd_error *err)
{
    return open_store(&(qd_store_location){.folder = folder}, open_embedded, store, err);
}

qd_status qd_store_open_shared(const qd_store_location *location, qd_store **store, qd_error *err)
{
    return open_store(location, open_shared, store, err);
}

qd_status qd_store_inspect(const qd_store_location *location, qd_store **store, qd_error *err)
{
    return open_store(location, location->database ? inspect_shared : inspect_embedded, store, err);
}

qd_status qd_store_check_folder(const char *folder, qd_error *err)
{
    qd_local_path records;
    QD_TRY(qd_local_path_join(&records, folder, RECORDS_NAME, err));
    if (access(records.text, R_OK) != 0)
        return qd_fail_errno(err, "%s is not a data folder, since its " RECORDS_NAME " cannot be read", folder);
    return QD_OK;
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
