/* The plans that a search tried, as error against time and against size. */
#include <math.h>
#include <stdint.h>

#include "report/chart.h"
#include "report/figures.h"
#include "report/html.h"
#include "report/sections.h"

typedef struct search {
    const json_t *trials;
    const json_t *limits;
    size_t chosen;    /* SIZE_MAX if the result's plan is none of them. */
    qd_metric metric; /* The one to draw; QD_METRIC_COUNT if there is none. */
} search;

/* What a plan's error is drawn against. */
typedef struct cost {
    const char *key;
    const char *title;
    double scale;
} cost;

typedef struct range {
    double least;
    double most;
} range;

static const char *const outcomes[] = {
    [QD_MARK_SQUARE] = "Rejected", [QD_MARK_RING] = "Passed", [QD_MARK_DISC] = "Chosen"};

static double limit_of(const search *self, qd_metric metric)
{
    return qd_number_at(self->limits, qd_metric_limit_name(metric));
}

static double figure_of(const search *self, size_t trial, qd_metric metric)
{
    return qd_number_at(json_object_get(json_array_get(self->trials, trial), "values"), qd_metric_limit_name(metric));
}

static double cost_of(const search *self, size_t trial, const char *key)
{
    return qd_number_at(json_array_get(self->trials, trial), key);
}

static bool has_passed(const search *self, size_t trial)
{
    return json_is_true(json_object_get(json_array_get(self->trials, trial), "accepted"));
}

static qd_mark mark_of(const search *self, size_t trial)
{
    if (trial == self->chosen)
        return QD_MARK_DISC;
    return has_passed(self, trial) ? QD_MARK_RING : QD_MARK_SQUARE;
}

/* Once a plan has passed, a search tries only cheaper ones. So it settles on the last that passed. */
static size_t find_chosen(const search *self)
{
    size_t chosen = SIZE_MAX;
    for (size_t i = 0; i < json_array_size(self->trials); i++)
        chosen = has_passed(self, i) ? i : chosen;
    return chosen;
}

/* The limit that some plan came nearest to, or went furthest past. */
static qd_metric find_tightest(const search *self)
{
    qd_metric tightest = QD_METRIC_COUNT;
    double most_used = -INFINITY;
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++) {
        for (size_t i = 0; i < json_array_size(self->trials); i++) {
            double loss = qd_metric_loss(metric, figure_of(self, i, metric));
            double used = loss == 0 ? 0 : loss / qd_metric_loss(metric, limit_of(self, metric));
            if (used > most_used && !isnan(limit_of(self, metric))) {
                most_used = used;
                tightest = metric;
            }
        }
    }
    return tightest;
}

/* The charts */

/* NaN widens nothing. */
static range widened(range values, double value)
{
    return (range){fmin(values.least, value), fmax(values.most, value)};
}

static range range_of_cost(const search *self, const char *key)
{
    range values = {NAN, NAN};
    for (size_t i = 0; i < json_array_size(self->trials); i++)
        values = widened(values, cost_of(self, i, key));
    return values;
}

/* Up is always worse. */
static qd_axis axis_of_error(const search *self)
{
    range values = {limit_of(self, self->metric), limit_of(self, self->metric)};
    for (size_t i = 0; i < json_array_size(self->trials); i++)
        values = widened(values, figure_of(self, i, self->metric));
    const qd_measure *measure = qd_measure_of(self->metric);
    const char *unit = self->metric == QD_METRIC_ACCURACY ? "" : measure->unit;
    qd_axis axis =
        qd_axis_round(values.least * measure->scale, values.most * measure->scale, self->metric == QD_METRIC_KL, unit);
    return qd_metric_is_floor(self->metric) ? (qd_axis){axis.to, axis.from, .unit = unit} : axis;
}

static void draw_trial(const qd_chart *chart, const search *self, const cost *against, size_t trial)
{
    double x = cost_of(self, trial, against->key) * against->scale;
    double y = figure_of(self, trial, self->metric) * qd_measure_of(self->metric)->scale;
    if (!isnan(x) && !isnan(y))
        qd_chart_point(chart, x, y, mark_of(self, trial), trial + 1);
}

