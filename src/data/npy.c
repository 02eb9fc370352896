#include "data/npy.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

enum {
    MAGIC_BYTES = sizeof QD_NPY_MAGIC - 1,
    LENGTH_OFFSET = MAGIC_BYTES + 2, /* The version lies between. */
    HEADER_ALIGNMENT = 64,
    WORD_BYTES = 32,
};

static const char *const type_codes[] = {
    [QD_BOOL] = "b1", [QD_I8] = "i1",  [QD_U8] = "u1",   [QD_I16] = "i2", [QD_U16] = "u2",
    [QD_I32] = "i4",  [QD_U32] = "u4", [QD_I64] = "i8",  [QD_U64] = "u8", [QD_F16] = "f2",
    [QD_F32] = "f4",  [QD_F64] = "f8", [QD_BF16] = "V2", /* NumPy has no such type, and writes that of ml_dtypes as two
                                                            opaque bytes. */
};

/* The text that is left to parse. */
typedef struct text {
    const char *at;
    const char *end;
} text;

static qd_status fail_malformed(qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA, "its .npy header is malformed");
}

/* Moves past blanks, and then past `token` if that is next. */
static bool take(text *rest, const char *token)
{
    while (rest->at < rest->end && *rest->at == ' ')
        rest->at++;
    size_t bytes = strlen(token);
    if ((size_t)(rest->end - rest->at) < bytes || memcmp(rest->at, token, bytes) != 0)
        return false;
    rest->at += bytes;
    return true;
}

static bool take_quoted(text *rest, char word[WORD_BYTES])
{
    if (!take(rest, "'") && !take(rest, "\""))
        return false;
    const char *close = memchr(rest->at, rest->at[-1], QD_MIN((size_t)(rest->end - rest->at), WORD_BYTES));
    if (!close)
        return false;
    snprintf(word, WORD_BYTES, "%.*s", (int)(close - rest->at), rest->at);
    rest->at = close + 1;
    return true;
}

static bool take_size(text *rest, int64_t *size)
{
    const char *start = rest->at;
    for (*size = 0; rest->at < rest->end && *rest->at >= '0' && *rest->at <= '9'; rest->at++)
        if (!qd_checked_mul(*size, 10, size) || !qd_checked_add(*size, *rest->at - '0', size))
            return false;
    bool found = rest->at > start;
    take(rest, "L"); /* From Python 2. */
    return found;
}

static qd_status parse_shape(text *rest, qd_shape *shape, qd_error *err)
{
    if (!take(rest, "("))
        return fail_malformed(err);
    for (shape->rank = 0; !take(rest, ")"); shape->rank++) {
        if (shape->rank == QD_MAX_RANK)
            return qd_fail(err, QD_INVALID_DATA, "it has more than %d dimensions", QD_MAX_RANK);
        if (!take_size(rest, &shape->dims[shape->rank]))
            return fail_malformed(err);
        take(rest, ",");
    }
    return qd_shape_check(shape, QD_INVALID_DATA, err);
}

static qd_status parse_type(text *rest, qd_npy_header *header, bool *is_foreign, qd_error *err)
{
    /* A structured type is a list of fields. */
    char descr[WORD_BYTES] = "";
    if (!take(rest, "[") && !take_quoted(rest, descr))
        return fail_malformed(err);
    const char *code = descr + strspn(descr, "<>|=");
    if (code[0] == 'O')
        return qd_fail(err, QD_INVALID_DATA,
                       "it holds pickled Python objects, which are never loaded; give the samples one shape (pad them "
                       "if need be) and save numpy.stack(samples), or save each sample as a file of its own");

    header->big_endian = descr[0] == '>';
    for (size_t dtype = 0; dtype < QD_COUNT(type_codes); dtype++)
        if (type_codes[dtype] && strcmp(type_codes[dtype], code) == 0)
            header->dtype = (qd_dtype)dtype;
    *is_foreign = header->dtype == QD_UNTYPED;
    return QD_OK;
}

static qd_status parse_item(text *rest, qd_npy_header *header, bool *is_foreign, qd_error *err)
{
    char key[WORD_BYTES];
    if (!take_quoted(rest, key) || !take(rest, ":"))
        return fail_malformed(err);
    if (strcmp(key, "descr") == 0)
        return parse_type(rest, header, is_foreign, err);
    if (strcmp(key, "shape") == 0)
        return parse_shape(rest, &header->shape, err);
    header->column_major = take(rest, "True");
    bool is_order = strcmp(key, "fortran_order") == 0 && (header->column_major || take(rest, "False"));
    return is_order ? QD_OK : fail_malformed(err);
}

static bool order_matters(const qd_shape *shape)
{
    int long_axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        long_axes += shape->dims[axis] > 1;
    return long_axes > 1;
}

static qd_status parse_dict(text rest, qd_npy_header *header, qd_error *err)
{
    if (!take(&rest, "{"))
        return fail_malformed(err);
    while (!take(&rest, "}")) {
        bool is_foreign = false;
        QD_TRY(parse_item(&rest, header, &is_foreign, err));
        if (is_foreign) {
            header->shape = QD_SCALAR_SHAPE;
            return QD_OK;
        }
        take(&rest, ",");
    }
    if (header->dtype == QD_UNTYPED || header->shape.rank < 0)
        return fail_malformed(err);
    header->column_major &= order_matters(&header->shape);
    return QD_OK;
}

qd_status qd_npy_parse(const uint8_t *start, size_t bytes, qd_npy_header *header, qd_error *err)
{
    if (bytes < LENGTH_OFFSET + sizeof(uint32_t) || memcmp(start, QD_NPY_MAGIC, MAGIC_BYTES) != 0)
        return qd_fail(err, QD_INVALID_DATA, "it is not in the .npy format");
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return qd_fail(err, QD_INVALID_DATA, "version %d of the .npy format is not supported", version);

    size_t text_offset = LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    size_t text_bytes = 0;
    for (size_t at = text_offset; at > LENGTH_OFFSET; at--)
        text_bytes = text_bytes << 8 | start[at - 1];
    if (text_bytes > bytes - text_offset)
        return fail_malformed(err);
    *header = (qd_npy_header){.shape.rank = -1, .bytes = text_offset + text_bytes};
    return parse_dict((text){(const char *)start + text_offset, (const char *)start + header->bytes}, header, err);
}

qd_npy_text qd_npy_format(qd_dtype dtype, const qd_shape *shape)
{
    assert((size_t)dtype < QD_COUNT(type_codes) && type_codes[dtype]);
    const size_t text_offset = LENGTH_OFFSET + sizeof(uint16_t);
    qd_npy_text out = {QD_NPY_MAGIC "\1", 0};
    size_t used = text_offset;
    used += (size_t)snprintf(out.data + used, sizeof out.data - used,
                             "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                             qd_dtype_bytes(dtype) == 1 ? '|' : '<', type_codes[dtype]);
    for (int axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(out.data + used, sizeof out.data - used, "%" PRId64 ",", shape->dims[axis]);
    used += (size_t)snprintf(out.data + used, sizeof out.data - used, ")}");

    out.bytes = qd_round_up(used + 1, HEADER_ALIGNMENT);
    memset(out.data + used, ' ', out.bytes - used);
    out.data[out.bytes - 1] = '\n';
    out.data[LENGTH_OFFSET] = (char)((out.bytes - text_offset) & 0xff);
    out.data[LENGTH_OFFSET + 1] = (char)((out.bytes - text_offset) >> 8);
    return out;
}
