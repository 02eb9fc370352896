/* One line of JSON Lines. jansson would refuse NaN and integers past int64, and make a node of every number, so this
 * reads the line in place. Failures are QD_INVALID_DATA. */
#ifndef QD_DATA_TEXT_JSON_SAMPLE_H
#define QD_DATA_TEXT_JSON_SAMPLE_H

#include "data/text/inputs.h"
#include "data/text/rows.h"

/* Zero one to start it. */
typedef struct qd_json_sample {
    const char *list; /* If the line is a bare list; else NULL, and it is an object. */
    QD_LIST(const char *) keys;
    QD_LIST(const char *) values; /* Where each key's starts. */
    qd_arena arena;
} qd_json_sample;

void qd_json_sample_deinit(qd_json_sample *sample);

/* Finds the members of a line that is not blank, and borrows its text. Of a value it checks only that it ends. */
qd_status qd_json_sample_split(qd_json_sample *sample, const char *text, qd_error *err);

/* Appends the numbers of a value, which is one number or nested lists of them, and gives their shape. */
qd_status qd_json_read_numbers(const char *value, qd_dtype dtype, qd_elements *elements, qd_shape *shape,
                               qd_error *err);

#endif
