/* The records of a CSV file or the like, as cells of text. This knows nothing of numbers or models; layout.h finds the
 * separator and the header. Quotes are as in RFC 4180. Only one record is in memory. Not thread-safe. */
#ifndef QD_DATA_TEXT_RECORDS_H
#define QD_DATA_TEXT_RECORDS_H

#include "data/text/lines.h"

typedef struct qd_csv_record {
    qd_text_place place;
    size_t count;    /* Of its cells; 0 after the file's last record. */
    size_t width;    /* Less the empty cells at its end, so 0 for a row of bare separators. */
    bool is_comment; /* It starts with a # that stands alone, which is in none of its cells. */
} qd_csv_record;

typedef struct qd_csv {
    qd_text_lines lines;  /* Set its `next` to a record's place to read that again. */
    char separator;       /* A space stands for any run of spaces and tabs. */
    qd_csv_record record; /* The one that was read last. */

    /* The rest is this module's own. */
    QD_LIST(char) text;
    QD_LIST(size_t) starts;
} qd_csv;

/* Borrows the file. Deinit the records even on failure. */
qd_status qd_csv_init(qd_csv *records, const qd_region *file, qd_error *err);
void qd_csv_deinit(qd_csv *records);

/* Skips blank lines. */
qd_status qd_csv_read(qd_csv *records, qd_error *err);

/* Without its quotes and the blanks round it; empty past the record's end. It holds until the next read. */
static inline const char *qd_csv_cell(const qd_csv *records, size_t column)
{
    return column < records->record.count ? records->text.items + records->starts.items[column] : "";
}

#endif
