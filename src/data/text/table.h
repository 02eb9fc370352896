/* A table of text with a sample in each row: CSV, TSV, or what numpy.savetxt writes. docs/tables.md has the rules. */
#ifndef QD_DATA_TEXT_TABLE_H
#define QD_DATA_TEXT_TABLE_H

#include "data/source.h"

/* It takes any text for a table, so it is to be asked last. */
extern const qd_format qd_format_table;

#endif
