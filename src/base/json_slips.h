/* Why text that was meant as JSON is none, in the words of whoever wrote it and not of a parser. */
#ifndef QD_BASE_JSON_SLIPS_H
#define QD_BASE_JSON_SLIPS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct qd_json_slip {
    size_t line;
    const char *complaint; /* The cause and the cure, to follow "line 3". A static string. */
} qd_json_slip;

/* Finds the first of the usual slips in UTF-8 text. Valid JSON has none. */
bool qd_json_find_slip(const char *text, qd_json_slip *slip);

#endif
