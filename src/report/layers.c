/* Each layer's error and precision: a chart with the worst ones named, and a table of all. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "report/chart.h"
#include "report/figures.h"
#include "report/html.h"
#include "report/sections.h"

enum {
    MOST_COLUMNS = 150, /* On a phone, each still has a pixel or two. */
    MOST_STRIPS = 12,
    MOST_RANKED = 5,
};

/* Letters, since the layers themselves have numbers. */
static const char *const ranks[MOST_RANKED] = {"A", "B", "C", "D", "E"};

/* The share of the chart's width that a letter needs. */
static const double rank_width = 0.04;

/* The layers with the largest errors, worst first. */
typedef struct ranking {
    size_t indices[MOST_RANKED];
    size_t count;
} ranking;

static double error_at(const json_t *layers, size_t index)
{
    return qd_error_percent(qd_number_at(json_array_get(layers, index), "sqnr_db"));
}

static const char *precision_at(const json_t *layers, size_t index)
{
    return qd_text_at(json_array_get(layers, index), "precision");
}

static ranking rank_layers(const json_t *layers)
{
    ranking worst = {0};
    for (size_t i = 0; i < json_array_size(layers); i++) {
        double error = error_at(layers, i);
        size_t place = worst.count;
        while (place > 0 && error > error_at(layers, worst.indices[place - 1]))
            place--;
        if (!(error > 0) || place == MOST_RANKED)
            continue;
        worst.count = QD_MIN(worst.count + 1, MOST_RANKED);
        memmove(&worst.indices[place + 1], &worst.indices[place], (worst.count - 1 - place) * sizeof *worst.indices);
        worst.indices[place] = i;
    }
    return worst;
}

/* The chart */

/* Layers are numbered from 1, and each has a unit of the axis round its number. */
static qd_span span_of(size_t first, size_t end)
{
    return (qd_span){(double)first + 0.5, (double)end + 0.5};
}

static size_t layers_in_column(const json_t *layers)
{
    return qd_ceil_div(json_array_size(layers), MOST_COLUMNS);
}

static qd_span column_round(const json_t *layers, size_t index)
{
    size_t first = index - index % layers_in_column(layers);
    return span_of(first, QD_MIN(first + layers_in_column(layers), json_array_size(layers)));
}

static void draw_column(const qd_chart *chart, const json_t *layers, size_t first, double least_ranked_error)
{
    size_t tallest = first;
    for (size_t i = first; i < first + layers_in_column(layers); i++)
        if (error_at(layers, i) > fmax(error_at(layers, tallest), 0))
            tallest = i;
    double error = error_at(layers, tallest);
    if (error > 0)
        qd_chart_column(chart, column_round(layers, first), error, error >= least_ranked_error ? "worst" : "column",
                        qd_text_at(json_array_get(layers, tallest), "name"));
}

/* A rank is left out where it would collide with a worse one. */
static void draw_rank(const qd_chart *chart, const json_t *layers, const ranking *worst, size_t rank)
{
    size_t index = worst->indices[rank];
    for (size_t i = 0; i < rank; i++)
        if (fabs((double)worst->indices[i] - (double)index) < rank_width * (double)json_array_size(layers))
            return;
    qd_span span = column_round(layers, index);
    qd_chart_label_above(chart, (span.from + span.to) / 2, error_at(layers, index), ranks[rank]);
}

static void draw_errors(const qd_chart *chart, const json_t *layers, const ranking *worst)
{
    qd_html(chart->html, "<p class='axis-name'>Error of the layer’s output</p>\n");
    qd_chart_begin(chart, "The error of each layer, in the order of the model. The tables below have the figures.");
    for (size_t first = 0; first < json_array_size(layers); first += layers_in_column(layers))
        draw_column(chart, layers, first, error_at(layers, worst->indices[worst->count - 1]));
    for (size_t rank = 0; rank < worst->count; rank++)
        draw_rank(chart, layers, worst, rank);
    qd_chart_end(chart);
    qd_html(chart->html, "<p class='axis-name x'>Layer, in the order of the model");
    if (layers_in_column(layers) > 1)
        qd_html(chart->html, "; each column is the worst of %zu", layers_in_column(layers));
    qd_html(chart->html, "</p>\n");
}

static void draw_strip(const qd_chart *chart, const json_t *layers, const char *precision)
{
    size_t total = json_array_size(layers);
    size_t count = 0;
    for (size_t i = 0; i < total; i++)
        count += strcmp(precision_at(layers, i), precision) == 0;
    qd_html(chart->html, "<p class='strip-name'><b><bdi>%s</bdi></b> %s%s</p>\n", precision,
            qd_phrase_count((double)count, "layer").text, strcmp(precision, "keep") == 0 ? ", not quantized" : "");

    qd_chart_begin_strip(chart, "Where in the model those layers are");
    for (size_t first = 0, end = 0; first < total; first = ++end) {
        while (end < total && strcmp(precision_at(layers, end), precision) == 0)
            end++;
        if (end > first)
            qd_chart_fill_strip(chart, span_of(first, end));
    }
    qd_chart_end(chart);
}

