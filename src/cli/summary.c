#include "cli/summary.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/units.h"
#include "cli/output.h"

/* A language model has two outputs for each layer's cache. */
enum {
    MOST_LISTED_OUTPUTS = 6,
    MOST_WARNINGS_ALIKE = 3
};

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_size(FILE *stream, const json_t *size)
{
    double source = number_of(size, "source_bytes");
    double result = number_of(size, "result_bytes");
    fprintf(stream, "size      %s -> %s (%.1f%%)\n", qd_format_file_size(source).text, qd_format_file_size(result).text,
            100 * result / source);
    double weights = number_of(size, "quantized_weights");
    if (weights > 0)
        fprintf(stream, "weights   %.0f quantized, at %.2f bits each in their format; the file has %.2f for each\n",
                weights, number_of(size, "bits_per_weight"), 8 * result / weights);
}

static void print_latency(FILE *stream, const json_t *latency)
{
    double source = number_of(latency, "source");
    double result = number_of(latency, "result");
    if (source > 0 && result > 0)
        fprintf(stream, "latency   %.3f ms -> %.3f ms (%.2fx as fast)\n", source, result, source / result);
    else
        fprintf(stream, "latency   not measured\n");
}

static void print_output(FILE *stream, const char *name, const json_t *figures)
{
    qd_print_text(stream, name);
    if (json_is_number(json_object_get(figures, "sqnr_db")))
        fprintf(stream, ": SQNR %.1f dB", number_of(figures, "sqnr_db"));
    else
        fputs(": no finite SQNR", stream);
    if (json_is_number(json_object_get(figures, "cosine")))
        fprintf(stream, ", cosine %.5f", number_of(figures, "cosine"));
    if (json_is_number(json_object_get(figures, "top1_agreement")))
        fprintf(stream, ", top-1 agreement %.1f%%", 100 * number_of(figures, "top1_agreement"));
    if (json_is_number(json_object_get(figures, "kl")))
        fprintf(stream, ", KL %.2g", number_of(figures, "kl"));
    fputc('\n', stream);
}

static double rank_of(const json_t *figures)
{
    return json_is_number(json_object_get(figures, "sqnr_db")) ? number_of(figures, "sqnr_db") : -INFINITY;
}

/* Of many outputs, only the first and the class scores get lines of their own. */
static void print_outputs(FILE *stream, json_t *outputs)
{
    bool are_few = json_object_size(outputs) <= MOST_LISTED_OUTPUTS;
    size_t listed = 0;
    const char *worst = NULL;
    const char *name;
    json_t *figures;
    json_object_foreach(outputs, name, figures) {
        if (are_few || listed == 0 || (json_object_get(figures, "kl") && listed < MOST_LISTED_OUTPUTS - 1)) {
            fputs("  ", stream);
            print_output(stream, name, figures);
            listed++;
        } else if (!worst || rank_of(figures) < rank_of(json_object_get(outputs, worst))) {
            worst = name;
        }
    }
    if (worst) {
        fprintf(stream, "  the worst of %zu more, ", json_object_size(outputs) - listed);
        print_output(stream, worst, json_object_get(outputs, worst));
    }
}

static void print_fidelity(FILE *stream, const json_t *fidelity)
{
    if (!json_is_object(fidelity)) {
        fprintf(stream, "fidelity  not measured: there was no data\n");
        return;
    }
    double samples = number_of(fidelity, "samples");
    fprintf(stream, "fidelity  on %.0f %s sample%s\n", samples,
            json_is_false(json_object_get(fidelity, "held_out")) ? "calibration" : "held-out", samples == 1 ? "" : "s");
    print_outputs(stream, json_object_get(fidelity, "outputs"));
}

static const json_t *precision_at(const json_t *layers, size_t index)
{
    return json_object_get(json_array_get(layers, index), "precision");
}

/* Of the layers before `end`. */
static size_t count_layers(const json_t *layers, size_t end, const json_t *precision)
{
    size_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += json_equal(precision_at(layers, i), precision) != 0;
    return count;
}

static void print_layers(FILE *stream, const json_t *layers)
{
    size_t total = json_array_size(layers);
    fputs(total > 0 ? "layers   " : "layers    none", stream);
    for (size_t i = 0; i < total; i++) {
        const json_t *precision = precision_at(layers, i);
        if (count_layers(layers, i, precision) == 0)
            fprintf(stream, "%s %zu %s", i > 0 ? "," : "", count_layers(layers, total, precision),
                    json_string_value(precision));
    }
    fputc('\n', stream);
}

static void print_search(FILE *stream, const json_t *search)
{
    size_t trials = json_array_size(json_object_get(search, "trials"));
    if (json_is_object(search))
        fprintf(stream, "search    %zu plan%s tried%s\n", trials, trials == 1 ? "" : "s",
                json_is_true(json_object_get(search, "cut_short")) ? ", cut short by time_limit_s" : "");
}

static void print_budget(FILE *stream, const json_t *budget)
{
    if (!json_is_object(budget))
        return;
    fprintf(stream, "budget    %s\n", json_is_true(json_object_get(budget, "met")) ? "met" : "NOT met");
    const char *name;
    json_t *limit;
    json_object_foreach(json_object_get(budget, "limits"), name, limit) {
        const json_t *value = json_object_get(json_object_get(budget, "values"), name);
        fprintf(stream, "  %s %.*g: ", name, DBL_DIG, json_number_value(limit));
        if (json_is_number(value))
            fprintf(stream, "reached %g\n", json_number_value(value));
        else
            fputs("no finite figure\n", stream);
    }
}

void qd_print_summary(FILE *stream, json_t *report, const char *result_path)
{
    fprintf(stream, "wrote     %s\n", result_path);
    print_layers(stream, json_object_get(report, "layers"));
    print_size(stream, json_object_get(report, "size"));
    print_latency(stream, json_object_get(report, "latency_ms"));
    print_fidelity(stream, json_object_get(report, "fidelity"));
    print_search(stream, json_object_get(report, "search"));
    print_budget(stream, json_object_get(report, "budget"));
}

static bool differ_only_in_numbers(const char *a, const char *b)
{
    static const char numeric[] = "0123456789.-";
    for (;; a++, b++) {
        a += strspn(a, numeric);
        b += strspn(b, numeric);
        if (*a != *b || *a == '\0')
            return *a == *b;
    }
}

/* Among the warnings before `end`. */
static size_t count_alike(const json_t *warnings, size_t end, const char *text)
{
    size_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += differ_only_in_numbers(json_string_value(json_array_get(warnings, i)), text);
    return count;
}

void qd_print_warnings(json_t *report)
{
    const json_t *warnings = json_object_get(report, "warnings");
    size_t total = json_array_size(warnings);
    for (size_t i = 0; i < total; i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        size_t alike = count_alike(warnings, total, text);
        if (alike > MOST_WARNINGS_ALIKE && count_alike(warnings, i, text) > 0)
            continue;
        fputs("warning: ", stderr);
        qd_print_text(stderr, text);
        if (alike > MOST_WARNINGS_ALIKE)
            fprintf(stderr, " (the report has %zu more like this)", alike - 1);
        fputc('\n', stderr);
    }
}
