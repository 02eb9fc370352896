/* Putting a model's messages in files: one, two with external data, or a tar of those two. */
#include "onnx/onnx.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "archive/tar.h"
#include "base/numbers.h"
#include "onnx/bundle.h"
#include "onnx/relocate.h"
#include "onnx/write.h"

#define NAME_IN_TAR "model.onnx"

enum {
    MOST_BYTES_IN_ONE_FILE = 2000000000, /* Unless the user insists: then up to protobuf's limit. */
    LEAST_EXTERNAL_LIST_BYTES = 1024,
    PAGE_BYTES = 4096,
    PIECE_BYTES = 4 << 20,
};

/* External data */

/* Short lists stay in the model, where shape inference looks for the likes of a Reshape's target. */
static bool goes_outside(const qd_tensor *tensor)
{
    return qd_tensor_bytes(tensor) >= (tensor->shape.rank >= 2 ? 1 : LEAST_EXTERNAL_LIST_BYTES);
}

/* Where a tensor starts, if the data so far ends at `end`. Other runtimes map only from the start of a page. */
static uint64_t start_of(const qd_tensor *tensor, uint64_t end)
{
    size_t alignment = qd_tensor_bytes(tensor) >= PAGE_BYTES ? PAGE_BYTES : QD_ALIGNMENT;
    return qd_ceil_div(end, alignment) * alignment;
}

static Onnx__Entry *new_entry(qd_arena *arena, const char *key, const char *value)
{
    Onnx__Entry *entry = qd_wire_new(arena, &onnx__entry__descriptor);
    if (entry) {
        entry->key = (char *)key;
        entry->value = (char *)value;
    }
    return entry;
}

static void refer_to_data(Onnx__Tensor *message, const char *location, uint64_t offset, qd_arena *arena)
{
    Onnx__Entry *const entries[] = {
        new_entry(arena, "location", location),
        new_entry(arena, "offset", qd_arena_printf(arena, "%" PRIu64, offset)),
        new_entry(arena, "length", qd_arena_printf(arena, "%zu", message->raw_data.len)),
    };
    message->external_data = qd_arena_copy(arena, entries, sizeof entries);
    message->n_external_data = QD_COUNT(entries);
    message->has_data_location = true;
    message->data_location = QD_WIRE_EXTERNAL;
    message->has_raw_data = false;
}

static qd_status lay_out_data(qd_written_model *model, const char *location, uint64_t *bytes, qd_error *err)
{
    *bytes = 0;
    for (size_t i = 0; i < model->weight_count; i++) {
        const qd_tensor *tensor = model->weights[i].tensor;
        if (!goes_outside(tensor))
            continue;
        refer_to_data(model->weights[i].message, location, start_of(tensor, *bytes), &model->arena);
        *bytes = start_of(tensor, *bytes) + qd_tensor_bytes(tensor);
    }
    return qd_arena_status(&model->arena, err);
}

/* Piece by piece, so that a mapped weight is never resident as a whole. */
static void append_mapping(const qd_mapping *mapping, qd_new_file *file)
{
    for (size_t done = 0; done < mapping->bytes; done += PIECE_BYTES) {
        size_t bytes = QD_MIN(mapping->bytes - done, PIECE_BYTES);
        qd_file_append(file, mapping->data + done, bytes);
        qd_buffer_evict(mapping->buffer, mapping->data + done, bytes);
    }
}

static void append_tensor(const qd_tensor *tensor, qd_new_file *file)
{
    append_mapping(&(qd_mapping){tensor->buffer, tensor->data, qd_tensor_bytes(tensor)}, file);
}

static void append_data(const qd_written_model *model, qd_new_file *file)
{
    static const uint8_t zeros[PAGE_BYTES];
    uint64_t end = 0;
    for (size_t i = 0; i < model->weight_count; i++) {
        const qd_tensor *tensor = model->weights[i].tensor;
        if (!goes_outside(tensor))
            continue;
        qd_file_append(file, zeros, start_of(tensor, end) - end);
        append_tensor(tensor, file);
        end = start_of(tensor, end) + qd_tensor_bytes(tensor);
    }
}

/* The three forms */

static uint64_t packed_bytes(const qd_written_model *model)
{
    return protobuf_c_message_get_packed_size(&model->message->base);
}

typedef struct model_sink {
    ProtobufCBuffer base;
    const qd_written_model *model;
    qd_new_file *file;
} model_sink;

/* protobuf-c hands over a weight's elements in one call, from where they lie. */
static void append_part(ProtobufCBuffer *base, size_t bytes, const uint8_t *data)
{
    const model_sink *sink = (model_sink *)base;
    for (size_t i = 0; bytes >= PAGE_BYTES && i < sink->model->weight_count; i++) {
        const qd_tensor *tensor = sink->model->weights[i].tensor;
        if (tensor->data == data && qd_tensor_bytes(tensor) == bytes) {
            append_tensor(tensor, sink->file);
            return;
        }
    }
    qd_file_append(sink->file, data, bytes);
}

static qd_status write_alone(qd_onnx_draft *draft, const qd_written_model *model, qd_error *err)
{
    draft->bytes += packed_bytes(model);
    model_sink sink = {{append_part}, model, &draft->model};
    return qd_wire_pack(&model->message->base, &sink.base, err);
}

