/* Writing metrics in Prometheus's text format. A family is begun, and then given its samples. */
#ifndef QD_API_METRICS_EXPOSITION_H
#define QD_API_METRICS_EXPOSITION_H

#include "base/bytes.h"
#include "base/histogram.h"

#define QD_EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Zero it to start. */
typedef struct qd_exposition {
    qd_bytes text;
    const char *family;
} qd_exposition;

typedef struct qd_labels {
    char text[256];
} qd_labels;

#define QD_NO_LABELS ((qd_labels){""})

/* As they stand between the braces: `state="%s"`. Nothing is escaped, so no value may come from a client. */
qd_labels qd_labels_format(const char *format, ...) QD_PRINTF(1, 2);

/* `type` is "counter", "gauge" or "histogram". */
void qd_expose_family(qd_exposition *out, const char *name, const char *type, const char *help);
void qd_expose_sample(qd_exposition *out, qd_labels labels, double value);
void qd_expose_histogram(qd_exposition *out, qd_labels labels, const qd_histogram *histogram);

/* A whole family of one sample. */
void qd_expose_gauge(qd_exposition *out, const char *name, const char *help, double value);

#endif
