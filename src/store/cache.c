/* Each blob has a *cell*: a folder KIND-NAME that holds the file `blob`, or `partial` while that is on its way. The
 * cell's time is that of its last use. Whoever looks into a cell locks it, and whoever has the file open keeps a shared
 * lock on that. The system drops both however a process ends. Nothing is synced, since a copy is hashed before use. */
#include "store/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "store/integrity.h"
#include "store/shelves.h"

#define WHOLE "blob"
#define PARTIAL "partial"

enum {
    BLOCK_BYTES = 4096
};

struct qd_blob_cache {
    qd_local_path folder;
    size_t most_bytes;
    qd_integrity *integrity;
    pthread_mutex_t lock;
    size_t bytes; /* What the last count found, and what has come since. */
};

/* Cells */

typedef struct cell {
    qd_local_path path;
    int descriptor;
} cell;

static qd_status locate(const qd_blob_cache *self, const qd_blob *blob, qd_local_path *path, qd_error *err)
{
    qd_blob_name name;
    QD_TRY(qd_blob_name_make(blob, &name, err));
    return qd_path_format(path->text, err, "%s/%s-%s", self->folder.text, qd_file_kind_name(blob->kind), name.text);
}

static bool parse_cell_name(const char *name, qd_blob *blob)
{
    for (int kind = 0; kind < QD_SHELF_COUNT; kind++) {
        size_t bytes = strlen(qd_file_kind_name(kind));
        blob->kind = kind;
        if (strncmp(name, qd_file_kind_name(kind), bytes) == 0 && name[bytes] == '-')
            return qd_blob_name_parse(name + bytes + 1, blob);
    }
    return false;
}

