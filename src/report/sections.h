/* The parts of the page, in their order. Each takes the whole report, trusts nothing of its shape, and writes nothing
 * if it has nothing to say. */
#ifndef QD_REPORT_SECTIONS_H
#define QD_REPORT_SECTIONS_H

#include <jansson.h>

#include "base/bytes.h"

typedef void qd_section(qd_bytes *html, const json_t *report);

qd_section qd_write_verdict;
qd_section qd_write_warnings;
qd_section qd_write_comparison;
qd_section qd_write_layer_errors; /* layers.c */
qd_section qd_write_trials;
qd_section qd_write_origin;
qd_section qd_write_layer_table; /* layers.c. It comes last, since it may run to many sheets. */

#endif
