/* Charts in SVG. Places are percentages of the plot, so a chart takes any width while its text keeps its size.
 * The style sheet gives it a height, and margins for the labels. */
#ifndef QD_REPORT_CHART_H
#define QD_REPORT_CHART_H

#include "base/bytes.h"

/* The values at the two ends, which differ. Either may be the greater. */
typedef struct qd_axis {
    double from;
    double to;
    bool is_logarithmic;
    double least_step; /* Between ticks: 1 for things that are counted. */
    const char *unit;  /* It follows each tick's number. */
} qd_axis;

/* One that holds these finite values with some room round them. It is logarithmic if it may be, and they call for it.
 */
qd_axis qd_axis_round(double least, double most, bool may_be_logarithmic, const char *unit);

typedef struct qd_chart {
    qd_bytes *html;
    qd_axis x;
    qd_axis y;
} qd_chart;

/* Begins a plot with its grid and ticks. `summary` is for those who cannot see it. */
void qd_chart_begin(const qd_chart *chart, const char *summary);

/* Begins a strip that shares a plot's x axis. */
void qd_chart_begin_strip(const qd_chart *chart, const char *summary);

void qd_chart_end(const qd_chart *chart);

/* A stretch of the x axis. */
typedef struct qd_span {
    double from;
    double to;
} qd_span;

/* `style` is a class of the style sheet, and `tip` is what a pointer reveals. */
void qd_chart_column(const qd_chart *chart, qd_span span, double y, const char *style, const char *tip);
void qd_chart_fill_strip(const qd_chart *chart, qd_span span);
void qd_chart_label_above(const qd_chart *chart, double x, double y, const char *label);

/* A labelled line across the plot. */
void qd_chart_rule(const qd_chart *chart, double y, const char *label);

/* They differ in shape or fill, so that they need no colour. */
typedef enum qd_mark {
    QD_MARK_SQUARE,
    QD_MARK_RING,
    QD_MARK_DISC,
} qd_mark;

void qd_chart_point(const qd_chart *chart, double x, double y, qd_mark mark, size_t number);

/* These stand alone in text: a mark for a legend, and a bar that is filled to a share from 0 to 1. */
void qd_draw_mark(qd_bytes *html, qd_mark mark);
void qd_draw_meter(qd_bytes *html, double share, const char *style);

#endif
