#include "onnx/elements.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "formats/packed.h"
#include "onnx/onnx.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw_data is used as it lies in the file");

enum {
    MOST_OVERLAP = 64,
};

qd_status qd_elements_check_type(int32_t code, size_t rank, bool may_be_small, qd_error *err)
{
    if (code == QD_UNTYPED)
        return qd_fail(err, QD_INVALID_MODEL, "it has no element type");
    if (!qd_dtype_is_supported(code) && !(may_be_small && qd_dtype_is_small(code)))
        return qd_fail(err, QD_UNSUPPORTED, "its element type, %s (%" PRId32 "), is not supported", qd_dtype_name(code),
                       code);
    if (rank > QD_MAX_RANK)
        return qd_fail(err, QD_UNSUPPORTED, "it has %zu dimensions, and at most %d are supported", rank, QD_MAX_RANK);
    return QD_OK;
}

static qd_status fail_size(const qd_tensor *declared, size_t needed, size_t found, const char *unit, qd_error *err)
{
    return qd_fail(err, QD_INVALID_MODEL, "%s %s takes %zu %s, but it has %zu", qd_dtype_name(declared->dtype),
                   qd_shape_format(&declared->shape).text, needed, unit, found);
}

/* Elements in raw_data */

static qd_status check_bools(ProtobufCBinaryData raw, qd_error *err)
{
    for (size_t i = 0; i < raw.len; i++)
        if (raw.data[i] > 1)
            return qd_fail(err, QD_INVALID_MODEL, "element %zu is %d, which is not a bool", i, raw.data[i]);
    return QD_OK;
}

static bool is_aligned(ProtobufCBinaryData raw, qd_dtype dtype)
{
    return (uintptr_t)raw.data % qd_dtype_bytes(dtype) == 0;
}

static qd_status decode_raw(ProtobufCBinaryData raw, const qd_bundle *bundle, qd_buffer *file, qd_tensor *tensor,
                            qd_error *err)
{
    if (raw.len != qd_tensor_bytes(tensor))
        return fail_size(tensor, qd_tensor_bytes(tensor), raw.len, "bytes", err);
    if (tensor->dtype == QD_BOOL)
        QD_TRY(check_bools(raw, err));
    if (is_aligned(raw, tensor->dtype)) {
        tensor->data = raw.data;
        tensor->buffer = qd_buffer_retain(file);
        return QD_OK;
    }
    return qd_bundle_realign(bundle, &(qd_mapping){file, raw.data, raw.len}, tensor, err);
}

/* Elements in another file */

/* NULL if it is absent. */
static const char *external_value(const Onnx__Tensor *message, const char *key)
{
    for (size_t i = message->n_external_data; i-- > 0;)
        if (message->external_data[i]->key && strcmp(message->external_data[i]->key, key) == 0)
            return message->external_data[i]->value;
    return NULL;
}

/* Leaves `*number` as it is if the key is absent. */
static qd_status read_external_number(const Onnx__Tensor *message, const char *key, size_t *number, qd_error *err)
{
    const char *text = external_value(message, key);
    if (text && (!text[0] || text[strspn(text, "0123456789")]))
        return qd_fail(err, QD_INVALID_MODEL, "its %s, '%s', is not a number of bytes", key, text);
    if (text)
        *number = strtoull(text, NULL, 10);
    return QD_OK;
}

/* Unaligned tensors are copied, and bools are read through. Many that overlap could make a small file cost any amount.
 */
static qd_status count_work(ProtobufCBinaryData raw, qd_dtype dtype, qd_bundle *bundle, qd_error *err)
{
    if (dtype == QD_BOOL || !is_aligned(raw, dtype))
        bundle->read_bytes += raw.len;
    if (bundle->read_bytes / MOST_OVERLAP > bundle->bytes)
        return qd_fail(err, QD_INVALID_MODEL, "too many tensors overlap in the file");
    return QD_OK;
}

static qd_status decode_external(const Onnx__Tensor *message, const char *location, qd_bundle *bundle,
                                 qd_tensor *tensor, qd_error *err)
{
    size_t offset = 0;
    size_t bytes = qd_tensor_bytes(tensor);
    const qd_mapping *file;
    QD_TRY(read_external_number(message, "offset", &offset, err));
    QD_TRY(read_external_number(message, "length", &bytes, err));
    QD_TRY(qd_bundle_map(bundle, location, &file, err));
    if (offset > file->bytes || bytes > file->bytes - offset)
        return qd_fail(err, QD_INVALID_MODEL, "%zu bytes at offset %zu go past the end of the file, which has %zu",
                       bytes, offset, file->bytes);
    ProtobufCBinaryData raw = {bytes, file->data + offset};
    QD_TRY(count_work(raw, tensor->dtype, bundle, err));
    return decode_raw(raw, bundle, file->buffer, tensor, err);
}

