#include "report/page.h"

#include <nettle/base64.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "quant/judge/report.h"
#include "report/figures.h"
#include "report/html.h"
#include "report/sections.h"

/* The build makes these from page.css, with api/embed.sh. */
extern const unsigned char qd_report_css[];
extern const size_t qd_report_css_bytes;

static qd_section *const sections[] = {
    qd_write_verdict, qd_write_warnings, qd_write_comparison,  qd_write_layer_errors,
    qd_write_trials,  qd_write_origin,   qd_write_layer_table,
};

qd_page_policy qd_page_get_policy(void)
{
    struct sha256_ctx hasher;
    uint8_t hash[SHA256_DIGEST_SIZE];
    sha256_init(&hasher);
    sha256_update(&hasher, qd_report_css_bytes, qd_report_css);
    sha256_digest(&hasher, sizeof hash, hash);
    char spelled[BASE64_ENCODE_RAW_LENGTH(sizeof hash) + 1] = "";
    base64_encode_raw(spelled, sizeof hash, hash);

    qd_page_policy policy;
    snprintf(policy.text, sizeof policy.text,
             "default-src 'none'; style-src 'sha256-%s'; base-uri 'none'; form-action 'none'", spelled);
    return policy;
}

static bool is_absent(const json_t *member)
{
    return !member || json_is_null(member);
}

/* The first member without which the page would be empty, or its verdict a guess; or NULL. */
static const char *find_flaw(const json_t *report)
{
    const json_t *fidelity = json_object_get(report, "fidelity");
    const json_t *budget = json_object_get(report, "budget");
    if (!json_is_object(json_object_get(report, "size")))
        return "size";
    if (!json_is_array(json_object_get(report, "layers")))
        return "layers";
    if (!is_absent(fidelity) && !json_is_object(json_object_get(fidelity, "outputs")))
        return "fidelity";
    if (!is_absent(budget) && !json_is_boolean(json_object_get(budget, "met")))
        return "budget";
    return NULL;
}

static qd_status check(const json_t *report, qd_error *err)
{
    double version = qd_number_at(report, "version");
    if (version > QD_REPORT_VERSION)
        return qd_fail(err, QD_UNSUPPORTED, "the report has format %g, and this quantd reads %d: use a newer quantd",
                       version, QD_REPORT_VERSION);
    const char *flaw = find_flaw(report);
    if (flaw)
        return qd_fail(err, QD_INVALID_DATA,
                       "this is not a job's report, since its '%s' is missing or malformed: "
                       "'quantd quantize --report' and GET /jobs/{id}/report give one",
                       flaw);
    return QD_OK;
}

static void write_head(qd_bytes *html, const char *name)
{
    qd_html(html,
            "<head>\n<meta charset='utf-8'/>\n"
            "<meta http-equiv='Content-Security-Policy' content='%s'/>\n"
            "<meta name='viewport' content='width=device-width, initial-scale=1'/>\n"
            "<title>%s%sQuantization report</title>\n<style>",
            qd_page_get_policy().text, name, *name ? " · " : "");
    qd_bytes_append(html, qd_report_css, qd_report_css_bytes);
    qd_html(html, "</style>\n</head>\n");
}

static void write_header(qd_bytes *html, const json_t *report, const char *name)
{
    const char *model = qd_text_at(json_object_get(report, "inputs"), "model");
    int short_id_bytes = (int)QD_MIN(strspn(model, "0123456789abcdef"), 12);
    qd_html(html, "<header><h1>Quantization report%s<bdi>%s</bdi></h1>", *name ? ": " : "", name);
    if (short_id_bytes > 0)
        qd_html(html, "<p>Source model <code>%s</code></p>", qd_phrase_format("%.*s", short_id_bytes, model).text);
    qd_html(html, "</header>\n");
}

qd_status qd_page_write(const json_t *report, qd_bytes *html, qd_error *err)
{
    QD_TRY(check(report, err));
    const char *name = qd_text_at(json_object_get(report, "config"), "name");
    *html = (qd_bytes){0};
    qd_html(html, "<!DOCTYPE html>\n<html lang='en'>\n");
    write_head(html, name);
    qd_html(html, "<body>\n");
    write_header(html, report, name);
    qd_html(html, "<main>\n");
    for (size_t i = 0; i < QD_COUNT(sections); i++)
        sections[i](html, report);
    qd_html(html, "</main>\n</body>\n</html>\n");
    if (!html->failed)
        return QD_OK;
    qd_bytes_deinit(html);
    return qd_fail_memory(err);
}
