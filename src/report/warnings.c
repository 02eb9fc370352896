/* The job's warnings, each of which says its own cure. */
#include "report/figures.h"
#include "report/html.h"
#include "report/sections.h"

void qd_write_warnings(qd_bytes *html, const json_t *report)
{
    const json_t *warnings = json_object_get(report, "warnings");
    size_t count = json_array_size(warnings);
    if (count == 0)
        return;
    qd_html(html, "<section id='warnings'>\n<h2>%s</h2>\n<ul>\n", qd_phrase_count((double)count, "warning").text);
    for (size_t i = 0; i < count; i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        if (text)
            qd_html(html, "<li>%s.</li>\n", text);
    }
    qd_html(html, "</ul>\n</section>\n");
}
