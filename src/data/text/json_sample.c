#include "data/text/json_sample.h"

#include <string.h>

#include "base/json_text.h"

#define BLANKS " \t"
#define WORD_ENDS BLANKS ",:[]{}\""

void qd_json_sample_deinit(qd_json_sample *sample)
{
    qd_free(sample->keys.items);
    qd_free(sample->values.items);
    qd_arena_deinit(&sample->arena);
}

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, BLANKS);
}

static bool take(const char **at, char wanted)
{
    bool is_there = **at == wanted;
    *at = skip_blanks(*at + is_there);
    return is_there;
}

static qd_status fail_syntax(const char *at, const char *expected, qd_error *err)
{
    if (!*at)
        return qd_fail(err, QD_INVALID_DATA,
                       "it ends in the middle of a sample; write each on a single line, as json.dumps does without "
                       "'indent' (for one JSON list of samples, use jq -c '.[]')");
    if (*at == '\'')
        return qd_fail(err, QD_INVALID_DATA, "it has single quotes, as Python prints them; write it with json.dumps");
    return qd_fail(err, QD_INVALID_DATA, "it has '%.20s' where JSON has %s; write each sample with json.dumps", at,
                   expected);
}

/* Splitting */

static qd_status skip_string(const char **at, qd_error *err)
{
    const char *end = *at + 1;
    while (*end && *end != '"')
        end += end[0] == '\\' && end[1] ? 2 : 1;
    if (!*end)
        return fail_syntax(end, "a closing quote", err);
    *at = end + 1;
    return QD_OK;
}

static qd_status skip_value(const char **at, qd_error *err)
{
    if (!**at || !strchr("\"[{", **at)) {
        size_t bytes = strcspn(*at, WORD_ENDS);
        *at += bytes;
        return bytes > 0 ? QD_OK : fail_syntax(*at, "a value", err);
    }
    size_t depth = 0;
    do {
        *at += strcspn(*at, "\"[]{}");
        char found = **at;
        if (!found)
            return fail_syntax(*at, "a closing bracket", err);
        if (found == '"') {
            QD_TRY(skip_string(at, err));
        } else {
            depth = found == '[' || found == '{' ? depth + 1 : depth - 1;
            ++*at;
        }
    } while (depth > 0);
    return QD_OK;
}

/* `quoted` has its quotes. */
static qd_status unquote(qd_arena *arena, const char *quoted, size_t bytes, const char **text, qd_error *err)
{
    if (memchr(quoted, '\\', bytes)) {
        json_t *string;
        QD_TRY(qd_json_load(quoted, bytes, JSON_DECODE_ANY, &string, err));
        *text = qd_arena_strdup(arena, json_string_value(string));
        json_decref(string);
    } else {
        *text = qd_arena_copy(arena, quoted + 1, bytes - 2);
    }
    return qd_arena_status(arena, err);
}

static qd_status read_member(qd_json_sample *sample, const char **at, qd_error *err)
{
    const char *start = *at;
    if (*start != '"')
        return fail_syntax(start, "a key in double quotes", err);
    QD_TRY(skip_string(at, err));
    const char *key;
    QD_TRY(unquote(&sample->arena, start, (size_t)(*at - start), &key, err));
    *at = skip_blanks(*at);
    if (!take(at, ':'))
        return fail_syntax(*at, "a colon", err);
    if (!qd_list_push(&sample->keys, key) || !qd_list_push(&sample->values, *at))
        return qd_fail_memory(err);
    QD_TRY(skip_value(at, err));
    *at = skip_blanks(*at);
    return QD_OK;
}

static qd_status read_members(qd_json_sample *sample, const char **at, qd_error *err)
{
    if (!take(at, '{'))
        return fail_syntax(*at, "an object or a list", err);
    if (take(at, '}'))
        return QD_OK;
    do
        QD_TRY(read_member(sample, at, err));
    while (take(at, ','));
    return take(at, '}') ? QD_OK : fail_syntax(*at, "a comma or a closing brace", err);
}

qd_status qd_json_sample_split(qd_json_sample *sample, const char *text, qd_error *err)
{
    sample->keys.count = 0;
    sample->values.count = 0;
    qd_arena_deinit(&sample->arena);
    const char *at = skip_blanks(text);
    sample->list = *at == '[' ? at : NULL;
    if (sample->list && *skip_blanks(at + 1) == '{')
        return qd_fail(err, QD_INVALID_DATA,
                       "it is one JSON list of samples, not JSON Lines; give each a line of its own, as jq -c '.[]' or "
                       "pandas' to_json(orient='records', lines=True) does");
    QD_TRY(sample->list ? skip_value(&at, err) : read_members(sample, &at, err));
    at = skip_blanks(at);
    return *at ? fail_syntax(at, "the end of the line", err) : QD_OK;
}

/* Numbers */

typedef struct number_reader {
    const char *at;
    qd_dtype dtype;
    qd_elements *elements;
    qd_shape *shape; /* A size is -1 until the first list on its axis has ended. */
} number_reader;

static qd_status fail_uneven(qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA,
                   "its lists differ in length or depth; pad them, or give each sequence a line of its own");
}

static qd_status read_number(number_reader *reader, qd_error *err)
{
    if (*reader->at == '"' || *reader->at == '{')
        return qd_fail(err, QD_INVALID_DATA,
                       "it has %s where the model takes a number; save the numbers that the model gets, without quotes",
                       *reader->at == '"' ? "a text" : "an object");
    if (*reader->at == '[')
        return fail_uneven(err);
    size_t bytes = strcspn(reader->at, WORD_ENDS);
    if (bytes == 0)
        return fail_syntax(reader->at, "a number", err);
    qd_elements *elements = reader->elements;
    size_t element_bytes = qd_dtype_bytes(reader->dtype);
    if (!qd_list_reserve(elements, element_bytes))
        return qd_fail_memory(err);

    qd_numeral numeral;
    qd_numeral_read(&numeral, reader->at, bytes);
    QD_TRY(qd_store_value(&numeral, reader->at, bytes, reader->dtype, elements->items + elements->count, err));
    elements->count += element_bytes;
    reader->at = skip_blanks(reader->at + bytes);
    return QD_OK;
}

static qd_status read_axis(number_reader *reader, int axis, qd_error *err)
{
    if (axis == reader->shape->rank)
        return read_number(reader, err);
    if (!take(&reader->at, '['))
        return fail_uneven(err);
    int64_t size = 0;
    for (bool has_more = *reader->at != ']'; has_more; has_more = take(&reader->at, ',')) {
        QD_TRY(read_axis(reader, axis + 1, err));
        size++;
    }
    if (!take(&reader->at, ']'))
        return fail_syntax(reader->at, "a comma or a closing bracket", err);
    if (reader->shape->dims[axis] >= 0 && reader->shape->dims[axis] != size)
        return fail_uneven(err);
    reader->shape->dims[axis] = size;
    return QD_OK;
}

qd_status qd_json_read_numbers(const char *value, qd_dtype dtype, qd_elements *elements, qd_shape *shape, qd_error *err)
{
    *shape = QD_SCALAR_SHAPE;
    for (const char *at = value; take(&at, '[');) {
        if (shape->rank == QD_MAX_RANK)
            return qd_fail(err, QD_INVALID_DATA, "its lists nest more than %d deep", QD_MAX_RANK);
        shape->dims[shape->rank++] = -1;
    }
    return read_axis(&(number_reader){value, dtype, elements, shape}, 0, err);
}
