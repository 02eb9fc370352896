/* Which columns of a table go to which of a model's inputs. docs/tables.md has the rules. */
#ifndef QD_DATA_TEXT_COLUMNS_H
#define QD_DATA_TEXT_COLUMNS_H

#include "data/describe.h"
#include "data/source.h"
#include "data/text/inputs.h"

typedef struct qd_table_column {
    /* Of all its cells. */
    size_t numbers;
    size_t texts;
    bool has_fraction;
    bool has_unmarked;      /* A number with neither a point nor a comma. */
    bool has_decimal_point; /* One that cannot separate thousands. */
    size_t text_line;       /* The first with a text; else 0. */
    size_t comma_line;      /* The first with a comma that can only be a decimal one; else 0. */

    /* Where its values go. */
    size_t array;    /* Or QD_NOWHERE. */
    size_t position; /* In a sample of that. */
} qd_table_column;

typedef struct qd_table_columns {
    qd_table_column *items;
    const char **names; /* Empty for those that have none. */
    size_t count;
    bool has_header;
    bool first_counts_rows; /* The first column goes 0, 1, 2 or 1, 2, 3, and so on to the end. */
} qd_table_columns;

/* A column of numbers may have a few texts among them, which are then errors. */
static inline bool qd_table_column_is_numeric(const qd_table_column *column)
{
    return column->numbers > 0 && column->numbers >= column->texts;
}

/* Sets each column's place, and the source's arrays as for a single row: one for each input, and then any labels.
 * It warns of the columns that are left out. */
qd_status qd_table_columns_bind(qd_table_columns *columns, qd_source *source, qd_error *err);

/* "column 3 ('age')". */
qd_description qd_describe_column(const qd_table_columns *columns, size_t index);

#endif
