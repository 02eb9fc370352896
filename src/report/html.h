/* Writing HTML and SVG so that no text can become markup. What is written is also well-formed XML. */
#ifndef QD_REPORT_HTML_H
#define QD_REPORT_HTML_H

#include "base/bytes.h"

/* Appends `markup`, which is a literal. Each %s in it is escaped, and is safe between tags or in a quoted attribute;
 * control characters are spelled \xNN. The only other conversions are %zu, %.2f and %%. */
void qd_html(qd_bytes *html, const char *markup, ...) QD_PRINTF(2, 3);

#endif