/* One for each precision, which tells them apart without a colour for each. */
static void draw_strips(const qd_chart *chart, const json_t *layers)
{
    const char *drawn[MOST_STRIPS];
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(layers) && count < MOST_STRIPS; i++) {
        size_t same = 0;
        while (same < count && strcmp(drawn[same], precision_at(layers, i)) != 0)
            same++;
        if (same < count)
            continue;
        drawn[count++] = precision_at(layers, i);
        draw_strip(chart, layers, precision_at(layers, i));
    }
}

/* The tables */

static void begin_table(qd_bytes *html, const char *id, const char *heading)
{
    qd_html(html,
            "<table id='%s' class='layers'>\n<thead><tr><th>%s</th><th>Operator</th><th>Precision</th>"
            "<th class='number'>Error</th><th class='number'>Signal to noise</th></tr></thead>\n<tbody>\n",
            id, heading);
}

static void write_row(qd_bytes *html, const char *key, const json_t *layer, const char *remark)
{
    double sqnr_db = qd_number_at(layer, "sqnr_db");
    qd_html(html, "<tr><th scope='row'><span>%s</span> <code>%s</code> <small>%s</small></th>", key,
            qd_text_at(layer, "name"), remark);
    qd_html(html, "<td>%s</td><td>%s</td>", qd_text_at(layer, "op"), qd_text_at(layer, "precision"));
    qd_html(html, "<td class='number'>%s</td><td class='number'>%s</td></tr>\n", qd_phrase_error(sqnr_db).text,
            qd_error_percent(sqnr_db) == 0 ? "exact" : qd_phrase_figure(QD_METRIC_SQNR, sqnr_db, NAN).text);
}

static void write_worst(qd_bytes *html, const json_t *layers, const ranking *worst)
{
    begin_table(html, "worst", "Largest errors");
    for (size_t rank = 0; rank < worst->count; rank++) {
        size_t index = worst->indices[rank];
        write_row(html, ranks[rank], json_array_get(layers, index),
                  qd_phrase_format("layer %zu of %zu", index + 1, json_array_size(layers)).text);
    }
    qd_html(html, "</tbody>\n</table>\n");
}

static void write_preamble(qd_bytes *html, const json_t *layers, const ranking *worst)
{
    size_t unmeasured = 0;
    for (size_t i = 0; i < json_array_size(layers); i++)
        unmeasured += isnan(error_at(layers, i)) != 0;
    qd_html(html, "<p>");
    if (worst->count > 0)
        qd_html(html, "A layer’s error is that of its own output when it alone is quantized. "
                      "How much of it reaches the model’s outputs depends on what follows. ");
    else if (unmeasured == 0)
        qd_html(html, "No layer has any error.");
    if (unmeasured == json_array_size(layers))
        qd_html(html, "The layers’ errors were not measured.");
    else if (unmeasured > 0)
        qd_html(html, "There is no figure for %s, which the samples did not reach or which gave NaN.",
                qd_phrase_count((double)unmeasured, "layer").text);
    qd_html(html, "</p>\n");
}

void qd_write_layer_errors(qd_bytes *html, const json_t *report)
{
    const json_t *layers = json_object_get(report, "layers");
    if (json_array_size(layers) == 0)
        return;
    ranking worst = rank_layers(layers);
    qd_span all = span_of(0, json_array_size(layers));
    qd_chart chart = {html, .x = {all.from, all.to, .least_step = 1, .unit = ""}};

    qd_html(html, "<section id='layers'>\n<h2>Layers</h2>\n");
    write_preamble(html, layers, &worst);
    qd_html(html, "<figure>\n");
    if (worst.count > 0) {
        chart.y = (qd_axis){0, 1.12 * error_at(layers, worst.indices[0]), .unit = "%"};
        draw_errors(&chart, layers, &worst);
    }
    draw_strips(&chart, layers);
    qd_html(html, "</figure>\n");
    if (worst.count > 0)
        write_worst(html, layers, &worst);
    qd_html(html, "</section>\n");
}

void qd_write_layer_table(qd_bytes *html, const json_t *report)
{
    const json_t *layers = json_object_get(report, "layers");
    if (json_array_size(layers) == 0)
        return;
    qd_html(html, "<section>\n<h2>Every layer</h2>\n");
    begin_table(html, "every-layer", "Layer, and the reason for its precision");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        write_row(html, qd_phrase_format("%zu", i + 1).text, layer, qd_text_at(layer, "reason"));
    }
    qd_html(html, "</tbody>\n</table>\n</section>\n");
}
