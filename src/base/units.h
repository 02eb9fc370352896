/* Sizes and durations as people write them. */
#ifndef QD_BASE_UNITS_H
#define QD_BASE_UNITS_H

#include <stddef.h>

#include "base/error.h"

/* "8GiB", "8Gi" as in Kubernetes, "1.5GB", "512M" or plain bytes. With an i the unit is a power of 1,024. */
qd_status qd_parse_bytes(const char *text, size_t *bytes, qd_error *err);

/* "250ms", "90s", "15m", "12h", "30d" or plain seconds. */
qd_status qd_parse_duration(const char *text, double *seconds, qd_error *err);

typedef struct qd_quantity_text {
    char text[32];
} qd_quantity_text;

/* For messages: in the largest unit that fits, and in a form that the functions above read. */
qd_quantity_text qd_format_bytes(size_t bytes);
qd_quantity_text qd_format_duration(double seconds);

/* For listings, in powers of 1,000: "46.8 MB". */
qd_quantity_text qd_format_file_size(double bytes);

#endif
