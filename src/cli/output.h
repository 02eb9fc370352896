/* What the commands share in giving their results. */
#ifndef QD_CLI_OUTPUT_H
#define QD_CLI_OUTPUT_H

#include <stdio.h>

#include "base/json.h"

/* Both print an indented document and a newline. They take NULL for one whose building ran out of memory. */
qd_status qd_print_json(const json_t *document, qd_error *err);
qd_status qd_save_json(const json_t *document, const char *path, qd_error *err);

/* A job's report, as HTML. */
qd_status qd_save_page(const json_t *report, const char *path, qd_error *err);

/* Prints text that may come from a model, with the characters that would steer a terminal spelled \xNN. */
void qd_print_text(FILE *stream, const char *text);

#endif
