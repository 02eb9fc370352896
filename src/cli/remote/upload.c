#include "cli/remote/upload.h"

#include <string.h>

#include "archive/archive.h"
#include "archive/tar_view.h"
#include "cli/data_folder.h"
#include "data/dataset.h"

typedef struct parcel {
    qd_link *link;
    const char *label;
    const char *collection; /* "/models" or "/datasets". */
    qd_http_body contents;
    const char *stage; /* What the contents are being read for. */
} parcel;

static qd_status read_and_show(void *context, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    const parcel *self = context;
    qd_bar_draw(&self->link->bar, self->stage, (double)(offset + bytes) / (double)self->contents.bytes);
    return self->contents.read(self->contents.source, offset, data, bytes, err);
}

static qd_http_body shown_as(parcel *self, const char *stage)
{
    self->stage = stage;
    return (qd_http_body){self->contents.bytes, read_and_show, self};
}

/* Each try asks first, since the one before may have got through. */
static qd_status find_or_post(parcel *self, const qd_digest *id, json_t **record, qd_error *err)
{
    if (!self->link->sends_all) {
        char path[PATH_MAX];
        QD_TRY(qd_path_format(path, err, "%s/%s", self->collection, id->hex));
        qd_status found = qd_link_try(self->link, &(qd_link_call){"GET", .path = path}, record, err);
        if (found != QD_NOT_FOUND)
            return found;
    }
    const qd_link_call post = {"POST", self->collection, .body = shown_as(self, "upload")};
    QD_TRY_IN(qd_link_try(self->link, &post, record, err), err, "%s", self->label);
    return QD_OK;
}

static qd_status deliver(parcel *self, qd_digest *id, qd_error *err)
{
    QD_TRY_IN(qd_http_body_digest(shown_as(self, "hash"), id, err), err, "%s", self->label);
    json_t *record = NULL;
    qd_status status;
    do
        status = find_or_post(self, id, &record, err);
    while (qd_link_recovers(self->link, status, err));
    QD_TRY(status);

    const char *stored = json_string_value(json_object_get(record, "id"));
    bool is_same = stored && strcmp(stored, id->hex) == 0;
    json_decref(record);
    return is_same ? QD_OK : qd_fail(err, QD_DAMAGED, "%s changed on its way to the service", self->label);
}

/* Models */

static qd_status add_data_file(void *tar, const char *location, const qd_mapping *file, qd_error *err)
{
    return qd_tar_view_add(tar, location, file, err);
}

/* Leaves the tar empty if the file is complete in itself. Only reading a model tells which files it names. */
static qd_status gather(qd_onnx_source source, const qd_region *file, qd_tar_view *tar, qd_error *err)
{
    if (qd_archive_kind_of(file) != QD_NO_ARCHIVE)
        return QD_OK;
    source.is_only_checked = true;
    source.on_data_file = add_data_file;
    source.context = tar;
    qd_graph *graph;
    QD_TRY(qd_onnx_read(&source, &graph, NULL, err));
    qd_graph_destroy(graph);
    if (tar->pieces.count == 0)
        return QD_OK;

    qd_mapping model;
    QD_TRY(qd_region_map(file, &model, err));
    qd_status status = qd_tar_view_add(tar, "model.onnx", &model, err);
    qd_buffer_release(model.buffer);
    return status;
}

qd_status qd_upload_model(qd_link *link, qd_onnx_source source, qd_digest *id, qd_error *err)
{
    qd_region file;
    qd_tar_view tar = {0};
    qd_status status = qd_region_open(source.path, source.path, &file, err);
    if (status == QD_OK)
        status = gather(source, &file, &tar, err);
    if (status == QD_OK) {
        qd_http_body contents = tar.pieces.count > 0 ? qd_http_body_of_tar(&tar) : qd_http_body_of_region(&file);
        parcel model = {link, source.path, "/models", .contents = contents};
        status = deliver(&model, id, err);
    }
    qd_tar_view_deinit(&tar);
    qd_region_close(&file);
    return status;
}

/* Datasets */

static qd_status upload_folder(qd_link *link, const char *path, qd_digest *id, qd_error *err)
{
    /* The files of a folder that was named by mistake should not leave the machine. */
    QD_TRY_IN(qd_dataset_check_file(path, err), err, "%s", path);
    qd_tar_view tar = {0};
    qd_status status = qd_data_folder_view(path, &tar, err);
    if (status == QD_OK)
        status = deliver(&(parcel){link, path, "/datasets", .contents = qd_http_body_of_tar(&tar)}, id, err);
    qd_tar_view_deinit(&tar);
    return status;
}

qd_status qd_upload_dataset(qd_link *link, const char *path, qd_digest *id, qd_error *err)
{
    if (qd_is_folder(path))
        return upload_folder(link, path, id, err);
    qd_region file;
    qd_status status = qd_region_open(path, path, &file, err);
    if (status == QD_OK)
        status = deliver(&(parcel){link, path, "/datasets", .contents = qd_http_body_of_region(&file)}, id, err);
    qd_region_close(&file);
    return status;
}
