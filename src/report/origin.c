/* What the result was made from: enough to tell the files, and to run the job again. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/json_text.h"
#include "report/figures.h"
#include "report/html.h"
#include "report/sections.h"

static void write_fact(qd_bytes *html, const char *term, const char *text)
{
    if (*text)
        qd_html(html, "<dt>%s</dt><dd><code>%s</code></dd>\n", term, text);
}

static void write_setting(qd_bytes *html, const char *key, const json_t *value)
{
    /* The table of layers shows what came of it. */
    if (strcmp(key, "plan") == 0) {
        qd_html(html, "<li><code>plan</code> of %s</li>\n",
                qd_phrase_count((double)json_array_size(json_object_get(value, "layers")), "layer").text);
        return;
    }
    char *text = qd_json_dump(value, QD_JSON_FLAGS | JSON_ENCODE_ANY);
    if (text)
        qd_html(html, "<li><code>%s: %s</code></li>\n", key, text);
    html->failed |= !text;
    free(text);
}

static void write_config(qd_bytes *html, json_t *config)
{
    if (json_object_size(config) == 0)
        return;
    qd_html(html, "<dt>Config</dt><dd><ul>\n");
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value)
        write_setting(html, key, value);
    qd_html(html, "</ul></dd>\n");
}

void qd_write_origin(qd_bytes *html, const json_t *report)
{
    const json_t *inputs = json_object_get(report, "inputs");
    if (!json_is_object(inputs))
        return;
    qd_html(html, "<section id='origin'>\n<h2>How it was made</h2>\n<dl>\n");
    write_fact(html, "Source, SHA-256", qd_text_at(inputs, "model"));
    write_fact(html, "Calibration, SHA-256", qd_text_at(inputs, "calibration"));
    write_fact(html, "Validation, SHA-256", qd_text_at(inputs, "validation"));
    write_config(html, json_object_get(report, "config"));
    write_fact(html, "Version of quantd", qd_text_at(report, "quantd_version"));
    qd_html(html, "</dl>\n</section>\n");
}
