#include "api/resources/imports.h"

#include <string.h>

#include "archive/tar.h"
#include "base/numbers.h"
#include "base/units.h"
#include "net/uri/transfer.h"
#include "onnx/onnx.h"

#define MODEL_IN_TAR "model.onnx"

enum {
    PATIENCE_S = 3, /* Short, since the client is waiting, and can ask again. */
    MAX_DATA_FILES = 2000,
};

/* Downloads */

typedef struct importer {
    qd_request *request;
    uint64_t taken_bytes; /* By the downloads that are complete. */
    qd_file_kind kind;
    qd_upload **upload; /* That is being written. */
} importer;

static qd_status check_size(const importer *self, uint64_t bytes, qd_error *err)
{
    size_t limit = self->request->service->max_upload;
    if (bytes <= limit - self->taken_bytes)
        return QD_OK;
    return qd_fail(err, QD_TOO_LARGE,
                   "the inputs are over %s: use less, or start the service with a higher --max-upload",
                   qd_format_bytes(limit).text);
}

static qd_status begin_download(void *context, uint64_t bytes, qd_error *err)
{
    importer *self = context;
    const qd_local_path *scratch = &self->request->service->store->scratch;
    qd_upload_destroy(*self->upload);
    *self->upload = NULL;
    QD_TRY(check_size(self, bytes, err));
    QD_TRY(qd_scratch_check_room(scratch, bytes, err));
    return qd_upload_create(scratch, self->kind, self->upload, err);
}

static qd_status append_to_download(void *context, const char *data, size_t bytes, qd_error *err)
{
    importer *self = context;
    QD_TRY(check_size(self, (uint64_t)(*self->upload)->file.record.bytes + bytes, err));
    return qd_upload_append(*self->upload, data, bytes, err);
}

static bool should_end(void *request)
{
    return qd_request_should_end(request);
}

/* Destroy the upload even on failure. */
static qd_status download(importer *self, const qd_uri *uri, qd_upload **upload, qd_error *err)
{
    const qd_transfer transfer = {self->request->service->uris, PATIENCE_S, should_end, self->request};
    self->upload = upload;
    QD_TRY(qd_uri_get(&transfer, uri, (qd_uri_sink){begin_download, append_to_download, self}, err));
    qd_upload_finish(*upload);
    self->taken_bytes += (uint64_t)(*upload)->file.record.bytes;
    return QD_OK;
}

/* External data. Only reading a model tells which files it names. Reading is held to the limits of a check, which
 * leave no time for a download, so it stops at the first file that is missing, and starts again once that is there. */

typedef struct member {
    const char *name;
    uint64_t offset;
    uint64_t bytes;
} member;

typedef struct gathering {
    qd_request *request;
    const qd_upload *model;
    qd_upload *tar; /* NULL until a data file has come. */
    QD_LIST(member) members;
    const char *missing;
} gathering;

static qd_status open_part(void *context, const char *path, qd_region *file, qd_error *err)
{
    gathering *self = context;
    if (strcmp(path, MODEL_IN_TAR) == 0)
        return qd_region_open(self->model->file.path.text, "the model", file, err);
    for (size_t i = 0; i < self->members.count; i++) {
        const member *part = &self->members.items[i];
        if (strcmp(part->name, path) == 0) {
            QD_TRY(qd_region_open(self->tar->file.path.text, path, file, err));
            *file = (qd_region){file->descriptor, part->offset, part->bytes};
            return QD_OK;
        }
    }
    self->missing = qd_arena_strdup(&self->request->arena, path);
    return self->missing ? qd_fail(err, QD_NOT_FOUND, "it has not been fetched") : qd_fail_memory(err);
}

/* Leaves `missing` NULL once the model is complete. */
static qd_status find_missing(gathering *self, qd_error *err)
{
    const qd_onnx_source source = {MODEL_IN_TAR, .is_only_checked = true, .open = open_part, .context = self};
    self->missing = NULL;
    qd_allowance allowance;
    QD_TRY(qd_check_begin(&self->request->service->checker, &allowance, err));
    qd_graph *graph;
    qd_status status = qd_onnx_read(&source, &graph, NULL, err);
    if (status == QD_OK)
        qd_graph_destroy(graph);
    status = qd_check_end(&allowance, status, err);
    return self->missing ? QD_OK : status;
}

