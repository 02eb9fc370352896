/* How a table was saved: its separator, and where its header and its rows are. docs/tables.md has the rules. */
#ifndef QD_DATA_TEXT_LAYOUT_H
#define QD_DATA_TEXT_LAYOUT_H

#include "data/text/records.h"

typedef struct qd_table_layout {
    bool has_title; /* There is text above the header or, without one, above the rows. */
    bool has_header;
    bool header_has_numbers; /* So it might be a row. */
    qd_text_place header;
    qd_text_place rows;
} qd_table_layout;

/* Looks at the first records of a file that has not been read yet, and sets the separator. It leaves the records at any
 * place. In a table with no numbers, the first record of the usual width counts as the header. */
qd_status qd_table_layout_find(qd_csv *records, qd_table_layout *layout, qd_error *err);

#endif
