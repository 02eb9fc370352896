/* Blobs in a folder: FORMAT holds the version of the layout, and each blob is the file models/ID or datasets/ID. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "store/blobs.h"

enum {
    FORMAT = 1
};

static const char *const shelf_names[] = {[QD_MODEL_FILE] = "models", [QD_DATASET_FILE] = "datasets"};

typedef struct folder_blobs {
    qd_blobs blobs;
    qd_local_path shelves[QD_COUNT(shelf_names)];
} folder_blobs;

static qd_status locate(qd_blobs *blobs, qd_file_kind kind, const qd_id *id, qd_local_path *path, qd_error *err)
{
    if (!qd_is_digest(id->text))
        return qd_fail(err, QD_INTERNAL, "'%s' is not the id of a blob", id->text);
    return qd_local_path_join(path, ((folder_blobs *)blobs)->shelves[kind].text, id->text, err);
}

/* A blob that is there already is replaced, so uploading a file again repairs a copy that was damaged. */
static qd_status put_blob(qd_blobs *blobs, qd_file_kind kind, const qd_id *id, const char *source, qd_error *err)
{
    qd_local_path path;
    QD_TRY(locate(blobs, kind, id, &path, err));
    QD_TRY(qd_sync_file(source, err));
    if (rename(source, path.text) != 0)
        return qd_fail_errno(err, "cannot store %s", path.text);
    return qd_sync_parent(path.text, err);
}

static qd_status fetch_blob(qd_blobs *blobs, qd_file_kind kind, const qd_id *id, qd_local_path *path, qd_error *err)
{
    QD_TRY(locate(blobs, kind, id, path, err));
    if (access(path->text, R_OK) == 0)
        return QD_OK;
    if (errno == ENOENT)
        return qd_fail(err, QD_NOT_FOUND, "the file of %s %s is gone: upload it again", qd_file_kind_name(kind),
                       id->text);
    return qd_fail_errno(err, "cannot read %s", path->text);
}

static qd_status remove_blob(qd_blobs *blobs, qd_file_kind kind, const qd_id *id, qd_error *err)
{
    qd_local_path path;
    QD_TRY(locate(blobs, kind, id, &path, err));
    return unlink(path.text) == 0 || errno == ENOENT ? QD_OK : qd_fail_errno(err, "cannot remove %s", path.text);
}

static qd_status ping(qd_blobs *blobs, qd_error *err)
{
    for (size_t kind = 0; kind < QD_COUNT(shelf_names); kind++)
        QD_TRY(qd_local_path_check_writable(&((folder_blobs *)blobs)->shelves[kind], err));
    return QD_OK;
}

static void destroy(qd_blobs *blobs)
{
    qd_free(blobs);
}

static qd_status write_format(const char *path, qd_error *err)
{
    char text[16];
    snprintf(text, sizeof text, "%d\n", FORMAT);
    return qd_file_write(path, text, strlen(text), QD_SYNC, err);
}

static qd_status check_format(const char *folder, const char *path, qd_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? write_format(path, err) : qd_fail_errno(err, "cannot read %s", path);
    char text[32];
    long format = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);

    if (format < 1)
        return qd_fail(err, QD_IO_ERROR, "%s is damaged: it should hold the number of a format", path);
    if (format > FORMAT)
        return qd_fail(err, QD_UNSUPPORTED,
                       "cannot use %s: it has format %ld, and this quantd reads up to format %d: run a newer quantd",
                       folder, format, FORMAT);
    return QD_OK;
}

static qd_status prepare(folder_blobs *self, const char *folder, qd_error *err)
{
    qd_local_path stamp;
    QD_TRY(qd_local_path_join(&stamp, folder, "FORMAT", err));
    QD_TRY(qd_make_folders(folder, err));
    QD_TRY(check_format(folder, stamp.text, err));
    for (size_t kind = 0; kind < QD_COUNT(shelf_names); kind++) {
        QD_TRY(qd_local_path_join(&self->shelves[kind], folder, shelf_names[kind], err));
        QD_TRY(qd_make_folders(self->shelves[kind].text, err));
    }
    QD_TRY(qd_sync_parent(stamp.text, err));
    return qd_sync_parent(folder, err);
}

qd_status qd_folder_blobs_open(const char *folder, qd_blobs **blobs, qd_error *err)
{
    folder_blobs *self = QD_NEW(folder_blobs);
    if (!self)
        return qd_fail_memory(err);
    self->blobs =
        (qd_blobs){.put = put_blob, .fetch = fetch_blob, .remove = remove_blob, .ping = ping, .destroy = destroy};
    qd_status status = prepare(self, folder, err);
    if (status == QD_OK)
        *blobs = &self->blobs;
    else
        destroy(&self->blobs);
    return status;
}