static void draw_chart(qd_bytes *html, const search *self, const cost *against)
{
    const qd_measure *measure = qd_measure_of(self->metric);
    range costs = range_of_cost(self, against->key);
    if (isnan(costs.least))
        return;
    const qd_chart chart = {html, qd_axis_round(costs.least * against->scale, costs.most * against->scale, false, ""),
                            axis_of_error(self)};

    qd_html(html, "<figure>\n<p class='axis-name'>%s; up is worse</p>\n", measure->title);
    qd_chart_begin(&chart, "Each plan’s error against its cost. The table below has the figures.");
    qd_chart_rule(&chart, limit_of(self, self->metric) * measure->scale, "budget");
    for (size_t i = 0; i < json_array_size(self->trials); i++)
        if (i != self->chosen)
            draw_trial(&chart, self, against, i);
    draw_trial(&chart, self, against, self->chosen); /* Last, so that nothing hides it. */
    qd_chart_end(&chart);
    qd_html(html, "<p class='axis-name x'>%s</p>\n</figure>\n", against->title);
}

static void draw_charts(qd_bytes *html, const search *self)
{
    static const cost in_ms = {"latency_ms", "Time for one feed, in ms", 1};
    static const cost in_kb = {"weight_bytes", "Size of the weights, in kB", 1e-3};
    static const cost in_mb = {"weight_bytes", "Size of the weights, in MB", 1e-6};
    qd_html(html, "<div class='pair'>\n");
    draw_chart(html, self, &in_ms);
    draw_chart(html, self, range_of_cost(self, in_mb.key).most < 1e6 ? &in_kb : &in_mb);
    qd_html(html, "</div>\n");
}

/* The words */

static void write_precisions(qd_bytes *html, json_t *counts)
{
    const char *separator = "";
    const char *precision;
    json_t *count;
    json_object_foreach(counts, precision, count) {
        qd_html(html, "%s%s <bdi>%s</bdi>", separator, qd_phrase_number(json_number_value(count), 1, "").text,
                precision);
        separator = ", ";
    }
}

static void write_row(qd_bytes *html, const search *self, size_t trial)
{
    qd_html(html, "<tr><th scope='row'><span>%zu</span> ", trial + 1);
    qd_draw_mark(html, mark_of(self, trial));
    qd_html(html, " %s</th><td class='number'>%s</td><td class='number'>%s</td>", outcomes[mark_of(self, trial)],
            qd_phrase_time(cost_of(self, trial, "latency_ms")).text,
            qd_phrase_size(cost_of(self, trial, "weight_bytes")).text);
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
        if (!isnan(limit_of(self, metric)))
            qd_html(html, "<td class='number'>%s</td>",
                    qd_phrase_figure(metric, figure_of(self, trial, metric), limit_of(self, metric)).text);
    qd_html(html, "<td class='words'>");
    write_precisions(html, json_object_get(json_array_get(self->trials, trial), "layers"));
    qd_html(html, "</td></tr>\n");
}

static void write_table(qd_bytes *html, const search *self)
{
    qd_html(html, "<table id='trials'>\n<thead><tr><th>Plan</th><th class='number'>Time</th>"
                  "<th class='number'>Weights</th>");
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
        if (!isnan(limit_of(self, metric)))
            qd_html(html, "<th class='number'>%s</th>", qd_measure_of(metric)->title);
    qd_html(html, "<th class='words'>Layers</th></tr></thead>\n<tbody>\n");
    for (size_t i = 0; i < json_array_size(self->trials); i++)
        write_row(html, self, i);
    qd_html(html, "</tbody>\n</table>\n");
}

static void write_outcome(qd_bytes *html, const search *self, bool is_cut_short)
{
    qd_html(html, "<p>The search tried %s on the calibration data%s. ",
            qd_phrase_count((double)json_array_size(self->trials), "plan").text,
            is_cut_short ? " before its time ran out" : "");
    if (self->chosen == 0 && json_array_size(self->trials) == 1)
        qd_html(html, "It has every layer at its cheapest precision, and it passed.");
    else if (self->chosen != SIZE_MAX)
        qd_html(html, "It chose plan %zu, which it reckons the cheapest of those that passed.", self->chosen + 1);
    else
        qd_html(html, "None passed, so the result has a more cautious plan, which is not shown here.");
    qd_html(html, " To pass, a plan must be inside every limit with room left for chance.</p>\n");
}

void qd_write_trials(qd_bytes *html, const json_t *report)
{
    const json_t *account = json_object_get(report, "search");
    search self = {
        .trials = json_object_get(account, "trials"),
        .limits = json_object_get(json_object_get(report, "budget"), "limits"),
    };
    if (json_array_size(self.trials) == 0)
        return;
    self.chosen = find_chosen(&self);
    self.metric = find_tightest(&self);

    qd_html(html, "<section id='search'>\n<h2>Plans tried</h2>\n");
    write_outcome(html, &self, json_is_true(json_object_get(account, "cut_short")));
    if (self.metric != QD_METRIC_COUNT)
        draw_charts(html, &self);
    write_table(html, &self);
    qd_html(html, "</section>\n");
}
