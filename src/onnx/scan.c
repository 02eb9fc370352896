#include "onnx/scan.h"

#include <string.h>

enum {
    MAX_DEPTH = 100,      /* As in Google's parser; a subgraph takes three levels. */
    MAX_FIELDS = 1 << 23, /* A field of two bytes can unpack to two hundred. Half a million nodes still fit. */
    MAX_FIELD_NUMBER = (1 << 29) - 1,
    LENGTH_BYTES = 5, /* The longest length prefix that protobuf-c reads. */
};

typedef struct span {
    const uint8_t *at;
    const uint8_t *end;
} span;

typedef struct field {
    const uint8_t *start;
    const uint8_t *tag_end;
    span value;
    unsigned wire_type;
    const ProtobufCFieldDescriptor *declared; /* NULL if our schema lacks it. */
} field;

typedef enum outcome {
    WHOLE,
    CUT_SHORT,
    GARBLED,
} outcome;

typedef struct scanner {
    const qd_mapping *file;
    const char *noun;
    qd_skeleton *skeleton;
    size_t fields;
    bool recognised; /* Whether the file began as one of its kind does. */
} scanner;

static size_t span_bytes(span bytes)
{
    return (size_t)(bytes.end - bytes.at);
}

/* Reading */

static outcome read_varint(span *rest, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        if (rest->at == rest->end)
            return CUT_SHORT;
        uint8_t byte = *rest->at++;
        *number |= (uint64_t)(byte & 0x7fU) << shift;
        if (byte < 0x80)
            return WHOLE;
    }
    return GARBLED;
}

static outcome read_bytes(span *rest, uint64_t bytes, span *value)
{
    if (bytes > span_bytes(*rest))
        return CUT_SHORT;
    *value = (span){rest->at, rest->at + bytes};
    rest->at = value->end;
    return WHOLE;
}

