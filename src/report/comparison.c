/* Size, speed and fidelity, before and after. */
#include <math.h>
#include <string.h>

#include "report/chart.h"
#include "report/figures.h"
#include "report/html.h"
#include "report/sections.h"

enum {
    MOST_UNFOLDED_OUTPUTS = 8 /* A language model has two for each layer's cache. */
};

typedef struct card {
    const char *title;
    qd_phrase headline; /* Empty if it was not measured. */
    double source;
    double result;
    qd_phrase (*spell)(double value);
} card;

static void write_bar(qd_bytes *html, const card *shown, const char *whose, double value)
{
    qd_html(html, "<dt>%s</dt><dd>", whose);
    qd_draw_meter(html, value / fmax(shown->source, shown->result), whose);
    qd_html(html, "<span>%s</span></dd>\n", shown->spell(value).text);
}

/* Leaves it open for a note. Returns whether there were figures. */
static bool begin_card(qd_bytes *html, const card *shown)
{
    bool is_measured = *shown->headline.text;
    qd_html(html, "<div class='card'><h3>%s</h3><p class='headline'>%s</p>\n", shown->title,
            is_measured ? shown->headline.text : "not measured");
    if (!is_measured)
        return false;
    qd_html(html, "<dl>\n");
    write_bar(html, shown, "source", shown->source);
    write_bar(html, shown, "result", shown->result);
    qd_html(html, "</dl>\n");
    return true;
}

static void write_size(qd_bytes *html, const json_t *report)
{
    const json_t *size = json_object_get(report, "size");
    double source = qd_number_at(size, "source_bytes");
    double result = qd_number_at(size, "result_bytes");
    double weights = qd_number_at(size, "quantized_weights");
    begin_card(html, &(card){"Size", qd_phrase_size_change(report), source, result, qd_phrase_size});
    if (weights > 0)
        qd_html(html, "<p class='note'>%s quantized, at %s each.</p>", qd_phrase_count(weights, "weight").text,
                qd_phrase_number(qd_number_at(size, "bits_per_weight"), 3, " bits").text);
    qd_html(html, "</div>\n");
}

static void write_machine(qd_bytes *html, const json_t *machine)
{
    const char *device = qd_text_at(machine, "device");
    qd_html(html, "<p class='note'>Median time for one feed in quantd, on ");
    if (*device && strcmp(device, "cpu") != 0)
        qd_html(html, "<bdi>%s</bdi> (%s).</p>", qd_text_at(machine, "device_name"), device);
    else
        qd_html(html, "<bdi>%s</bdi> (%s, %s).</p>", qd_text_at(machine, "cpu"), qd_text_at(machine, "isa"),
                qd_phrase_count(qd_number_at(machine, "threads"), "thread").text);
}

static void write_speed(qd_bytes *html, const json_t *report)
{
    const json_t *latency = json_object_get(report, "latency_ms");
    const json_t *machine = json_object_get(report, "measured_on");
    double source = qd_number_at(latency, "source");
    double result = qd_number_at(latency, "result");
    const card shown = {"Speed", qd_phrase_speed_change(report), source, result, qd_phrase_time};
    if (begin_card(html, &shown) && json_is_object(machine))
        write_machine(html, machine);
    qd_html(html, "</div>\n");
}

static void write_fidelity(qd_bytes *html, const json_t *report)
{
    const json_t *figures;
    const char *name = qd_worst_output(report, &figures);
    double sqnr_db = qd_number_at(figures, "sqnr_db");
    qd_html(html, "<div class='card'><h3>Fidelity</h3>");
    if (!name)
        qd_html(html, "<p class='headline'>not measured</p>");
    else if (isnan(sqnr_db))
        qd_html(html, "<p class='headline'>no finite figure</p><p class='note'>For <code>%s</code>.</p>", name);
    else
        qd_html(html,
                "<p class='headline'>%s error</p>\n"
                "<dl><dt>source</dt><dd><span>the reference</span></dd>\n"
                "<dt>result</dt><dd><span>%s signal to noise</span></dd></dl>\n"
                "<p class='note'>How far <code>%s</code> is from the source’s, as a share of the signal.</p>",
                qd_phrase_error(sqnr_db).text, qd_phrase_figure(QD_METRIC_SQNR, sqnr_db, NAN).text, name);
    qd_html(html, "</div>\n");
}

static void write_outputs(qd_bytes *html, json_t *outputs)
{
    const char *name;
    json_t *figures;
    qd_metric last = QD_METRIC_COSINE;
    json_object_foreach(outputs, name, figures)
        last = json_object_get(figures, qd_metric_name(QD_METRIC_KL)) ? QD_METRIC_KL : last;

    qd_html(html, "<table id='outputs'>\n<thead><tr><th>Output</th>");
    for (qd_metric metric = 0; metric <= last; metric++)
        qd_html(html, "<th class='number'>%s</th>", qd_measure_of(metric)->title);
    qd_html(html, "</tr></thead>\n<tbody>\n");
    json_object_foreach(outputs, name, figures) {
        qd_html(html, "<tr><th scope='row'><code>%s</code></th>", name);
        for (qd_metric metric = 0; metric <= last; metric++)
            qd_html(html, "<td class='number'>%s</td>",
                    qd_phrase_figure(metric, qd_number_at(figures, qd_metric_name(metric)), NAN).text);
        qd_html(html, "</tr>\n");
    }
    qd_html(html, "</tbody>\n</table>\n");
}

void qd_write_comparison(qd_bytes *html, const json_t *report)
{
    qd_html(html, "<section id='comparison'>\n<h2>Before and after</h2>\n<div class='cards'>\n");
    write_size(html, report);
    write_speed(html, report);
    write_fidelity(html, report);
    qd_html(html, "</div>\n");

    json_t *outputs = json_object_get(json_object_get(report, "fidelity"), "outputs");
    size_t count = json_object_size(outputs);
    if (count > MOST_UNFOLDED_OUTPUTS) {
        qd_html(html, "<details><summary>All %s</summary>\n", qd_phrase_count((double)count, "output").text);
        write_outputs(html, outputs);
        qd_html(html, "</details>\n");
    } else if (count > 0) {
        write_outputs(html, outputs);
    }
    qd_html(html, "</section>\n");
}
