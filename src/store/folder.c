/* Blobs in a folder: FORMAT holds the version of the layout, and each blob is the file models/ID or datasets/ID. Since
 * format 2, a copy other than 0 is ID.COPY. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "store/integrity.h"

enum {
    FORMAT = 2
};

static const char *const shelf_names[] = {[QD_MODEL_FILE] = "models", [QD_DATASET_FILE] = "datasets"};

typedef struct folder_blobs {
    qd_blobs blobs;
    qd_local_path shelves[QD_COUNT(shelf_names)];
    qd_integrity *integrity;
} folder_blobs;

typedef struct file_name {
    char text[sizeof(qd_id) + 24];
} file_name;

static file_name name_of(const qd_blob *blob)
{
    file_name name;
    if (blob->copy == 0)
        snprintf(name.text, sizeof name.text, "%s", blob->id.text);
    else
        snprintf(name.text, sizeof name.text, "%s.%" PRId64, blob->id.text, blob->copy);
    return name;
}

/* False for a name that no blob has. */
static bool parse_name(const char *name, qd_blob *blob)
{
    const char *dot = strchr(name, '.');
    blob->id = qd_id_from(name);
    blob->copy = dot ? strtoll(dot + 1, NULL, 10) : 0;
    return qd_is_digest(blob->id.text) && strcmp(name_of(blob).text, name) == 0;
}

static qd_status locate(qd_blobs *blobs, const qd_blob *blob, qd_local_path *path, qd_error *err)
{
    if (!qd_is_digest(blob->id.text))
        return qd_fail(err, QD_INTERNAL, "'%s' is not the id of a blob", blob->id.text);
    return qd_local_path_join(path, ((folder_blobs *)blobs)->shelves[blob->kind].text, name_of(blob).text, err);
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
        if (parse_name(entry->d_name, &blob))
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
    for (size_t kind = 0; kind < QD_COUNT(shelf_names); kind++)
        QD_TRY(qd_local_path_check_writable(&((folder_blobs *)blobs)->shelves[kind], err));
    return QD_OK;
}

static void destroy(qd_blobs *blobs)
{
    qd_integrity_destroy(((folder_blobs *)blobs)->integrity);
    qd_free(blobs);
}

static qd_status write_format(const char *path, qd_error *err)
{
    char text[16];
    snprintf(text, sizeof text, "%d\n", FORMAT);
    return qd_file_write(path, text, strlen(text), QD_SYNC, err);
}

/* 0 for a folder that is yet to be made. */
static qd_status read_format(const char *path, long *format, qd_error *err)
{
    *format = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? QD_OK : qd_fail_errno(err, "cannot read %s", path);
    char text[32];
    *format = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);

    if (*format < 1)
        return qd_fail(err, QD_IO_ERROR, "%s is damaged: it should hold the number of a format", path);
    if (*format > FORMAT)
        return qd_fail(err, QD_UNSUPPORTED,
                       "%s says format %ld, and this quantd reads up to format %d: run a newer quantd", path, *format,
                       FORMAT);
    return QD_OK;
}

static qd_status prepare(folder_blobs *self, const char *folder, bool may_write, qd_error *err)
{
    qd_local_path stamp;
    long format;
    QD_TRY(qd_integrity_create(&self->integrity, err));
    QD_TRY(qd_local_path_join(&stamp, folder, "FORMAT", err));
    QD_TRY(read_format(stamp.text, &format, err));
    for (size_t kind = 0; kind < QD_COUNT(shelf_names); kind++) {
        QD_TRY(qd_local_path_join(&self->shelves[kind], folder, shelf_names[kind], err));
        if (may_write)
            QD_TRY(qd_make_folders(self->shelves[kind].text, err));
    }
    if (!may_write)
        return QD_OK;
    if (format < FORMAT)
        QD_TRY(write_format(stamp.text, err));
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
