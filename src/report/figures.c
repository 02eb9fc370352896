#include "report/figures.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

enum {
    REPORTED_DIGITS = 9, /* As in QD_JSON_FLAGS. */
    MOST_DECIMALS = 12,
};

static const double largest_number = 1e15;
static const qd_phrase dash = {"–"};

static const qd_measure measures[QD_METRIC_COUNT] = {
    [QD_METRIC_SQNR] = {"Signal to noise", "Each 20 dB more is a tenth of the error", 3, 1, " dB", " dB"},
    [QD_METRIC_COSINE] = {"Cosine similarity", "1 if the outputs point the same way", 5, 1, "", ""},
    [QD_METRIC_TOP1] = {"Top-1 agreement", "How often both models pick the same class", 4, 100, "%", " points"},
    [QD_METRIC_KL] = {"KL divergence", "0 if the classes keep their probabilities", 3, 1, "", ""},
    [QD_METRIC_PERPLEXITY] = {"Perplexity ratio", "1 if text is predicted as well as before", 5, 1, "", ""},
    [QD_METRIC_ACCURACY] = {"Accuracy drop", "Right answers lost, by the labels", 3, 100, " points", " points"},
};

const qd_measure *qd_measure_of(qd_metric metric)
{
    return &measures[metric];
}

/* Reading */

double qd_number_at(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_number(member) && fabs(json_number_value(member)) < largest_number ? json_number_value(member) : NAN;
}

const char *qd_text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void keep_worse(const json_t *outputs, const char *name, const char **worst)
{
    const json_t *figures = name ? json_object_get(outputs, name) : NULL;
    if (!figures)
        return;
    double sqnr_db = qd_number_at(figures, "sqnr_db");
    if (!*worst || isnan(sqnr_db) || sqnr_db < qd_number_at(json_object_get(outputs, *worst), "sqnr_db"))
        *worst = name;
}

const char *qd_worst_output(const json_t *report, const json_t **figures)
{
    json_t *outputs = json_object_get(json_object_get(report, "fidelity"), "outputs");
    const json_t *judged = json_object_get(json_object_get(report, "budget"), "outputs");
    const char *worst = NULL;
    for (size_t i = 0; i < json_array_size(judged); i++)
        keep_worse(outputs, json_string_value(json_array_get(judged, i)), &worst);
    if (!worst)
        for (void *at = json_object_iter(outputs); at; at = json_object_iter_next(outputs, at))
            keep_worse(outputs, json_object_iter_key(at), &worst);
    *figures = worst ? json_object_get(outputs, worst) : NULL;
    return worst;
}

double qd_error_percent(double sqnr_db)
{
    double best_db = qd_metric_figure(QD_METRIC_SQNR, 0);
    if (isnan(sqnr_db))
        return NAN;
    return sqnr_db >= best_db ? 0 : 100 * sqrt(qd_metric_loss(QD_METRIC_SQNR, fmax(sqnr_db, -best_db)));
}

/* Wording */

qd_phrase qd_phrase_format(const char *format, ...)
{
    qd_phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

qd_phrase qd_phrase_number(double number, int digits, const char *unit)
{
    if (!isfinite(number))
        return dash;
    if (number == 0)
        return qd_phrase_format("0%s", unit);
    int decimals = digits - 1 - (int)floor(log10(fabs(number)));
    if (decimals > MOST_DECIMALS || fabs(number) >= largest_number)
        return qd_phrase_format("%.*g%s", digits, number, unit);
    return qd_phrase_format("%.*f%s", decimals > 0 ? decimals : 0, number, unit);
}

qd_phrase qd_phrase_count(double count, const char *noun)
{
    if (!(count >= 0))
        return dash;
    qd_phrase digits = qd_phrase_format("%.0f", count);
    char grouped[2 * sizeof digits.text] = "";
    char *end = grouped;
    for (const char *at = digits.text; *at; at++) {
        if (at > digits.text && strlen(at) % 3 == 0)
            *end++ = ',';
        *end++ = *at;
    }
    return qd_phrase_format("%s %s%s", grouped, noun, count == 1 ? "" : "s");
}

qd_phrase qd_phrase_size(double bytes)
{
    return bytes >= 0 ? qd_phrase_format("%s", qd_format_file_size(bytes).text) : dash;
}

qd_phrase qd_phrase_time(double milliseconds)
{
    return qd_phrase_number(milliseconds, 3, " ms");
}

qd_phrase qd_phrase_error(double sqnr_db)
{
    return qd_phrase_number(qd_error_percent(sqnr_db), 3, "%");
}

static qd_phrase change_of(double before, double after, const char *less, const char *same, const char *more)
{
    if (!(before > 0 && after > 0))
        return (qd_phrase){""};
    double factor = fmax(before / after, after / before);
    if (factor < 1.05)
        return qd_phrase_format("%s", same);
    return qd_phrase_format("%s %s", qd_phrase_number(factor, 2, " times").text, after < before ? less : more);
}

qd_phrase qd_phrase_size_change(const json_t *report)
{
    const json_t *size = json_object_get(report, "size");
    return change_of(qd_number_at(size, "source_bytes"), qd_number_at(size, "result_bytes"), "smaller",
                     "about as large", "larger");
}

qd_phrase qd_phrase_speed_change(const json_t *report)
{
    const json_t *latency = json_object_get(report, "latency_ms");
    return change_of(qd_number_at(latency, "source"), qd_number_at(latency, "result"), "faster", "about as fast",
                     "slower");
}

static int side_of(double figure, double limit)
{
    return (figure > limit) - (figure < limit);
}

qd_phrase qd_phrase_figure(qd_metric metric, double figure, double limit)
{
    const qd_measure *measure = &measures[metric];
    figure *= measure->scale;
    limit *= measure->scale;
    int digits = measure->digits;
    while (digits < REPORTED_DIGITS && figure != limit &&
           side_of(strtod(qd_phrase_number(figure, digits, "").text, NULL), limit) != side_of(figure, limit))
        digits++;
    return qd_phrase_number(figure, digits, measure->unit);
}

qd_phrase qd_phrase_limit(qd_metric metric, double limit)
{
    const qd_measure *measure = &measures[metric];
    if (isnan(limit))
        return dash;
    return qd_phrase_format("at %s %.*g%s", qd_metric_is_floor(metric) ? "least" : "most", REPORTED_DIGITS,
                            limit * measure->scale, measure->unit);
}
