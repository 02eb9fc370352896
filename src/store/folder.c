/* Blobs in a folder, laid out as shelves.h says. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "store/integrity.h"
#include "store/shelves.h"

typedef struct folder_blobs {
    qd_blobs blobs;
    qd_local_path shelves[QD_SHELF_COUNT];
    qd_integrity *integrity;
} folder_blobs;

static qd_status locate(qd_blobs *blobs, const qd_blob *blob, qd_local_path *path, qd_error *err)
{
    qd_blob_name name;
    QD_TRY(qd_blob_name_make(blob, &name, err));
    return qd_local_path_join(path, ((folder_blobs *)blobs)->shelves[blob->kind].text, name.text, err);
}

static qd_status put_blob(qd_blobs *blobs, const qd_blob *blob, const char *source, qd_error *err)
{
    qd_local_path path;
    QD_TRY(locate(blobs, blob, &path, err));
    QD_TRY(qd_sync_file(source, err));
    if (rename(source, path.text) != 0)
        return qd_fail_errno(err, "cannot store %s", path.text);
    return qd_sync_parent(path.text, err);
}

static qd_status open_sound(qd_blobs *blobs, const qd_blob *blob, qd_fetched *file, qd_error *err)
{
    QD_TRY(locate(blobs, blob, &file->path, err));
    file->descriptor = open(file->path.text, O_RDONLY | O_CLOEXEC);
    if (file->descriptor >= 0)
        return qd_integrity_check(((folder_blobs *)blobs)->integrity, blob, file, err);
    if (errno == ENOENT)
        return qd_fail_damaged(blob, "is missing", err);
    return qd_fail_errno(err, "cannot read %s", file->path.text);
}

static qd_status fetch_blob(qd_blobs *blobs, const qd_blob *blob, qd_fetched *file, qd_error *err)
{
    *file = (qd_fetched){0};
    qd_status status = open_sound(blobs, blob, file, err);
    if (status != QD_OK)
        qd_fetched_close(file);
    return status;
}

static qd_status list_shelf(qd_blobs *blobs, qd_file_kind kind, qd_blob_visitor *visit, void *context, qd_error *err)
{
    const char *shelf = ((folder_blobs *)blobs)->shelves[kind].text;
    DIR *listing = opendir(shelf);
    if (!listing)
        return qd_fail_errno(err, "cannot read the folder %s", shelf);
    qd_status status = QD_OK;
    for (const struct dirent *entry; status == QD_OK && (entry = readdir(listing));) {
        qd_blob blob = {.kind = kind};
        if (qd_blob_name_parse(entry->d_name, &blob))
            status = visit(context, &blob, err);
    }
    closedir(listing);
    return status;
}

static qd_status list_blobs(qd_blobs *blobs, qd_blob_visitor *visit, void *context, qd_error *err)
{
    QD_TRY(list_shelf(blobs, QD_MODEL_FILE, visit, context, err));
    return list_shelf(blobs, QD_DATASET_FILE, visit, context, err);
}

static qd_status remove_blob(qd_blobs *blobs, const qd_blob *blob, qd_error *err)
{
    qd_local_path path;
    QD_TRY(locate(blobs, blob, &path, err));
    return unlink(path.text) == 0 || errno == ENOENT ? QD_OK : qd_fail_errno(err, "cannot remove %s", path.text);
}

static qd_status ping(qd_blobs *blobs, qd_error *err)
{
    for (size_t kind = 0; kind < QD_SHELF_COUNT; kind++)
        QD_TRY(qd_local_path_check_writable(&((folder_blobs *)blobs)->shelves[kind], err));
    return QD_OK;
}

static void destroy(qd_blobs *blobs)
{
    qd_integrity_destroy(((folder_blobs *)blobs)->integrity);
    qd_free(blobs);
}

/* A folder that is yet to be made passes, and is not current. */
static qd_status check_format(const char *path, bool *is_current, qd_error *err)
{
    *is_current = false;
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? QD_OK : qd_fail_errno(err, "cannot read %s", path);
    char text[32];
    qd_status status = qd_format_check(fgets(text, sizeof text, file) ? text : "", path, is_current, err);
    fclose(file);
    return status;
}

static qd_status prepare(folder_blobs *self, const char *folder, bool may_write, qd_error *err)
{
    qd_local_path stamp;
    bool is_current;
    QD_TRY(qd_integrity_create(&self->integrity, err));
    QD_TRY(qd_local_path_join(&stamp, folder, QD_FORMAT_NAME, err));
    QD_TRY(check_format(stamp.text, &is_current, err));
    for (size_t kind = 0; kind < QD_SHELF_COUNT; kind++) {
        QD_TRY(qd_local_path_join(&self->shelves[kind], folder, qd_shelf_name(kind), err));
        if (may_write)
            QD_TRY(qd_make_folders(self->shelves[kind].text, err));
    }
    if (!may_write)
        return QD_OK;
    if (!is_current)
        QD_TRY(qd_file_write(stamp.text, QD_FORMAT_TEXT, strlen(QD_FORMAT_TEXT), QD_SYNC, err));
    QD_TRY(qd_sync_parent(stamp.text, err));
    return qd_sync_parent(folder, err);
}

static qd_status open_folder(const char *folder, bool may_write, qd_blobs **blobs, qd_error *err)
{
    folder_blobs *self = QD_NEW(folder_blobs);
    if (!self)
        return qd_fail_memory(err);
    self->blobs = (qd_blobs){
        .put = put_blob,
        .fetch = fetch_blob,
        .list = list_blobs,
        .remove = remove_blob,
        .ping = ping,
        .destroy = destroy,
    };
    qd_status status = prepare(self, folder, may_write, err);
    if (status == QD_OK)
        *blobs = &self->blobs;
    else
        destroy(&self->blobs);
    return status;
}

qd_status qd_folder_blobs_open(const char *folder, qd_blobs **blobs, qd_error *err)
{
    return open_folder(folder, true, blobs, err);
}

qd_status qd_folder_blobs_inspect(const char *folder, qd_blobs **blobs, qd_error *err)
{
    return open_folder(folder, false, blobs, err);
}