static qd_status append_piece(void *tar, const char *data, size_t bytes, qd_error *err)
{
    return qd_upload_append(tar, data, bytes, err);
}

static qd_status append_file(qd_upload *tar, const qd_staged_file *staged, qd_error *err)
{
    qd_region file;
    qd_status status = qd_region_open(staged->path.text, "the download", &file, err);
    if (status == QD_OK)
        status = qd_http_body_pour(qd_http_body_of_region(&file), append_piece, tar, err);
    qd_region_close(&file);
    return status;
}

static qd_status append_zeros(qd_upload *tar, size_t bytes, qd_error *err)
{
    static const char zeros[2 * QD_TAR_BLOCK_BYTES];
    return qd_upload_append(tar, zeros, bytes, err);
}

static qd_status add_member(gathering *self, const char *name, const qd_staged_file *file, qd_error *err)
{
    if (!self->tar)
        QD_TRY(qd_upload_create(&self->request->service->store->scratch, QD_MODEL_FILE, &self->tar, err));
    uint64_t bytes = (uint64_t)file->record.bytes;
    size_t header_bytes;
    const uint8_t *header = qd_tar_header(name, bytes, &self->request->arena, &header_bytes);
    if (!header || !qd_list_push(&self->members, (member){name, self->tar->file.record.bytes + header_bytes, bytes}))
        return qd_fail_memory(err);
    QD_TRY(qd_upload_append(self->tar, header, header_bytes, err));
    QD_TRY(append_file(self->tar, file, err));
    return append_zeros(self->tar, qd_round_up(bytes, QD_TAR_BLOCK_BYTES) - bytes, err);
}

static qd_status fetch_missing(importer *self, const qd_uri *model, gathering *parts, qd_error *err)
{
    if (parts->members.count == MAX_DATA_FILES)
        return qd_fail(err, QD_TOO_LARGE, "it is in more than %d files", MAX_DATA_FILES);
    qd_uri beside;
    QD_TRY(qd_uri_with_ending(model, qd_uri_name_bytes(model), parts->missing, &beside, err));
    qd_upload *data = NULL;
    qd_status status = download(self, &beside, &data, err);
    if (status == QD_OK)
        status = add_member(parts, parts->missing, &data->file, err);
    qd_upload_destroy(data);
    return status;
}

static qd_status gather(importer *self, const qd_uri *model, gathering *parts, qd_error *err)
{
    QD_TRY(find_missing(parts, err));
    if (!parts->missing)
        return QD_OK;
    while (parts->missing) {
        QD_TRY_IN(fetch_missing(self, model, parts, err), err,
                  "its external data must lie beside it, or be with it in a tar or zip");
        QD_TRY(find_missing(parts, err));
    }
    QD_TRY(add_member(parts, MODEL_IN_TAR, &parts->model->file, err));
    QD_TRY(append_zeros(parts->tar, (size_t)2 * QD_TAR_BLOCK_BYTES, err));
    qd_upload_finish(parts->tar);
    return QD_OK;
}

static qd_status complete_model(importer *self, const qd_uri *uri, qd_upload **model, qd_error *err)
{
    gathering parts = {.request = self->request, .model = *model};
    qd_status status = gather(self, uri, &parts, err);
    qd_free(parts.members.items);
    if (parts.tar) {
        qd_upload_destroy(*model);
        *model = parts.tar;
    }
    return status;
}

/* Inputs */

static qd_status import(importer *self, qd_job_input input, const qd_uri *uri, qd_error *err)
{
    qd_upload **upload = &self->request->body.inputs[input];
    self->kind = qd_job_input_kind(input);
    QD_TRY(download(self, uri, upload, err));
    return input == QD_INPUT_MODEL ? complete_model(self, uri, upload, err) : QD_OK;
}

qd_status qd_import_inputs(qd_request *request, const char *const uris[QD_INPUT_COUNT], qd_error *err)
{
    qd_uri admitted[QD_INPUT_COUNT];
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++)
        if (uris[input])
            QD_TRY_IN(qd_uri_policy_admit(request->service->uris, uris[input], &admitted[input], err), err, "%s",
                      qd_job_input_name(input));
    importer self = {.request = request};
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++)
        if (uris[input])
            QD_TRY_IN(import(&self, input, &admitted[input], err), err, "%s", qd_job_input_name(input));
    return QD_OK;
}
