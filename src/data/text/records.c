#include "data/text/records.h"

#include <string.h>

#define NO_BREAK_SPACE "\u00a0"

enum {
    MOST_CELLS = 1 << 20,
    MOST_QUOTED_BYTES = 16 << 20, /* Else a stray quote would draw the whole file into memory. */
};

qd_status qd_csv_init(qd_csv *records, const qd_region *file, qd_error *err)
{
    *records = (qd_csv){.separator = ','};
    return qd_text_lines_init(&records->lines, file, err);
}

void qd_csv_deinit(qd_csv *records)
{
    qd_text_lines_deinit(&records->lines);
    qd_free(records->text.items);
    qd_free(records->starts.items);
    *records = (qd_csv){0};
}

/* The bytes of the blank at `at`, or 0. */
static size_t blank_bytes(const char *at)
{
    if (*at == ' ' || *at == '\t')
        return 1;
    return at[0] == NO_BREAK_SPACE[0] && at[1] == NO_BREAK_SPACE[1] ? 2 : 0;
}

/* Stops at a tab if that is the separator. */
static const char *skip_blanks(const qd_csv *records, const char *at)
{
    while (blank_bytes(at) > 0 && !(*at == '\t' && records->separator == '\t'))
        at += blank_bytes(at);
    return at;
}

static bool ends_cell(const qd_csv *records, char character)
{
    return character == '\0' || character == records->separator || (character == '\t' && records->separator == ' ');
}

static qd_status append(qd_csv *records, const char *text, size_t bytes, qd_error *err)
{
    /* One more, for the NUL that ends the cell. */
    if (!qd_list_reserve(&records->text, bytes + 1))
        return qd_fail_memory(err);
    memcpy(records->text.items + records->text.count, text, bytes);
    records->text.count += bytes;
    return QD_OK;
}

/* Moves `*at` from the opening quote to after the closing one, which may be on a later line. */
static qd_status read_quoted(qd_csv *records, const char **at, qd_error *err)
{
    size_t start = records->text.count;
    for (const char *text = *at + 1; text && records->text.count - start < MOST_QUOTED_BYTES;) {
        const char *end = strchrnul(text, '"');
        QD_TRY(append(records, text, (size_t)(end - text), err));
        if (end[0] == '"' && end[1] != '"') {
            *at = end + 1;
            return QD_OK;
        }
        QD_TRY(append(records, *end ? "\"" : "\n", 1, err));
        if (*end) {
            text = end + 2;
        } else {
            QD_TRY(qd_text_lines_read(&records->lines, err));
            text = records->lines.text;
        }
    }
    return qd_fail(err, QD_INVALID_DATA,
                   "its quote is never closed; close it, and double a quote that is part of a text");
}

static void end_cell(qd_csv *records, size_t start)
{
    char *cell = records->text.items + start;
    records->text.items[records->text.count++] = '\0';
    while (blank_bytes(cell) > 0)
        cell += blank_bytes(cell);
    char *end = cell;
    for (char *at = cell; *at;) {
        size_t blank = blank_bytes(at);
        at += blank > 0 ? blank : 1;
        end = blank > 0 ? end : at;
    }
    *end = '\0';

    records->starts.items[records->starts.count++] = (size_t)(cell - records->text.items);
    records->record.count = records->starts.count;
    if (*cell)
        records->record.width = records->record.count;
}

/* Moves `*at` from the cell's first character to the separator or NUL after it. */
static qd_status read_cell(qd_csv *records, const char **at, qd_error *err)
{
    size_t start = records->text.count;
    size_t first_line = records->lines.number;
    if (records->starts.count == MOST_CELLS)
        return qd_fail(err, QD_INVALID_DATA, "there are too many columns; save such samples as an .npz");
    if (!qd_list_reserve(&records->starts, 1))
        return qd_fail_memory(err);
    /* A comment is prose, whose quotes need not pair. */
    if (**at == '"' && !(records->record.is_comment && !strchr(*at + 1, '"')))
        QD_TRY(read_quoted(records, at, err));

    const char *rest = *at;
    while (!ends_cell(records, **at))
        ++*at;
    /* Two stray quotes would make one cell of all the rows between them. */
    if (records->lines.number != first_line && skip_blanks(records, rest) < *at)
        return qd_fail(err, QD_INVALID_DATA,
                       "its quote runs on into a text on line %zu; close it, and double a quote that is part of a text",
                       records->lines.number);
    QD_TRY(append(records, rest, (size_t)(*at - rest), err));
    end_cell(records, start);
    return QD_OK;
}

static qd_status split(qd_csv *records, const char *at, qd_error *err)
{
    qd_csv_record *record = &records->record;
    record->is_comment = at[0] == '#' && (at[1] == '\0' || skip_blanks(records, at + 1) > at + 1);
    at += record->is_comment;
    do {
        at = skip_blanks(records, at);
        QD_TRY_IN(read_cell(records, &at, err), err, "line %zu, column %zu", record->place.line, record->count + 1);
        if (records->separator == ' ' && *skip_blanks(records, at) == '\0')
            break;
    } while (*at++);
    return QD_OK;
}

qd_status qd_csv_read(qd_csv *records, qd_error *err)
{
    records->text.count = 0;
    records->starts.count = 0;
    for (;;) {
        records->record = (qd_csv_record){.place = records->lines.next};
        QD_TRY(qd_text_lines_read(&records->lines, err));
        if (!records->lines.text)
            return QD_OK;
        const char *start = skip_blanks(records, records->lines.text);
        if (*start)
            return split(records, start, err);
    }
}
