/* A job's report in a few lines, for a person. */
#ifndef QD_CLI_SUMMARY_H
#define QD_CLI_SUMMARY_H

#include <jansson.h>
#include <stdio.h>

void qd_print_summary(FILE *stream, json_t *report, const char *result_path);

/* To standard error. */
void qd_print_warnings(json_t *report);

#endif
