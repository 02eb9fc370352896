/* JSON Lines: a sample on each line, as an object keyed by input or as a bare list. docs/tables.md has the rules. */
#ifndef QD_DATA_TEXT_JSON_LINES_H
#define QD_DATA_TEXT_JSON_LINES_H

#include "data/source.h"

extern const qd_format qd_format_json_lines;

#endif