/* Begins PATH.data, and gives the name by which the model at `path` will know it. */
static qd_status begin_data_beside(qd_onnx_draft *draft, const char *path, char location[PATH_MAX], qd_error *err)
{
    char data_path[PATH_MAX];
    QD_TRY(qd_path_format(data_path, err, "%s" QD_DATA_SUFFIX, path));
    struct stat facts;
    if (lstat(data_path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return qd_fail(err, QD_IO_ERROR, "cannot write %s: external data must be a regular file, and no link",
                       data_path);

    const char *slash = strrchr(data_path, '/');
    QD_TRY(qd_path_format(location, err, "%s", slash ? slash + 1 : data_path));
    return qd_file_begin(&draft->data, data_path, err);
}

static qd_status write_with_data_beside(qd_onnx_draft *draft, qd_written_model *model, const char *path, qd_error *err)
{
    char location[PATH_MAX];
    QD_TRY(begin_data_beside(draft, path, location, err));
    QD_TRY(lay_out_data(model, location, &draft->bytes, err));
    append_data(model, &draft->data);
    return write_alone(draft, model, err);
}

static qd_status write_tar(qd_onnx_draft *draft, qd_written_model *model, qd_error *err)
{
    QD_TRY(lay_out_data(model, NAME_IN_TAR QD_DATA_SUFFIX, &draft->bytes, err));
    uint64_t data_bytes = draft->bytes;
    qd_tar_begin_member(&draft->model, NAME_IN_TAR, packed_bytes(model));
    QD_TRY(write_alone(draft, model, err));
    qd_tar_end_member(&draft->model, packed_bytes(model));

    qd_tar_begin_member(&draft->model, NAME_IN_TAR QD_DATA_SUFFIX, data_bytes);
    append_data(model, &draft->model);
    qd_tar_end_member(&draft->model, data_bytes);
    qd_tar_end(&draft->model);
    return QD_OK;
}

static qd_status write_files(qd_onnx_draft *draft, qd_written_model *model, const qd_onnx_target *target, qd_error *err)
{
    QD_TRY(qd_file_begin(&draft->model, target->path, err));
    bool is_external = target->external_data == QD_EXTERNAL_DATA_AUTO
                           ? packed_bytes(model) > MOST_BYTES_IN_ONE_FILE
                           : target->external_data == QD_EXTERNAL_DATA_ALWAYS;
    if (!is_external)
        return write_alone(draft, model, err);
    return target->data_is_beside ? write_with_data_beside(draft, model, target->path, err)
                                  : write_tar(draft, model, err);
}

/* Drafts */

/* So that they can be read back, and so that a full disk shows before either file is replaced. */
static qd_status flush(qd_onnx_draft *draft, qd_error *err)
{
    QD_TRY(qd_file_flush(&draft->data, err));
    return qd_file_flush(&draft->model, err);
}

qd_status qd_onnx_draft_write(qd_onnx_draft *draft, const qd_graph *graph, const qd_onnx_target *target, qd_error *err)
{
    qd_written_model model;
    qd_status status = qd_write_model(graph, &model, err);
    if (status == QD_OK)
        status = write_files(draft, &model, target, err);
    qd_arena_deinit(&model.arena);
    QD_TRY(status);
    return flush(draft, err);
}

qd_status qd_onnx_draft_commit(qd_onnx_draft *draft, qd_error *err)
{
    if (draft->data.stream)
        QD_TRY(qd_file_commit(&draft->data, QD_NO_SYNC, err));
    return qd_file_commit(&draft->model, QD_NO_SYNC, err);
}

void qd_onnx_draft_deinit(qd_onnx_draft *draft)
{
    qd_file_abandon(&draft->data);
    qd_file_abandon(&draft->model);
}

qd_onnx_source qd_onnx_draft_source(const qd_onnx_draft *draft)
{
    return (qd_onnx_source){draft->model.temporary, .data_path = draft->data.stream ? draft->data.temporary : NULL};
}

qd_status qd_onnx_save(const qd_graph *graph, const char *path, qd_error *err)
{
    qd_onnx_draft draft = {0};
    qd_status status = qd_onnx_draft_write(&draft, graph, &(qd_onnx_target){path, .data_is_beside = true}, err);
    if (status == QD_OK)
        status = qd_onnx_draft_commit(&draft, err);
    qd_onnx_draft_deinit(&draft);
    return status;
}

/* From the third form to the second */

static qd_status unpack(qd_onnx_draft *draft, qd_bundle *tar, const char *path, qd_error *err)
{
    const qd_mapping *data;
    QD_TRY(qd_bundle_map(tar, NAME_IN_TAR QD_DATA_SUFFIX, &data, err));
    char location[PATH_MAX];
    QD_TRY(qd_file_begin(&draft->model, path, err));
    QD_TRY(begin_data_beside(draft, path, location, err));
    QD_TRY(qd_relocate_data(&tar->model, location, &draft->model, err));
    append_mapping(data, &draft->data);
    QD_TRY(flush(draft, err));
    return qd_onnx_draft_commit(draft, err);
}

qd_status qd_onnx_unpack(const char *tar_path, const char *path, qd_error *err)
{
    qd_bundle tar;
    qd_onnx_draft draft = {0};
    qd_status status = qd_bundle_init(&tar, &(qd_onnx_source){.path = tar_path}, err);
    if (status == QD_OK)
        status = unpack(&draft, &tar, path, err);
    qd_onnx_draft_deinit(&draft);
    qd_bundle_deinit(&tar);
    return status;
}