/* Elements in a list of numbers */

static size_t listed_count(const Onnx__Tensor *message)
{
    return message->n_float_data + message->n_double_data + message->n_int32_data + message->n_int64_data +
           message->n_uint64_data;
}

static qd_tensor borrow_list(qd_dtype dtype, void *data, size_t count)
{
    return (qd_tensor){dtype, QD_SHAPE((int64_t)count), data, NULL};
}

/* The list in which ONNX keeps this message's type. It may be of a wider one. */
static qd_tensor list_of(const Onnx__Tensor *message)
{
    switch (message->data_type) {
    case QD_F32:
        return borrow_list(QD_F32, message->float_data, message->n_float_data);
    case QD_F64:
        return borrow_list(QD_F64, message->double_data, message->n_double_data);
    case QD_I64:
        return borrow_list(QD_I64, message->int64_data, message->n_int64_data);
    case QD_U32:
    case QD_U64:
        return borrow_list(QD_U64, message->uint64_data, message->n_uint64_data);
    default:
        return borrow_list(QD_I32, message->int32_data, message->n_int32_data);
    }
}

/* The 16-bit floats are listed as their bits, which some writers extend by the sign. */
static bool fits_narrow_type(int64_t number, qd_dtype dtype)
{
    int64_t codes = dtype == QD_BOOL ? 2 : INT64_C(1) << 8 * qd_dtype_bytes(dtype);
    bool is_signed_integer = qd_dtype_is_signed(dtype) && !qd_dtype_is_float(dtype);
    return number >= (qd_dtype_is_signed(dtype) ? -codes / 2 : 0) && number < (is_signed_integer ? codes / 2 : codes);
}

/* An entry is a byte as it would lie in raw_data or, where codes straddle bytes, one code. */
static qd_status decode_small_list(const int32_t *entries, size_t count, qd_tensor *tensor, qd_error *err)
{
    size_t code_bits = qd_dtype_bits(tensor->dtype);
    size_t bits = 8 % code_bits == 0 ? 8 : code_bits;
    size_t needed = bits == 8 ? qd_tensor_bytes(tensor) : qd_tensor_count(tensor);
    if (count != needed)
        return fail_size(tensor, needed, count, "entries", err);
    for (size_t i = 0; i < count; i++)
        if (entries[i] < (bits == 8 ? INT8_MIN : 0) || entries[i] >= 1 << bits)
            return qd_fail(err, QD_INVALID_MODEL, "entry %zu is %" PRId32 ", which does not fit %zu bits", i,
                           entries[i], bits);

    qd_shape shape = tensor->shape;
    QD_TRY(qd_tensor_init(tensor, tensor->dtype, &shape, err));
    for (size_t done = 0; done < count; done += QD_PACKED_GROUP) {
        uint8_t group[QD_PACKED_GROUP];
        size_t length = QD_MIN(count - done, (size_t)QD_PACKED_GROUP);
        for (size_t i = 0; i < length; i++)
            group[i] = (uint8_t)entries[done + i];
        qd_pack_codes(group, bits, length, (uint8_t *)tensor->data + done * bits / 8);
    }
    return QD_OK;
}

static qd_status decode_list(const Onnx__Tensor *message, qd_tensor *tensor, qd_error *err)
{
    qd_tensor list = list_of(message);
    size_t count = qd_tensor_count(&list);
    if (count != listed_count(message))
        return qd_fail(err, QD_INVALID_MODEL, "it has elements in a field that is not for %s",
                       qd_dtype_name(tensor->dtype));
    if (qd_dtype_is_small(tensor->dtype))
        return decode_small_list(message->int32_data, count, tensor, err);
    if (count != qd_tensor_count(tensor))
        return fail_size(tensor, qd_tensor_count(tensor), count, "elements", err);
    list.shape = tensor->shape;
    if (list.dtype == tensor->dtype)
        return qd_tensor_copy(&list, tensor, err);

    for (size_t i = 0; i < count; i++)
        if (!fits_narrow_type(qd_tensor_int(&list, i), tensor->dtype))
            return qd_fail(err, QD_INVALID_MODEL, "element %zu is %" PRId64 ", which does not fit %s", i,
                           qd_tensor_int(&list, i), qd_dtype_name(tensor->dtype));
    QD_TRY(qd_tensor_init(tensor, tensor->dtype, &list.shape, err));
    size_t narrow_bytes = qd_dtype_bytes(tensor->dtype);
    size_t wide_bytes = qd_dtype_bytes(list.dtype);
    for (size_t i = 0; i < count; i++)
        memcpy((uint8_t *)tensor->data + i * narrow_bytes, (uint8_t *)list.data + i * wide_bytes, narrow_bytes);
    return QD_OK;
}

