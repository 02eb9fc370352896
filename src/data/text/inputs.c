#include "data/text/inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

#define SPACES " _\t\n"

enum {
    LATIN_1_LEAD = 0xc3, /* In UTF-8, of the letters from À to ÿ. Each capital is 32 before its small letter. */
    MOST_QUOTED_BYTES = 40,
};

/* Names */

/* The next byte in its plain spelling. `start` is that of the name. */
static unsigned take_folded(const char *start, const char **at)
{
    if (strchr(SPACES, **at) && **at) {
        *at += strspn(*at, SPACES);
        return ' ';
    }
    unsigned byte = (unsigned char)**at;
    bool is_latin = *at > start && (unsigned char)(*at)[-1] == LATIN_1_LEAD;
    *at += byte != 0;
    return (byte >= 'A' && byte <= 'Z') || (is_latin && byte < 0x9f) ? byte + 32 : byte;
}

/* What follows the stem in the name; NULL if that does not start so. */
static const char *after_stem(const char *name, const char *stem)
{
    const char *in_name = name + strspn(name, " ");
    for (const char *in_stem = stem + strspn(stem, " "); in_stem[strspn(in_stem, " ")];)
        if (take_folded(stem, &in_stem) != take_folded(name, &in_name))
            return NULL;
    return in_name;
}

bool qd_names_are_alike(const char *name, const char *other)
{
    const char *rest = after_stem(name, other);
    return rest && rest[strspn(rest, " ")] == '\0';
}

static bool are_equal(const char *name, const char *other)
{
    return strcmp(name, other) == 0;
}

static bool has_input(const qd_graph *model, const char *name, bool (*matches)(const char *name, const char *other))
{
    for (size_t i = 0; i < model->inputs.count; i++)
        if (matches(name, model->inputs.items[i].value->name))
            return true;
    return false;
}

static void offer(qd_name_match *match, size_t index)
{
    if (match->found == QD_NOWHERE)
        match->found = index;
    else if (match->rival == QD_NOWHERE)
        match->rival = index;
}

qd_name_match qd_find_input(qd_field_names names, const qd_graph *model, const char *input)
{
    qd_name_match match = {QD_NOWHERE, QD_NOWHERE};
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (qd_names_are_alike(name, input) && (are_equal(name, input) || !has_input(model, name, are_equal)))
            offer(&match, i);
    }
    return match;
}

qd_name_match qd_find_labels(qd_field_names names, const qd_graph *model)
{
    qd_name_match match = {QD_NOWHERE, QD_NOWHERE};
    if (has_input(model, QD_LABELS, are_equal))
        return match;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if ((qd_names_are_alike(name, "label") || qd_names_are_alike(name, QD_LABELS)) &&
            !has_input(model, name, qd_names_are_alike))
            offer(&match, i);
    }
    return match;
}

bool qd_is_numbered_input(const char *name, const qd_graph *model, const char *input, uint64_t *number)
{
    const char *rest = after_stem(name, input);
    if (!rest)
        return false;
    rest += strspn(rest, SPACES ".[");
    char *end;
    *number = strtoull(rest, &end, 10);
    return isdigit((unsigned char)*rest) && end[*end == ']'] == '\0' && !has_input(model, name, qd_names_are_alike);
}

/* Values */

size_t qd_fixed_width(const qd_port *input)
{
    size_t width = input->has_shape;
    for (int axis = 1; axis < input->shape.rank; axis++)
        width *= input->shape.dims[axis] > 0 ? (size_t)input->shape.dims[axis] : 0;
    return width;
}

bool qd_flat_sample_shape(const qd_port *input, size_t count, qd_shape *shape)
{
    *shape = input->has_shape ? input->shape : QD_SHAPE(1, -1);
    shape->rank = QD_MAX(shape->rank, 1);
    shape->dims[0] = 1;
    int64_t *free_size = NULL;
    for (int axis = 1; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (size == 0 || (size > 0 && count % (size_t)size != 0) || (size < 0 && free_size))
            return false;
        if (size > 0)
            count /= (size_t)size;
        else
            free_size = &shape->dims[axis];
    }
    if (free_size)
        *free_size = (int64_t)count;
    return free_size || count == 1;
}

qd_status qd_store_value(const qd_numeral *numeral, const char *text, size_t bytes, qd_dtype dtype, void *element,
                         qd_error *err)
{
    if (qd_numeral_store(numeral, dtype, element))
        return QD_OK;
    int shown = (int)QD_MIN(bytes, MOST_QUOTED_BYTES);
    switch (numeral->kind) {
    case QD_NUMERAL_MISSING:
        return qd_fail(err, QD_INVALID_DATA,
                       "the value is %s%.*s, and none is ever made up; fill it in%s, or remove the sample",
                       bytes > 0 ? "" : "empty", shown, text,
                       qd_dtype_is_float(dtype) ? " (with NaN, if the model takes that)" : "");
    case QD_NUMERAL_TEXT:
        return qd_fail(err, QD_INVALID_DATA,
                       "'%.*s' is not a number; write a plain one, without a unit, or remove the sample", shown, text);
    case QD_NUMERAL_GROUPED:
        return qd_fail(err, QD_INVALID_DATA, "'%.*s' has thousands separators; save the numbers without them", shown,
                       text);
    default:
        return qd_fail(err, QD_INVALID_DATA,
                       "%.*s does not fit %s, which the model takes; correct it, or remove the sample", shown, text,
                       qd_dtype_name(dtype));
    }
}
