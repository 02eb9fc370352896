/* The samples of a text file, in any order and in memory that does not grow with their number. A first pass checks them
 * all, and notes where some of them start. After that, those of one read are held, for all arrays at once. */
#ifndef QD_DATA_TEXT_ROWS_H
#define QD_DATA_TEXT_ROWS_H

#include "data/source.h"
#include "data/text/lines.h"

enum {
    QD_ROW_MARKS = 1024
};

typedef QD_LIST(uint8_t) qd_elements;

typedef struct qd_row_parser {
    qd_text_lines *lines;
    void *context;
    size_t array_count;

    /* Reads the text of the next row from the lines. */
    qd_status (*advance)(void *context, bool *has_row, qd_error *err);

    /* Appends that row's elements to each array's. */
    qd_status (*decode)(void *context, qd_elements *arrays, qd_error *err);
} qd_row_parser;

/* Zero it to start. */
typedef struct qd_text_rows {
    qd_row_parser parser;
    size_t count;

    qd_elements *held; /* For each array. */
    size_t first_held;
    size_t held_count;

    qd_text_place marks[QD_ROW_MARKS]; /* Of every `stride`th row. */
    size_t stride;
    size_t latest; /* The row that was decoded last. */
    qd_text_place latest_place;
} qd_text_rows;

/* Decodes and counts all rows, from where the lines are. */
qd_status qd_text_rows_scan(qd_text_rows *rows, const qd_row_parser *parser, qd_error *err);
void qd_text_rows_deinit(qd_text_rows *rows);

/* Makes the source's arrays, which have the shapes of a single row, those of all. */
void qd_text_rows_stack(const qd_text_rows *rows, qd_source *source);

/* With no model, text has no types or shapes. This lists one untyped array of so many rows. */
qd_status qd_text_rows_list_unbound(qd_source *source, size_t count, qd_error *err);

/* Makes sure that these are among the held rows. */
qd_status qd_text_rows_hold(qd_text_rows *rows, size_t first, size_t count, qd_error *err);

/* A format's `read`, for a source whose arrays have all the rows or, if it has feeds, the one that is held. */
qd_status qd_text_rows_read(qd_text_rows *rows, const qd_source *source, size_t array, size_t first, size_t count,
                            void *elements, qd_error *err);

#endif
