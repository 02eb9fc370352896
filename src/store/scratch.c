#include "store/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"

/* Only entries with this prefix are ever cleared, in case the data folder is one that holds other things. */
#define PREFIX "quantd-"

qd_status qd_scratch_clear(const qd_local_path *scratch, qd_error *err)
{
    QD_TRY(qd_make_folders(scratch->text, err));
    DIR *listing = opendir(scratch->text);
    if (!listing)
        return qd_fail_errno(err, "cannot read the folder %s", scratch->text);
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        qd_local_path path;
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 &&
            qd_local_path_join(&path, scratch->text, entry->d_name, err) == QD_OK)
            qd_local_path_remove(&path);
    }
    closedir(listing);
    return QD_OK;
}

/* A name is never given twice, so removing one's own path cannot hit another's file once the store has moved it. */
static qd_status choose_path(const qd_local_path *scratch, qd_local_path *path, qd_error *err)
{
    static atomic_uint_fast64_t serial;
    char name[64];
    snprintf(name, sizeof name, PREFIX "%" PRId64 "-%" PRIuFAST64, qd_timestamp_now(), atomic_fetch_add(&serial, 1));
    return qd_local_path_join(path, scratch->text, name, err);
}

qd_status qd_scratch_make_folder(const qd_local_path *scratch, qd_local_path *folder, qd_error *err)
{
    QD_TRY(choose_path(scratch, folder, err));
    return mkdir(folder->text, 0777) == 0 ? QD_OK : qd_fail_errno(err, "cannot make the folder %s", folder->text);
}

qd_status qd_scratch_check_room(const qd_local_path *scratch, uint64_t bytes, qd_error *err)
{
    struct statvfs disk;
    if (statvfs(scratch->text, &disk) != 0 || disk.f_blocks == 0 || bytes <= disk.f_bavail * disk.f_frsize)
        return QD_OK;
    return qd_fail(err, QD_DISK_FULL, "the upload has %s, and the service's disk has %s free: " QD_DISK_CURE,
                   qd_format_bytes(bytes).text, qd_format_bytes(disk.f_bavail * disk.f_frsize).text);
}

static qd_status open_file(qd_upload *upload, const qd_local_path *scratch, qd_error *err)
{
    QD_TRY(choose_path(scratch, &upload->file.path, err));
    upload->descriptor = open(upload->file.path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return upload->descriptor >= 0 ? QD_OK : qd_fail_errno(err, "cannot store the upload");
}

qd_status qd_upload_create(const qd_local_path *scratch, qd_file_kind kind, qd_upload **upload, qd_error *err)
{
    qd_upload *created = QD_NEW(qd_upload);
    if (!created)
        return qd_fail_memory(err);
    created->file.record.kind = kind;
    qd_hasher_init(&created->hasher);
    qd_status status = open_file(created, scratch, err);
    if (status == QD_OK)
        *upload = created;
    else
        qd_free(created);
    return status;
}

qd_status qd_upload_append(qd_upload *upload, const void *data, size_t bytes, qd_error *err)
{
    if (!qd_write_all(upload->descriptor, data, bytes))
        return qd_fail_errno(err, "cannot store the upload");
    qd_hasher_update(&upload->hasher, data, bytes);
    upload->file.record.bytes += (int64_t)bytes;
    return QD_OK;
}

void qd_upload_finish(qd_upload *upload)
{
    upload->file.record.id = qd_id_from(qd_hasher_finish(&upload->hasher).hex);
}

void qd_upload_destroy(qd_upload *upload)
{
    if (!upload)
        return;
    close(upload->descriptor);
    qd_local_path_remove(&upload->file.path);
    qd_free(upload);
}
