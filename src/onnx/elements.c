#include "onnx/elements.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "onnx/onnx.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw_data is used as it lies in the file");

enum {
    COPY_PIECE_BYTES = 4 << 20
};

qd_status qd_elements_check_type(int32_t code, size_t rank, qd_error *err)
{
    if (code == QD_UNTYPED)
        return qd_fail(err, QD_INVALID_MODEL, "it has no element type");
    if (!qd_dtype_is_supported(code))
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

static qd_status decode_raw(ProtobufCBinaryData raw, qd_buffer *file, qd_tensor *tensor, qd_error *err)
{
    if (raw.len != qd_tensor_bytes(tensor))
        return fail_size(tensor, qd_tensor_bytes(tensor), raw.len, "bytes", err);
    if (tensor->dtype == QD_BOOL)
        QD_TRY(check_bools(raw, err));
    if ((uintptr_t)raw.data % qd_dtype_bytes(tensor->dtype) == 0) {
        tensor->data = raw.data;
        tensor->buffer = qd_buffer_retain(file);
        return QD_OK;
    }

    /* Piece by piece, so that not even one large table is resident twice. */
    qd_shape shape = tensor->shape;
    QD_TRY(qd_tensor_init(tensor, tensor->dtype, &shape, err));
    for (size_t done = 0; done < raw.len; done += COPY_PIECE_BYTES) {
        size_t bytes = QD_MIN(raw.len - done, COPY_PIECE_BYTES);
        memcpy((uint8_t *)tensor->data + done, raw.data + done, bytes);
        qd_buffer_evict(file, raw.data + done, bytes);
    }
    return QD_OK;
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

static qd_status decode_list(const Onnx__Tensor *message, qd_tensor *tensor, qd_error *err)
{
    qd_tensor list = list_of(message);
    size_t count = qd_tensor_count(&list);
    if (count != listed_count(message))
        return qd_fail(err, QD_INVALID_MODEL, "it has elements in a field that is not for %s",
                       qd_dtype_name(tensor->dtype));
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

qd_status qd_elements_decode(const Onnx__Tensor *message, qd_buffer *file, qd_tensor *tensor, qd_error *err)
{
    QD_TRY(qd_elements_check_type(message->data_type, message->n_dims, err));
    if (message->data_location != 0)
        return qd_fail(err, QD_UNSUPPORTED,
                       "external data is not supported yet; save the model as one file, with its weights inside");
    if (message->has_segment)
        return qd_fail(err, QD_UNSUPPORTED, "tensors in segments are not supported");
    if (message->has_raw_data && listed_count(message) > 0)
        return qd_fail(err, QD_INVALID_MODEL, "it has both raw_data and a list of elements");

    *tensor = (qd_tensor){.dtype = (qd_dtype)message->data_type, .shape.rank = (int)message->n_dims};
    for (size_t axis = 0; axis < message->n_dims; axis++)
        tensor->shape.dims[axis] = message->dims[axis];
    QD_TRY(qd_shape_check(&tensor->shape, QD_INVALID_MODEL, err));
    if (message->has_raw_data)
        return decode_raw(qd_wire_raw_data(message), file, tensor, err);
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

static qd_status load_tensor(qd_buffer *file, qd_arena *messages, qd_tensor *tensor, qd_error *err)
{
    ProtobufCMessage *message;
    QD_TRY(qd_wire_unpack(file, &onnx__tensor__descriptor, "tensor", messages, &message, err));
    return qd_elements_decode((Onnx__Tensor *)message, file, tensor, err);
}

qd_status qd_onnx_load_tensor(const char *path, qd_tensor *tensor, qd_error *err)
{
    qd_buffer *file;
    QD_TRY(qd_buffer_map(path, &file, err));
    qd_arena messages = {0};
    qd_status status = load_tensor(file, &messages, tensor, err);
    qd_arena_deinit(&messages);
    qd_buffer_release(file);
    if (status == QD_OK)
        return QD_OK;

    *tensor = (qd_tensor){0};
    if (status == QD_INVALID_MODEL)
        err->status = QD_INVALID_DATA;
    qd_error_prefix(err, "%s", path);
    return qd_error_failure(err);
}

qd_status qd_onnx_save_tensor(const qd_tensor *tensor, const char *name, const char *path, qd_error *err)
{
    Onnx__Tensor message = qd_elements_encode(tensor, name);
    return qd_wire_save(&message.base, path, err);
}