static outcome read_value(span *rest, unsigned wire_type, span *value)
{
    if (wire_type == PROTOBUF_C_WIRE_TYPE_32BIT || wire_type == PROTOBUF_C_WIRE_TYPE_64BIT)
        return read_bytes(rest, wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8, value);
    if (wire_type != PROTOBUF_C_WIRE_TYPE_VARINT && wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return GARBLED;

    uint64_t number;
    value->at = rest->at;
    outcome read = read_varint(rest, &number);
    value->end = rest->at;
    return read == WHOLE && wire_type != PROTOBUF_C_WIRE_TYPE_VARINT ? read_bytes(rest, number, value) : read;
}

static bool fits_declaration(unsigned wire_type, const ProtobufCFieldDescriptor *declared)
{
    if (declared->label == PROTOBUF_C_LABEL_REPEATED && wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return true; /* Any list of numbers may be packed. */
    switch (declared->type) {
    case PROTOBUF_C_TYPE_FLOAT:
        return wire_type == PROTOBUF_C_WIRE_TYPE_32BIT;
    case PROTOBUF_C_TYPE_DOUBLE:
        return wire_type == PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    default:
        return wire_type == PROTOBUF_C_WIRE_TYPE_VARINT;
    }
}

static outcome read_field(span *rest, const ProtobufCMessageDescriptor *type, field *found)
{
    *found = (field){.start = rest->at};
    uint64_t tag;
    outcome read = read_varint(rest, &tag);
    if (read != WHOLE)
        return read;
    uint64_t number = tag >> 3;
    if (number == 0 || number > MAX_FIELD_NUMBER)
        return GARBLED;

    found->tag_end = rest->at;
    found->wire_type = tag & 7U;
    found->declared = protobuf_c_message_descriptor_get_field(type, (unsigned)number);
    if (found->declared && !fits_declaration(found->wire_type, found->declared))
        return GARBLED;
    return read_value(rest, found->wire_type, &found->value);
}

/* Failures */

static qd_status fail_corrupt(const scanner *scan, const field *where, const char *problem, qd_error *err)
{
    return qd_fail(err, QD_INVALID_MODEL, "the %s is corrupt at byte %zu: %s", scan->noun,
                   (size_t)(where->start - scan->file->data), problem);
}

static qd_status fail_unreadable(const scanner *scan, const field *where, bool at_end_of_file, qd_error *err)
{
    if (!scan->recognised)
        return qd_fail(err, QD_INVALID_MODEL, "the file is not an ONNX %s", scan->noun);
    if (at_end_of_file)
        return qd_fail(err, QD_INVALID_MODEL,
                       "the %s is truncated at byte %zu, inside a field that starts at byte %zu; copy it again",
                       scan->noun, scan->file->bytes, (size_t)(where->start - scan->file->data));
    return fail_corrupt(scan, where, "a field is malformed", err);
}

/* Writing the skeleton */

static qd_status emit(scanner *scan, const void *data, size_t bytes, qd_error *err)
{
    if (bytes > INT32_MAX - scan->skeleton->count)
        return qd_fail(err, QD_INVALID_MODEL, "the %s is larger than the 2 GiB that ONNX allows", scan->noun);
    if (!qd_list_reserve(scan->skeleton, bytes))
        return qd_fail_memory(err);
    memcpy(scan->skeleton->items + scan->skeleton->count, data, bytes);
    scan->skeleton->count += bytes;
    return QD_OK;
}

/* Writes the field's tag, and leaves room for a length that close_field fills in. */
static qd_status open_field(scanner *scan, const field *found, size_t *contents_offset, qd_error *err)
{
    const uint8_t room[LENGTH_BYTES] = {0};
    QD_TRY(emit(scan, found->start, (size_t)(found->tag_end - found->start), err));
    QD_TRY(emit(scan, room, sizeof room, err));
    *contents_offset = scan->skeleton->count;
    return QD_OK;
}

/* A varint may be padded with zeros to any width. */
static void close_field(scanner *scan, size_t contents_offset)
{
    size_t length = scan->skeleton->count - contents_offset;
    uint8_t *prefix = scan->skeleton->items + contents_offset - LENGTH_BYTES;
    for (int i = 0; i < LENGTH_BYTES; i++, length >>= 7)
        prefix[i] = (uint8_t)((length & 0x7fU) | (i + 1 < LENGTH_BYTES ? 0x80U : 0));
}

static qd_status copy_message(scanner *scan, span rest, const ProtobufCMessageDescriptor *type, int depth,
                              qd_error *err);

static bool is_raw_data(const ProtobufCFieldDescriptor *declared)
{
    return declared->type == PROTOBUF_C_TYPE_BYTES && strcmp(declared->name, "raw_data") == 0;
}

static qd_status copy_field(scanner *scan, const field *found, int depth, qd_error *err)
{
    const ProtobufCFieldDescriptor *declared = found->declared;
    if (declared && declared->type == PROTOBUF_C_TYPE_STRING && memchr(found->value.at, 0, span_bytes(found->value)))
        return fail_corrupt(scan, found, "a name contains a NUL byte", err);
    if (!declared || (declared->type != PROTOBUF_C_TYPE_MESSAGE && !is_raw_data(declared)))
        return emit(scan, found->start, (size_t)(found->value.end - found->start), err);

    size_t contents_offset;
    QD_TRY(open_field(scan, found, &contents_offset, err));
    if (is_raw_data(declared)) {
        ProtobufCBinaryData place = {span_bytes(found->value), (uint8_t *)found->value.at};
        QD_TRY(emit(scan, &place, sizeof place, err));
    } else {
        QD_TRY(copy_message(scan, found->value, declared->descriptor, depth + 1, err));
    }
    close_field(scan, contents_offset);
    return QD_OK;
}

/* Protobuf merges the occurrences of a single message, at a cost that grows with their square. No exporter needs it. */
static bool is_second_occurrence(const field *found, const ProtobufCMessageDescriptor *type, uint64_t *seen)
{
    const ProtobufCFieldDescriptor *declared = found->declared;
    if (!declared || declared->type != PROTOBUF_C_TYPE_MESSAGE || declared->label == PROTOBUF_C_LABEL_REPEATED)
        return false;
    uint64_t bit = UINT64_C(1) << (declared - type->fields);
    bool again = *seen & bit;
    *seen |= bit;
    return again;
}

static qd_status copy_message(scanner *scan, span rest, const ProtobufCMessageDescriptor *type, int depth,
                              qd_error *err)
{
    if (depth > MAX_DEPTH)
        return qd_fail(err, QD_INVALID_MODEL, "the %s is nested more than %d levels deep", scan->noun, MAX_DEPTH);
    uint64_t seen = 0;
    while (rest.at < rest.end) {
        field found;
        outcome read = read_field(&rest, type, &found);
        if (scan->fields++ == 0)
            scan->recognised = found.declared && read != GARBLED;
        if (read != WHOLE)
            return fail_unreadable(scan, &found, read == CUT_SHORT && depth == 0, err);
        if (scan->fields > MAX_FIELDS)
            return qd_fail(err, QD_INVALID_MODEL, "the %s has more than %d fields", scan->noun, MAX_FIELDS);
        if (is_second_occurrence(&found, type, &seen))
            return fail_corrupt(scan, &found, "a part that may occur once occurs again", err);
        QD_TRY(copy_field(scan, &found, depth, err));
    }
    return QD_OK;
}

qd_status qd_scan(const qd_mapping *file, const ProtobufCMessageDescriptor *type, const char *noun,
                  qd_skeleton *skeleton, qd_error *err)
{
    if (file->bytes == 0)
        return qd_fail(err, QD_INVALID_MODEL, "the %s is an empty file", noun);
    scanner scan = {.file = file, .noun = noun, .skeleton = skeleton};
    return copy_message(&scan, (span){file->data, file->data + file->bytes}, type, 0, err);
}