/* On false, errno has the cause: ENOENT if the cell was removed before the lock was had. */
static bool lock_cell(cell *self, int how)
{
    self->descriptor = open(self->path.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (self->descriptor < 0)
        return false;
    struct stat locked;
    struct stat named;
    if (flock(self->descriptor, how) == 0 && fstat(self->descriptor, &locked) == 0 &&
        stat(self->path.text, &named) == 0) {
        if (locked.st_ino == named.st_ino)
            return true;
        errno = ENOENT;
    }
    int cause = errno;
    close(self->descriptor);
    errno = cause;
    return false;
}

/* Makes the cell if need be, and locks it with flock's `how`. */
static qd_status enter(const qd_blob_cache *cache, const qd_blob *blob, int how, cell *self, qd_error *err)
{
    QD_TRY(locate(cache, blob, &self->path, err));
    for (;;) {
        QD_TRY(qd_make_folders(cache->folder.text, err));
        if (mkdir(self->path.text, 0777) != 0 && errno != EEXIST)
            return qd_fail_errno(err, "cannot make the folder %s", self->path.text);
        if (lock_cell(self, how))
            return QD_OK;
        if (errno != ENOENT && errno != EINTR)
            return qd_fail_errno(err, "cannot lock %s", self->path.text);
    }
}

/* The cell stays only if it has its blob. */
static void leave(const cell *self)
{
    unlinkat(self->descriptor, PARTIAL, 0);
    rmdir(self->path.text);
    close(self->descriptor);
}

static void mark_used(const cell *self)
{
    /* The file system's own clock ticks too seldom to tell two uses apart. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    futimens(self->descriptor, (struct timespec[]){now, now});
}

/* 0 if the cell has no blob. */
static size_t weigh(const qd_local_path *cell_path)
{
    qd_local_path path;
    qd_error ignored;
    struct stat facts;
    if (qd_local_path_join(&path, cell_path->text, WHOLE, &ignored) != QD_OK || stat(path.text, &facts) != 0)
        return 0;
    return qd_round_up(QD_MAX((size_t)facts.st_size, 1), BLOCK_BYTES);
}

/* Making room */

typedef struct tenant {
    qd_blob blob;
    size_t bytes;
    int64_t used_ns;
} tenant;

typedef QD_LIST(tenant) tenant_list;

static qd_status list_tenants(const qd_blob_cache *self, tenant_list *tenants, qd_error *err)
{
    DIR *listing = opendir(self->folder.text);
    if (!listing)
        return qd_fail_errno(err, "cannot read the folder %s", self->folder.text);
    bool has_room = true;
    for (const struct dirent *entry; has_room && (entry = readdir(listing));) {
        qd_blob blob = {0};
        qd_local_path path;
        struct stat facts;
        if (!parse_cell_name(entry->d_name, &blob) || locate(self, &blob, &path, err) != QD_OK ||
            stat(path.text, &facts) != 0)
            continue;
        int64_t used_ns = (int64_t)facts.st_mtim.tv_sec * 1000000000 + facts.st_mtim.tv_nsec;
        has_room = qd_list_push(tenants, (tenant){blob, weigh(&path), used_ns});
    }
    closedir(listing);
    return has_room ? QD_OK : qd_fail_memory(err);
}

static int by_last_use(const void *left, const void *right)
{
    int64_t left_ns = ((const tenant *)left)->used_ns;
    int64_t right_ns = ((const tenant *)right)->used_ns;
    return (left_ns > right_ns) - (left_ns < right_ns);
}

/* False if the blob is in use. */
static bool evict(const qd_blob_cache *self, const qd_blob *blob)
{
    cell room;
    qd_error ignored;
    if (locate(self, blob, &room.path, &ignored) != QD_OK || !lock_cell(&room, LOCK_EX | LOCK_NB))
        return false;
    /* NFS gives this lock only to a writer. */
    int file = openat(room.descriptor, WHOLE, O_RDWR | O_CLOEXEC);
    bool is_evicted = file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0 && unlinkat(room.descriptor, WHOLE, 0) == 0;
    if (file >= 0)
        close(file);
    leave(&room);
    return is_evicted;
}

/* A cache that overflows frees a tenth more than it must, so that the next blobs need no count. */
static size_t low_mark(size_t most_bytes)
{
    return most_bytes - most_bytes / 10;
}

/* Counts the cells, and evicts if they pass `most_bytes`. Those that a crash has left without a blob go in any case. */
static qd_status trim(qd_blob_cache *self, size_t most_bytes, qd_error *err)
{
    tenant_list tenants = {0};
    qd_status status = list_tenants(self, &tenants, err);
    if (status == QD_OK) {
        self->bytes = 0;
        for (size_t i = 0; i < tenants.count; i++)
            self->bytes += tenants.items[i].bytes;
        size_t goal_bytes = self->bytes > most_bytes ? low_mark(most_bytes) : most_bytes;
        if (tenants.count > 0)
            qsort(tenants.items, tenants.count, sizeof(tenant), by_last_use);
        for (size_t i = 0; i < tenants.count; i++)
            if ((self->bytes > goal_bytes || tenants.items[i].bytes == 0) && evict(self, &tenants.items[i].blob))
                self->bytes -= tenants.items[i].bytes;
    }
    qd_free(tenants.items);
    return status;
}

/* If this fails, the next use tries again. */
static void keep_within(qd_blob_cache *self, size_t most_bytes, size_t added_bytes)
{
    qd_error ignored;
    pthread_mutex_lock(&self->lock);
    self->bytes += added_bytes;
    if (self->bytes > most_bytes)
        trim(self, most_bytes, &ignored);
    pthread_mutex_unlock(&self->lock);
}

/* Fetching */

typedef struct fetching {
    const qd_blob *blob;
    qd_blob_download *download;
    void *context;
    cell room;
    size_t added_bytes;
} fetching;

/* QD_DAMAGED if the cell has no sound copy, and then it has none at all. */
static qd_status open_copy(qd_blob_cache *self, const fetching *work, qd_fetched *file, qd_error *err)
{
    QD_TRY(qd_local_path_join(&file->path, work->room.path.text, WHOLE, err));
    file->descriptor = open(file->path.text, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0 && errno == ENOENT)
        return qd_fail_damaged(work->blob, "is missing", err);
    if (file->descriptor < 0 || flock(file->descriptor, LOCK_SH) != 0)
        return qd_fail_errno(err, "cannot read %s", file->path.text);
    qd_status status = qd_integrity_check(self->integrity, work->blob, file, err);
    if (status == QD_DAMAGED)
        unlink(file->path.text);
    return status;
}

static qd_status open_or_download(qd_blob_cache *self, fetching *work, qd_fetched *file, qd_error *err)
{
    qd_status status = open_copy(self, work, file, err);
    if (status != QD_DAMAGED)
        return status;
    qd_fetched_close(file);

    qd_local_path partial;
    QD_TRY(qd_local_path_join(&partial, work->room.path.text, PARTIAL, err));
    QD_TRY(work->download(work->context, partial.text, err));
    if (renameat(work->room.descriptor, PARTIAL, work->room.descriptor, WHOLE) != 0)
        return qd_fail_errno(err, "cannot keep %s", partial.text);
    work->added_bytes = weigh(&work->room.path);
    return open_copy(self, work, file, err);
}

static qd_status fetch(qd_blob_cache *self, fetching work, qd_fetched *file, qd_error *err)
{
    *file = (qd_fetched){0};
    QD_TRY(enter(self, work.blob, LOCK_EX, &work.room, err));
    qd_status status = open_or_download(self, &work, file, err);
    if (status != QD_OK)
        qd_fetched_close(file);
    mark_used(&work.room);
    leave(&work.room);
    keep_within(self, self->most_bytes, work.added_bytes);
    return status;
}

qd_status qd_blob_cache_fetch(qd_blob_cache *cache, const qd_blob *blob, qd_blob_download *download, void *context,
                              qd_fetched *file, qd_error *err)
{
    fetching work = {blob, download, .context = context};
    qd_status status = fetch(cache, work, file, err);
    if (status != QD_DISK_FULL)
        return status;
    keep_within(cache, 0, 0);
    return fetch(cache, work, file, err);
}

void qd_blob_cache_offer(qd_blob_cache *cache, const qd_blob *blob, const char *source)
{
    cell room;
    qd_error ignored;
    struct stat facts;
    /* One that is too large would drive out all the others, and then go itself. */
    if (stat(source, &facts) != 0 || (size_t)facts.st_size > low_mark(cache->most_bytes) ||
        enter(cache, blob, LOCK_EX | LOCK_NB, &room, &ignored) != QD_OK)
        return;
    /* A copy that is there stays, since its readers' locks would not pass to another. */
    bool is_taken = weigh(&room.path) == 0 && renameat(AT_FDCWD, source, room.descriptor, WHOLE) == 0;
    size_t added_bytes = is_taken ? weigh(&room.path) : 0;
    mark_used(&room);
    leave(&room);
    keep_within(cache, cache->most_bytes, added_bytes);
}

void qd_blob_cache_forget(qd_blob_cache *cache, const qd_blob *blob)
{
    cell room;
    qd_local_path whole;
    qd_error ignored;
    if (locate(cache, blob, &room.path, &ignored) != QD_OK ||
        qd_local_path_join(&whole, room.path.text, WHOLE, &ignored) != QD_OK)
        return;
    unlink(whole.text);
    if (lock_cell(&room, LOCK_EX | LOCK_NB))
        leave(&room);
}

qd_status qd_blob_cache_check_writable(const qd_blob_cache *cache, qd_error *err)
{
    QD_TRY(qd_make_folders(cache->folder.text, err));
    return qd_local_path_check_writable(&cache->folder, err);
}

static qd_status prepare(qd_blob_cache *self, const char *folder, qd_error *err)
{
    QD_TRY(qd_path_format(self->folder.text, err, "%s", folder));
    QD_TRY(qd_blob_cache_check_writable(self, err));
    QD_TRY(qd_integrity_create(&self->integrity, err));
    return trim(self, self->most_bytes, err);
}

qd_status qd_blob_cache_create(const char *folder, size_t most_bytes, qd_blob_cache **cache, qd_error *err)
{
    qd_blob_cache *self = QD_NEW(qd_blob_cache);
    if (!self)
        return qd_fail_memory(err);
    self->most_bytes = most_bytes;
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    qd_status status = prepare(self, folder, err);
    if (status == QD_OK)
        *cache = self;
    else
        qd_blob_cache_destroy(self);
    return status;
}

void qd_blob_cache_destroy(qd_blob_cache *cache)
{
    if (!cache)
        return;
    keep_within(cache, cache->most_bytes, 0);
    qd_integrity_destroy(cache->integrity);
    qd_free(cache);
}
