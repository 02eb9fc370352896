#include "data/text/lines.h"

#include <string.h>

#include "base/numbers.h"

#define MARK "\xef\xbb\xbf"

enum {
    PIECE_BYTES = 16 * 1024
};

static bool is_line_end(uint32_t unit)
{
    return unit == '\n' || unit == '\r';
}

uint32_t qd_text_opener(const uint8_t *head, size_t bytes)
{
    qd_encoding encoding = qd_encoding_of(head, bytes);
    uint32_t opener = ' ';
    for (size_t at = encoding.mark_bytes; at + encoding.unit_bytes <= bytes; at += encoding.unit_bytes) {
        uint32_t unit = qd_encoding_unit(&encoding, head + at);
        if (unit == '\t' || is_line_end(unit))
            continue;
        if (unit < ' ')
            return 0;
        opener = opener == ' ' ? unit : opener;
    }
    return opener;
}

qd_status qd_text_lines_init(qd_text_lines *lines, const qd_region *file, qd_error *err)
{
    *lines = (qd_text_lines){.file = file};
    uint8_t head[4];
    size_t bytes = QD_MIN(file->bytes, sizeof head);
    QD_TRY(qd_region_read(file, 0, head, bytes, err));
    lines->encoding = qd_encoding_of(head, bytes);
    lines->next = (qd_text_place){.offset = lines->encoding.mark_bytes, .line = 1};
    if (file->bytes % lines->encoding.unit_bytes != 0)
        return qd_fail(err, QD_INVALID_DATA, "the file is UTF-%zu text that is truncated; copy it again",
                       8 * lines->encoding.unit_bytes);
    return QD_OK;
}

void qd_text_lines_deinit(qd_text_lines *lines)
{
    qd_free(lines->window.items);
    qd_free(lines->decoded.items);
    *lines = (qd_text_lines){0};
}

/* Starts the window at the next line, and makes it longer than the `known_bytes` of that which it had. */
static qd_status move_window(qd_text_lines *lines, size_t known_bytes, qd_error *err)
{
    if (known_bytes >= (size_t)QD_MOST_LINE_MIB << 20)
        return qd_fail(err, QD_INVALID_DATA, "line %zu is over %d MiB long; give each sample a line of its own",
                       lines->next.line, QD_MOST_LINE_MIB);
    size_t bytes = QD_MIN(lines->file->bytes - lines->next.offset, QD_MAX(2 * known_bytes, PIECE_BYTES));
    lines->window.count = 0;
    lines->window_offset = lines->next.offset;
    if (!qd_list_reserve(&lines->window, bytes))
        return qd_fail_memory(err);
    QD_TRY(qd_region_read(lines->file, lines->window_offset, lines->window.items, bytes, err));
    lines->window.count = bytes;
    return QD_OK;
}

/* The bytes before the first line end or NUL. */
static size_t measure_line(const qd_encoding *encoding, const uint8_t *text, size_t bytes)
{
    size_t at = 0;
    for (; at < bytes; at += encoding->unit_bytes) {
        uint32_t unit = encoding->unit_bytes == 1 ? text[at] : qd_encoding_unit(encoding, text + at);
        if (unit == 0 || is_line_end(unit))
            break;
    }
    return at;
}

typedef struct raw_line {
    const uint8_t *text;
    size_t bytes;
    size_t further_bytes; /* That the window has after it: two units at least, unless the file ends sooner. */
} raw_line;

static qd_status find_line(qd_text_lines *lines, raw_line *line, qd_error *err)
{
    if (lines->next.offset < lines->window_offset || lines->next.offset >= lines->window_offset + lines->window.count)
        QD_TRY(move_window(lines, 0, err));
    for (;;) {
        size_t start = (size_t)(lines->next.offset - lines->window_offset);
        size_t known_bytes = lines->window.count - start;
        line->text = lines->window.items + start;
        line->bytes = measure_line(&lines->encoding, line->text, known_bytes);
        line->further_bytes = known_bytes - line->bytes;
        if (line->further_bytes > lines->encoding.unit_bytes || lines->next.offset + known_bytes == lines->file->bytes)
            return QD_OK;
        QD_TRY(move_window(lines, known_bytes, err));
    }
}

static qd_status pass_line(qd_text_lines *lines, const raw_line *line, qd_error *err)
{
    const qd_encoding *encoding = &lines->encoding;
    const uint8_t *end = line->text + line->bytes;
    size_t step = encoding->unit_bytes;
    if (line->further_bytes > 0 && qd_encoding_unit(encoding, end) == 0)
        return qd_fail(err, QD_INVALID_DATA,
                       "line %zu has a NUL byte, so the file is damaged or mixes encodings; save it again as UTF-8",
                       lines->next.line);
    bool is_crlf = line->further_bytes > step && qd_encoding_unit(encoding, end) == '\r' &&
                   qd_encoding_unit(encoding, end + step) == '\n';
    lines->next.offset += line->bytes + (is_crlf ? 2 * step : step);
    lines->number = lines->next.line++;
    return QD_OK;
}

qd_status qd_text_lines_read(qd_text_lines *lines, qd_error *err)
{
    lines->text = NULL;
    if (lines->next.offset >= lines->file->bytes)
        return QD_OK;
    raw_line line;
    QD_TRY(find_line(lines, &line, err));
    if (!qd_list_reserve(&lines->decoded, 2 * line.bytes + 1))
        return qd_fail_memory(err);
    QD_TRY(pass_line(lines, &line, err));
    *qd_encoding_decode(&lines->encoding, line.text, line.bytes, lines->decoded.items) = '\0';

    /* Files that were joined have a mark each. */
    lines->text = lines->decoded.items;
    if (strncmp(lines->text, MARK, strlen(MARK)) == 0)
        lines->text += strlen(MARK);
    return QD_OK;
}
