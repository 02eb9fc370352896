#include "data/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "base/numbers.h"

enum {
    LENGTH_BYTES = 8,
    MOST_HEADER_MIB = 4,
};

static const char *const type_names[] = {
    [QD_BOOL] = "BOOL", [QD_I8] = "I8",     [QD_U8] = "U8",   [QD_I16] = "I16", [QD_U16] = "U16",
    [QD_I32] = "I32",   [QD_U32] = "U32",   [QD_I64] = "I64", [QD_U64] = "U64", [QD_F16] = "F16",
    [QD_F32] = "F32",   [QD_BF16] = "BF16", [QD_F64] = "F64",
};

static bool recognises_safetensors(const qd_head *head)
{
    const char *header = (const char *)head->data + LENGTH_BYTES;
    return qd_zip_number(head->data, LENGTH_BYTES) <= UINT32_MAX && header[0] == '{' &&
           strspn(header + 1, "\"} \r\n\t") > 0;
}

static qd_dtype type_called(const char *name)
{
    for (size_t dtype = 0; dtype < QD_COUNT(type_names); dtype++)
        if (type_names[dtype] && strcmp(type_names[dtype], name) == 0)
            return (qd_dtype)dtype;
    return QD_UNTYPED;
}

static qd_status parse_shape(const json_t *dims, qd_shape *shape, qd_error *err)
{
    if (json_array_size(dims) > QD_MAX_RANK)
        return qd_fail(err, QD_INVALID_DATA, "it has more than %d dimensions", QD_MAX_RANK);
    shape->rank = (int)json_array_size(dims);
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *dim = json_array_get(dims, (size_t)axis);
        if (!json_is_integer(dim))
            return qd_fail(err, QD_INVALID_DATA, "its shape is no list of integers");
        shape->dims[axis] = json_integer_value(dim);
    }
    return qd_shape_check(shape, QD_INVALID_DATA, err);
}

/* `*offset` is from the end of the header, after which the file has `room_bytes`. */
static qd_status parse_entry(const json_t *entry, uint64_t room_bytes, qd_array *array, uint64_t *offset, qd_error *err)
{
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    const json_t *dims = json_object_get(entry, "shape");
    const json_t *begin = json_array_get(json_object_get(entry, "data_offsets"), 0);
    const json_t *end = json_array_get(json_object_get(entry, "data_offsets"), 1);
    if (!type || !json_is_array(dims) || !json_is_integer(begin) || !json_is_integer(end))
        return qd_fail(err, QD_INVALID_DATA, "its entry in the header lacks 'dtype', 'shape' or 'data_offsets'");
    QD_TRY(parse_shape(dims, &array->shape, err));
    array->dtype = type_called(type);

    *offset = (uint64_t)json_integer_value(begin);
    uint64_t stop = (uint64_t)json_integer_value(end);
    if (*offset > stop || stop > room_bytes)
        return qd_fail(err, QD_INVALID_DATA, "the file is truncated or corrupt: the array lies past its end");
    if (array->dtype == QD_UNTYPED)
        return QD_OK;
    size_t needed = qd_shape_count(&array->shape) * qd_dtype_bytes(array->dtype);
    if (stop - *offset != needed)
        return qd_fail(err, QD_INVALID_DATA, "%s %s takes %zu bytes, but it has %" PRIu64, qd_dtype_name(array->dtype),
                       qd_shape_format(&array->shape).text, needed, stop - *offset);
    return QD_OK;
}

/* A source's state is each array's offset in the file. */
static qd_status list_arrays(qd_source *source, json_t *header, uint64_t data_offset, qd_error *err)
{
    json_object_del(header, "__metadata__");
    uint64_t *offsets = QD_ARENA_NEW(&source->arena, uint64_t, json_object_size(header));
    source->arrays = QD_ARENA_NEW(&source->arena, qd_array, json_object_size(header));
    if (!offsets || !source->arrays)
        return qd_fail_memory(err);
    source->state = offsets;

    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        size_t index = source->array_count++;
        qd_array *array = &source->arrays[index];
        array->name = qd_arena_strdup(&source->arena, name);
        QD_TRY_IN(parse_entry(entry, source->file.bytes - data_offset, array, &offsets[index], err), err, "array '%s'",
                  name);
        offsets[index] += data_offset;
    }
    return qd_arena_status(&source->arena, err);
}

static qd_status open_safetensors(qd_source *source, qd_error *err)
{
    uint8_t length[LENGTH_BYTES];
    QD_TRY(qd_region_read(&source->file, 0, length, sizeof length, err));
    size_t header_bytes = qd_zip_number(length, sizeof length);
    if (header_bytes > MOST_HEADER_MIB << 20)
        return qd_fail(err, QD_INVALID_DATA,
                       "its safetensors header is larger than %d MiB; save one array of all samples for each input",
                       MOST_HEADER_MIB);
    char *text = qd_arena_alloc(&source->arena, header_bytes + 1, 1);
    if (!text)
        return qd_fail_memory(err);
    QD_TRY(qd_region_read(&source->file, LENGTH_BYTES, text, header_bytes, err));

    json_t *header;
    QD_TRY(qd_json_parse_object(text, header_bytes, "its safetensors header", QD_INVALID_DATA, &header, err));
    qd_status status = list_arrays(source, header, LENGTH_BYTES + header_bytes, err);
    json_decref(header);
    return status;
}

static qd_status read_safetensors(qd_source *source, size_t index, size_t first, size_t count, void *elements,
                                  qd_error *err)
{
    const uint64_t *offsets = source->state;
    size_t element_bytes = qd_dtype_bytes(source->arrays[index].dtype);
    return qd_region_read(&source->file, offsets[index] + first * element_bytes, elements, count * element_bytes, err);
}

const qd_format qd_format_safetensors = {recognises_safetensors, open_safetensors, .read = read_safetensors};