qd_status qd_elements_decode(const Onnx__Tensor *message, qd_bundle *bundle, qd_tensor *tensor, qd_error *err)
{
    QD_TRY(qd_elements_check_type(message->data_type, message->n_dims, true, err));
    if (message->has_segment)
        return qd_fail(err, QD_UNSUPPORTED, "tensors in segments are not supported");
    if (message->has_raw_data && listed_count(message) > 0)
        return qd_fail(err, QD_INVALID_MODEL, "it has both raw_data and a list of elements");

    *tensor = (qd_tensor){.dtype = (qd_dtype)message->data_type, .shape.rank = (int)message->n_dims};
    for (size_t axis = 0; axis < message->n_dims; axis++)
        tensor->shape.dims[axis] = message->dims[axis];
    QD_TRY(qd_shape_check(&tensor->shape, QD_INVALID_MODEL, err));
    if (message->data_location == QD_WIRE_EXTERNAL) {
        const char *location = external_value(message, "location");
        if (!location || !location[0])
            return qd_fail(err, QD_INVALID_MODEL, "its external data has no location");
        QD_TRY_IN(decode_external(message, location, bundle, tensor, err), err, "external data '%s'", location);
        return QD_OK;
    }
    if (message->has_raw_data)
        return decode_raw(qd_wire_raw_data(message), bundle, bundle->model.buffer, tensor, err);
    return decode_list(message, tensor, err);
}

Onnx__Tensor qd_elements_encode(const qd_tensor *tensor, const char *name)
{
    Onnx__Tensor message = ONNX__TENSOR__INIT;
    message.name = (char *)name;
    message.has_data_type = true;
    message.data_type = (int32_t)tensor->dtype;
    message.n_dims = (size_t)tensor->shape.rank;
    message.dims = (int64_t *)tensor->shape.dims;
    message.has_raw_data = true;
    message.raw_data = (ProtobufCBinaryData){qd_tensor_bytes(tensor), tensor->data};
    return message;
}

/* Files of one tensor */

static qd_status unpack_tensor(const qd_mapping *file, qd_arena *arena, qd_tensor *tensor, const char **name,
                               qd_error *err)
{
    ProtobufCMessage *unpacked;
    QD_TRY(qd_wire_unpack(file, &onnx__tensor__descriptor, "tensor", arena, &unpacked, err));
    const Onnx__Tensor *message = (const Onnx__Tensor *)unpacked;
    if (message->data_location == QD_WIRE_EXTERNAL)
        return qd_fail(err, QD_UNSUPPORTED, "only a model may have external data");
    *name = qd_wire_text(message->name);
    return qd_elements_decode(message, &(qd_bundle){.model = *file}, tensor, err);
}

qd_status qd_onnx_read_tensor(const qd_mapping *file, qd_arena *arena, qd_tensor *tensor, const char **name,
                              qd_error *err)
{
    if (unpack_tensor(file, arena, tensor, name, err) == QD_OK)
        return QD_OK;
    *tensor = (qd_tensor){0};
    if (err->status == QD_INVALID_MODEL)
        err->status = QD_INVALID_DATA;
    return qd_error_failure(err);
}

qd_status qd_onnx_load_tensor(const char *path, qd_tensor *tensor, qd_error *err)
{
    qd_buffer *file;
    QD_TRY(qd_buffer_map(path, &file, err));
    qd_arena messages = {0};
    const char *name;
    qd_status status = qd_onnx_read_tensor(&(qd_mapping){file, file->data, file->bytes}, &messages, tensor, &name, err);
    qd_arena_deinit(&messages);
    qd_buffer_release(file);
    if (status != QD_OK)
        qd_error_prefix(err, "%s", path);
    return status;
}

qd_status qd_onnx_save_tensor(const qd_tensor *tensor, const char *name, const char *path, qd_error *err)
{
    Onnx__Tensor message = qd_elements_encode(tensor, name);
    qd_new_file file;
    QD_TRY(qd_file_begin(&file, path, err));
    if (qd_wire_append(&message.base, &file, err) == QD_OK)
        return qd_file_commit(&file, QD_NO_SYNC, err);
    qd_file_abandon(&file);
    return qd_error_failure(err);
}
