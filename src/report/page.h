/* A job's report as one page of HTML, which has no script and asks for nothing. It is made from the JSON report alone,
 * so a stored one of any age will do. */
#ifndef QD_REPORT_PAGE_H
#define QD_REPORT_PAGE_H

#include <jansson.h>

#include "base/bytes.h"

/* On success the caller owns `*html`. JSON that is no report is QD_INVALID_DATA, and one of
 * a later format is QD_UNSUPPORTED. Safe from any thread. */
qd_status qd_page_write(const json_t *report, qd_bytes *html, qd_error *err);

typedef struct qd_page_policy {
    char text[160];
} qd_page_policy;

/* The Content-Security-Policy that the page carries. It allows its own style sheet, and nothing else. */
qd_page_policy qd_page_get_policy(void);

#endif
