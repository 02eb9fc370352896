/* A report's figures: reading them from JSON of any shape, and putting them in words. */
#ifndef QD_REPORT_FIGURES_H
#define QD_REPORT_FIGURES_H

#include <jansson.h>

#include "base/error.h"
#include "quant/judge/metrics.h"

/* NaN if the member is missing, no number, or too large to be a measurement. So sums and products stay finite. */
double qd_number_at(const json_t *object, const char *key);

/* Empty if the member is missing, or no string. */
const char *qd_text_at(const json_t *object, const char *key);

/* The name of the output with the lowest SQNR, of those that the budget judged if there is one. NULL if none was
 * measured. `*figures` are that output's. */
const char *qd_worst_output(const json_t *report, const json_t **figures);

/* The error's amplitude, in percent of the signal's. */
double qd_error_percent(double sqnr_db);

/* How the page shows a metric. */
typedef struct qd_measure {
    const char *title;
    const char *meaning;
    int digits;
    double scale; /* From a report's figure to `unit`. */
    const char *unit;
    const char *unit_of_gap;
} qd_measure;

const qd_measure *qd_measure_of(qd_metric metric);

/* `.text` lasts until the end of its statement. NaN is spelled as a dash. */
typedef struct qd_phrase {
    char text[64];
} qd_phrase;

qd_phrase qd_phrase_format(const char *format, ...) QD_PRINTF(1, 2);

/* With that many significant digits, or more before the point. */
qd_phrase qd_phrase_number(double number, int digits, const char *unit);

/* "1 layer", "3,000 layers". */
qd_phrase qd_phrase_count(double count, const char *noun);

qd_phrase qd_phrase_size(double bytes);
qd_phrase qd_phrase_time(double milliseconds);

/* "1.24%", as qd_error_percent has it. */
qd_phrase qd_phrase_error(double sqnr_db);

/* "3.9 times smaller", "about as fast". Empty if it was not measured. */
qd_phrase qd_phrase_size_change(const json_t *report);
qd_phrase qd_phrase_speed_change(const json_t *report);

/* With enough digits to show on which side of `limit` it lies. That is NaN if there is none. */
qd_phrase qd_phrase_figure(qd_metric metric, double figure, double limit);

/* "at least 20 dB". */
qd_phrase qd_phrase_limit(qd_metric metric, double limit);

#endif
