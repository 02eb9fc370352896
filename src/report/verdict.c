/* What whoever approves the model reads first. */
#include "quant/judge/verdict.h"

#include <math.h>

#include "report/figures.h"
#include "report/html.h"
#include "report/sections.h"

typedef struct tone {
    const char *style;
    const char *icon; /* A path, inside a ring. */
} tone;

static const tone good = {"good", "M7 12.5l3.5 3.5l6.5-7.5"};
static const tone bad = {"bad", "M8 8l8 8m0-8l-8 8"};
static const tone doubtful = {"doubtful", "M12 6.5v7m0 3.5v.1"};
static const tone plain = {"plain", "M12 17.5v-7m0-3.5v.1"};

static void begin_as(qd_bytes *html, const tone *manner, const char *headline)
{
    qd_html(html,
            "<section id='verdict' class='%s'>\n"
            "<h2><svg viewBox='0 0 24 24' aria-hidden='true'><circle cx='12' cy='12' r='11'/><path d='%s'/></svg>"
            "%s</h2>\n",
            manner->style, manner->icon, headline);
}

static void begin(qd_bytes *html, const json_t *report)
{
    const json_t *met = json_object_get(json_object_get(report, "budget"), "met");
    const json_t *figures;
    if (json_is_false(met))
        begin_as(html, &bad, "Budget not met");
    else if (!qd_worst_output(report, &figures))
        begin_as(html, &doubtful, "Accuracy not measured");
    else if (!met && isnan(qd_number_at(figures, "sqnr_db")))
        begin_as(html, &bad, "An output could not be compared");
    else if (json_is_false(json_object_get(json_object_get(report, "fidelity"), "held_out")))
        begin_as(html, &doubtful, met ? "Budget met, but not on held-out data" : "Measured, but not on held-out data");
    else if (met)
        begin_as(html, &good, "Budget met");
    else
        begin_as(html, &plain, "Measured, with no budget to meet");
}

/* Sentences */

static void write_gains(qd_bytes *html, const json_t *report)
{
    qd_phrase size = qd_phrase_size_change(report);
    qd_phrase speed = qd_phrase_speed_change(report);
    if (*size.text && *speed.text)
        qd_html(html, "Compared with its source, the result is %s and %s. ", size.text, speed.text);
    else if (*size.text)
        qd_html(html, "Compared with its source, the result is %s. Its speed was not measured. ", size.text);
}

static void write_error(qd_bytes *html, const json_t *report)
{
    const json_t *figures;
    const char *name = qd_worst_output(report, &figures);
    double sqnr_db = qd_number_at(figures, "sqnr_db");
    bool is_alone = json_object_size(json_object_get(json_object_get(report, "fidelity"), "outputs")) == 1;
    if (!name)
        return;
    qd_html(html, "Its %s <code>%s</code> ", is_alone ? "output" : "worst output", name);
    if (isnan(sqnr_db))
        qd_html(html, "has NaN or Inf where the source has numbers, or another shape.");
    else if (qd_error_percent(sqnr_db) == 0)
        qd_html(html, "is the same as the source’s.");
    else
        qd_html(html, "differs from the source’s by %s of the signal.", qd_phrase_error(sqnr_db).text);
}

static void write_evidence(qd_bytes *html, const json_t *report)
{
    const json_t *fidelity = json_object_get(report, "fidelity");
    const json_t *held_out = json_object_get(fidelity, "held_out");
    qd_phrase samples = qd_phrase_count(qd_number_at(fidelity, "samples"), "sample");
    bool is_validated = *qd_text_at(json_object_get(report, "inputs"), "validation");
    if (!json_is_object(fidelity))
        qd_html(html, "<p>The job had no data, so nothing shows that the result answers as its source does. "
                      "Run it again with calibration or validation data before you rely on it.</p>\n");
    else if (json_is_true(held_out))
        qd_html(
            html,
            "<p>It was judged on <b>%s</b> of the %s data, <b>held out</b> so that it was not fitted to them.</p>\n",
            samples.text, is_validated ? "validation" : "calibration");
    else
        qd_html(html,
                "<p>It was judged on <b>%s</b> of the data that it was fitted to, <b>not held out</b>. "
                "Expect worse figures on other data.</p>\n",
                samples.text);
}

/* The budget */

static qd_phrase margin_of(qd_metric metric, double figure, double limit)
{
    const qd_measure *measure = qd_measure_of(metric);
    double gap = fabs(figure - limit) * measure->scale;
    if (isnan(figure))
        return (qd_phrase){"Missed: no finite figure"};
    if (figure == limit)
        return (qd_phrase){"Met exactly"};
    return qd_phrase_format(qd_metric_is_within(metric, figure, limit) ? "Met with %s to spare" : "Missed by %s",
                            qd_phrase_number(gap, gap < 10 ? 2 : 3, measure->unit_of_gap).text);
}

static void write_limit(qd_bytes *html, const json_t *budget, qd_metric metric)
{
    const qd_measure *measure = qd_measure_of(metric);
    double limit = qd_number_at(json_object_get(budget, "limits"), qd_metric_limit_name(metric));
    double figure = qd_number_at(json_object_get(budget, "values"), qd_metric_limit_name(metric));
    if (isnan(limit))
        return;
    qd_html(html, "<tr><th scope='row'>%s <small>%s</small></th><td>%s</td><td>%s</td><td class='%s'>%s</td></tr>\n",
            measure->title, measure->meaning, qd_phrase_limit(metric, limit).text,
            qd_phrase_figure(metric, figure, limit).text, qd_metric_is_within(metric, figure, limit) ? "met" : "missed",
            margin_of(metric, figure, limit).text);
}

static bool is_default_budget(const json_t *config)
{
    bool is_default = json_is_object(config);
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
        is_default &= !json_object_get(json_object_get(config, "budget"), qd_metric_limit_name(metric));
    return is_default;
}

static void write_budget(qd_bytes *html, const json_t *report)
{
    const json_t *budget = json_object_get(report, "budget");
    qd_html(html, "<table id='budget'>\n<thead><tr><th>Limit</th><th>Allowed</th><th>Reached</th><th>Outcome</th></tr>"
                  "</thead>\n<tbody>\n");
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
        write_limit(html, budget, metric);
    qd_html(html, "</tbody>\n</table>\n");
    if (is_default_budget(json_object_get(report, "config")))
        qd_html(html, "<p class='note'>The job set no limits of its own, so these are quantd’s defaults.</p>\n");
    if (json_is_false(json_object_get(budget, "met")))
        qd_html(html, "<p><b>What to do:</b> %s.</p>\n", qd_report_cure(report));
}

void qd_write_verdict(qd_bytes *html, const json_t *report)
{
    begin(html, report);
    qd_html(html, "<p class='lead'>");
    write_gains(html, report);
    write_error(html, report);
    qd_html(html, "</p>\n");
    write_evidence(html, report);
    if (json_is_object(json_object_get(report, "budget")))
        write_budget(html, report);
    qd_html(html, "</section>\n");
}
