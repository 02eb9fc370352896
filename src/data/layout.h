/* Which file of a collection holds what. The files form a table: a row has some samples, and a column has either one
 * array (.npy and .pb files) or all of them (any other format). */
#ifndef QD_DATA_LAYOUT_H
#define QD_DATA_LAYOUT_H

#include "data/source.h"

typedef struct qd_column {
    const char *name;                 /* An input's, or QD_LABELS; NULL if the files name their arrays themselves. */
    QD_LIST(const qd_member *) files; /* One for each row, or one that all rows share. */
    qd_source *open;                  /* The file that was asked for last. */
    const qd_member *open_file;

    /* Those of the first file that names them. The others must agree. */
    qd_field_names features;
    const qd_member *features_file;
    qd_arena arena;
} qd_column;

typedef struct qd_layout {
    const qd_collection *collection;
    const qd_reading *reading;
    const qd_format *format;    /* Of every file. */
    QD_LIST(qd_column) columns; /* With names, the inputs come in the model's order, and then any labels. */
    size_t rows;
} qd_layout;

/* It borrows its arguments. Deinit the layout even on failure. With no model, each file is a row. */
qd_status qd_layout_init(qd_layout *layout, const qd_collection *collection, const qd_reading *reading, qd_error *err);
void qd_layout_deinit(qd_layout *layout);

const qd_member *qd_column_file(const qd_column *column, size_t row);

/* Makes `column->open` that row's file. Errors do not name it. It fails if the file has other features than an
 * earlier one, or has them in another order. */
qd_status qd_column_open(qd_column *column, const qd_layout *layout, size_t row, qd_error *err);

/* The last of `rows` whose entry in `starts`, which begins with 0 and never falls, is at most `place`. */
size_t qd_row_at(const size_t *starts, size_t rows, size_t place);

/* What messages call a file: "feed" or "file". */
const char *qd_member_noun(const qd_member *member);

/* Then the array of that name is the input's. Any other tensor of the model may be called so, too. */
static inline bool qd_labels_are_input(const qd_graph *model)
{
    const qd_value *value = qd_graph_find(model, QD_LABELS);
    return value && value->is_input;
}

#endif
