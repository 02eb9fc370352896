#include "data/tensor_proto.h"

#include <string.h>

#include "onnx/onnx.h"

/* A field's number, times 8, and its wire type. */
enum {
    TAG_DIM = 0x08,
    TAG_PACKED_DIMS = 0x0a,
    TAG_DATA_TYPE = 0x10,
    MORE_DIGITS = 0x80,
};

/* Protobuf has no magic number, but writers keep the order of the fields: the dimensions, and then the type. */
static bool recognises_tensor(const qd_head *head)
{
    const uint8_t *data = head->data;
    size_t at = data[0] == TAG_PACKED_DIMS ? 2 + (size_t)data[1] : 0;
    while (at + 2 < head->bytes && data[at] == TAG_DIM) {
        at++;
        while (data[at] & MORE_DIGITS)
            at++;
        at++;
    }
    return at + 1 < head->bytes && data[at] == TAG_DATA_TYPE && data[at + 1] > QD_UNTYPED && data[at + 1] <= QD_E3M2;
}

static qd_status open_tensor(qd_source *source, qd_error *err)
{
    qd_tensor *tensor = QD_ARENA_NEW(&source->arena, qd_tensor, 1);
    if (!tensor)
        return qd_fail_memory(err);
    source->state = tensor;
    qd_mapping file;
    QD_TRY(qd_region_map(&source->file, &file, err));
    const char *name;
    qd_status status = qd_onnx_read_tensor(&file, &source->arena, tensor, &name, err);
    qd_buffer_release(file.buffer);
    if (status == QD_UNSUPPORTED)
        status = err->status = QD_INVALID_DATA;
    QD_TRY(status);
    qd_dtype dtype = qd_dtype_is_small(tensor->dtype) ? QD_UNTYPED : tensor->dtype;
    return qd_source_set_lone_array(source, name, dtype, &tensor->shape, err);
}

static qd_status read_tensor(qd_source *source, size_t index, size_t first, size_t count, void *elements, qd_error *err)
{
    (void)index;
    (void)err;
    const qd_tensor *tensor = source->state;
    size_t element_bytes = qd_dtype_bytes(tensor->dtype);
    if (count > 0)
        memcpy(elements, (const uint8_t *)tensor->data + first * element_bytes, count * element_bytes);
    return QD_OK;
}

static void close_tensor(qd_source *source)
{
    if (source->state)
        qd_tensor_deinit(source->state);
}

const qd_format qd_format_tensor_proto = {recognises_tensor, open_tensor, .read = read_tensor, .close = close_tensor};
