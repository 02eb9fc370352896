#include "api/metrics/exposition.h"

#include <stdarg.h>
#include <stdio.h>

qd_labels qd_labels_format(const char *format, ...)
{
    qd_labels labels;
    va_list values;
    va_start(values, format);
    vsnprintf(labels.text, sizeof labels.text, format, values);
    va_end(values);
    return labels;
}

void qd_expose_family(qd_exposition *out, const char *name, const char *type, const char *help)
{
    char lines[512];
    snprintf(lines, sizeof lines, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    qd_bytes_append_text(&out->text, lines);
    out->family = name;
}

static void put_sample(qd_exposition *out, const char *suffix, qd_labels labels, double value)
{
    char line[512];
    if (labels.text[0])
        snprintf(line, sizeof line, "%s%s{%s} %.15g\n", out->family, suffix, labels.text, value);
    else
        snprintf(line, sizeof line, "%s%s %.15g\n", out->family, suffix, value);
    qd_bytes_append_text(&out->text, line);
}

void qd_expose_sample(qd_exposition *out, qd_labels labels, double value)
{
    put_sample(out, "", labels, value);
}

/* Each bucket is read once, so the totals agree with each other even while values are being added. */
void qd_expose_histogram(qd_exposition *out, qd_labels labels, const qd_histogram *histogram)
{
    const double *bounds = histogram->bounds->values;
    const char *comma = labels.text[0] ? "," : "";
    double total = 0;
    size_t bucket = 0;
    for (; bounds[bucket] > 0; bucket++) {
        total += (double)histogram->counts[bucket];
        put_sample(out, "_bucket", qd_labels_format("%s%sle=\"%g\"", labels.text, comma, bounds[bucket]), total);
    }
    total += (double)histogram->counts[bucket];
    put_sample(out, "_bucket", qd_labels_format("%s%sle=\"+Inf\"", labels.text, comma), total);
    put_sample(out, "_sum", labels, histogram->sum);
    put_sample(out, "_count", labels, total);
}

void qd_expose_gauge(qd_exposition *out, const char *name, const char *help, double value)
{
    qd_expose_family(out, name, "gauge", help);
    qd_expose_sample(out, QD_NO_LABELS, value);
}
