/* The lines of a text file as UTF-8, whatever its encoding (base/encoding.h) and whether they end in LF, CRLF or CR.
 * Only one line is in memory. Not thread-safe. */
#ifndef QD_DATA_TEXT_LINES_H
#define QD_DATA_TEXT_LINES_H

#include "archive/region.h"
#include "base/encoding.h"
#include "base/memory.h"

enum {
    QD_MOST_LINE_MIB = 256
};

/* Where a line starts. */
typedef struct qd_text_place {
    uint64_t offset;
    size_t line; /* From 1. */
} qd_text_place;

typedef struct qd_text_lines {
    qd_text_place next; /* Set it to an earlier value to read from there. */

    /* The line that was read last, without its end; NULL after the file's last. It holds until the next read. */
    const char *text;
    size_t number;

    /* The rest is this module's own. */
    const qd_region *file;
    qd_encoding encoding;
    QD_LIST(uint8_t) window; /* A part of the file. */
    uint64_t window_offset;
    QD_LIST(char) decoded;
} qd_text_lines;

/* Borrows the file. Deinit the lines even on failure. */
qd_status qd_text_lines_init(qd_text_lines *lines, const qd_region *file, qd_error *err);
void qd_text_lines_deinit(qd_text_lines *lines);

qd_status qd_text_lines_read(qd_text_lines *lines, qd_error *err);

/* The first character that is no blank in a file that starts so: a space if there is none, and NUL if it is no text. */
uint32_t qd_text_opener(const uint8_t *head, size_t bytes);

#endif
