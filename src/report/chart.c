#include "report/chart.h"

#include <math.h>

#include "report/figures.h"
#include "report/html.h"

enum {
    MOST_TICKS = 6
};

static const double widest_column_percent = 7;

/* Axes */

qd_axis qd_axis_round(double least, double most, bool may_be_logarithmic, const char *unit)
{
    const double room = 0.12;
    if (may_be_logarithmic && least > 1e-15 && most > 20 * least) {
        double factor = pow(most / least, room);
        return (qd_axis){least / factor, most * factor, .is_logarithmic = true, .least_step = 0.5, .unit = unit};
    }
    /* Values that are as good as equal lie in the middle. */
    double size = fmax(fmax(fabs(least), fabs(most)), 1e-9);
    double margin = room * (most - least > 1e-6 * size ? most - least : size);
    return (qd_axis){least - margin, most + margin, .unit = unit};
}

static double stretched(const qd_axis *axis, double value)
{
    return axis->is_logarithmic ? log10(value) : value;
}

static double percent_along(const qd_axis *axis, double value)
{
    double from = stretched(axis, axis->from);
    return 100 * (stretched(axis, value) - from) / (stretched(axis, axis->to) - from);
}

static double left_of(const qd_chart *chart, double x)
{
    return percent_along(&chart->x, x);
}

static double top_of(const qd_chart *chart, double y)
{
    return 100 - percent_along(&chart->y, y);
}

/* The first of 1, 2, 5, 10, 20 and so on, in any decade, that is so large. */
static double round_step(double least)
{
    double decade = pow(10, floor(log10(least)));
    if (least > 2 * decade)
        return least > 5 * decade ? 10 * decade : 5 * decade;
    return least > decade ? 2 * decade : decade;
}

/* Returns how many there are. */
static size_t find_ticks(const qd_axis *axis, double ticks[MOST_TICKS])
{
    double low = stretched(axis, fmin(axis->from, axis->to));
    double high = stretched(axis, fmax(axis->from, axis->to));
    double step = round_step(fmax((high - low) / (MOST_TICKS - 1), axis->least_step));
    size_t count = 0;
    for (; count < MOST_TICKS; count++) {
        double at = (ceil(low / step) + (double)count) * step;
        if (at > high)
            break;
        /* Half a decade is near enough to 3. */
        ticks[count] = axis->is_logarithmic ? pow(10, floor(at)) * (at == floor(at) ? 1 : 3) : at;
    }
    return count;
}

static qd_phrase tick_label(const qd_axis *axis, double tick)
{
    return qd_phrase_format("%.8g%s", tick, axis->unit);
}

/* Plots */

void qd_chart_begin(const qd_chart *chart, const char *summary)
{
    qd_html(chart->html, "<svg class='plot' role='img' aria-label='%s'>\n", summary);
    double ticks[MOST_TICKS];
    size_t count = find_ticks(&chart->y, ticks);
    for (size_t i = 0; i < count; i++) {
        double top = top_of(chart, ticks[i]);
        qd_html(chart->html,
                "<line class='grid' x2='100%%' y1='%.2f%%' y2='%.2f%%'/>"
                "<text class='y' x='-8' y='%.2f%%' dy='4'>%s</text>\n",
                top, top, top, tick_label(&chart->y, ticks[i]).text);
    }
    count = find_ticks(&chart->x, ticks);
    for (size_t i = 0; i < count; i++)
        qd_html(chart->html,
                "<svg x='%.2f%%' y='100%%'><line class='axis' y2='4'/><text class='x' y='18'>%s</text></svg>\n",
                left_of(chart, ticks[i]), tick_label(&chart->x, ticks[i]).text);
    qd_html(chart->html, "<line class='axis' x2='100%%' y1='100%%' y2='100%%'/>\n");
}

void qd_chart_begin_strip(const qd_chart *chart, const char *summary)
{
    qd_html(chart->html, "<svg class='strip' role='img' aria-label='%s'>\n", summary);
    qd_html(chart->html, "<rect class='track' width='100%%' height='100%%'/>\n");
}

void qd_chart_end(const qd_chart *chart)
{
    qd_html(chart->html, "</svg>\n");
}

void qd_chart_column(const qd_chart *chart, qd_span span, double y, const char *style, const char *tip)
{
    double middle = left_of(chart, (span.from + span.to) / 2);
    double width = fmin(0.75 * (left_of(chart, span.to) - left_of(chart, span.from)), widest_column_percent);
    double top = top_of(chart, y);
    qd_html(chart->html,
            "<rect class='%s' x='%.2f%%' y='%.2f%%' width='%.2f%%' height='%.2f%%'><title>%s</title></rect>\n", style,
            middle - width / 2, top, width, 100 - top, tip);
}

void qd_chart_fill_strip(const qd_chart *chart, qd_span span)
{
    double left = left_of(chart, span.from);
    qd_html(chart->html, "<rect class='run' x='%.2f%%' width='%.2f%%' height='100%%'/>\n", left,
            fmax(left_of(chart, span.to) - left, 0.01));
}

void qd_chart_label_above(const qd_chart *chart, double x, double y, const char *label)
{
    qd_html(chart->html, "<text class='label' x='%.2f%%' y='%.2f%%' dy='-5'>%s</text>\n", left_of(chart, x),
            top_of(chart, y), label);
}

void qd_chart_rule(const qd_chart *chart, double y, const char *label)
{
    double top = top_of(chart, y);
    qd_html(chart->html,
            "<line class='rule' x2='100%%' y1='%.2f%%' y2='%.2f%%'/>"
            "<text class='rule-name' x='4' y='%.2f%%' dy='-6'>%s</text>\n",
            top, top, top, label);
}

/* Marks */

static void draw_shape(qd_bytes *html, qd_mark mark)
{
    if (mark == QD_MARK_SQUARE)
        qd_html(html, "<rect class='square' x='-8' y='-8' width='16' height='16'/>");
    else
        qd_html(html, "<circle class='%s' r='9'/>", mark == QD_MARK_DISC ? "disc" : "ring");
}

void qd_chart_point(const qd_chart *chart, double x, double y, qd_mark mark, size_t number)
{
    qd_html(chart->html, "<svg class='point' x='%.2f%%' y='%.2f%%'>", left_of(chart, x), top_of(chart, y));
    draw_shape(chart->html, mark);
    qd_html(chart->html, "<text y='4'>%zu</text></svg>\n", number);
}

void qd_draw_mark(qd_bytes *html, qd_mark mark)
{
    qd_html(html, "<svg class='mark' viewBox='-10 -10 20 20' aria-hidden='true'>");
    draw_shape(html, mark);
    qd_html(html, "</svg>");
}

void qd_draw_meter(qd_bytes *html, double share, const char *style)
{
    qd_html(html, "<svg class='meter' aria-hidden='true'><rect class='%s' width='%.2f%%' height='100%%'/></svg>", style,
            100 * fmin(fmax(share, 0), 1));
}
