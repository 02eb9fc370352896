/* Dividing the data between shaping a result and judging it. */
#ifndef QD_QUANT_SAMPLES_H
#define QD_QUANT_SAMPLES_H

#include "data/dataset.h"
#include "quant/workshop.h"

/* Some of a dataset's feeds, in order. Zeroed, it is none. */
typedef struct qd_samples {
    qd_dataset *dataset;
    const char *role; /* "calibration" or "validation": which file it is from. */
    enum {
        QD_ALL_FEEDS,
        QD_HELD_OUT_FEEDS,
        QD_OTHER_FEEDS
    } part;
    size_t available; /* Feeds in that part... */
    size_t shunned;   /* ...how many of them are left out, as qd_samples_at_most would have picked them... */
    size_t count;     /* ...and how many of the rest are taken, evenly spread. */
} qd_samples;

/* `dataset` may be NULL. */
qd_samples qd_samples_all(qd_dataset *dataset, const char *role);

/* Moves every eighth feed (or, of fewer, the last) from `all`, which has at least two, to the result. */
qd_samples qd_samples_hold_out(qd_samples *all);

qd_samples qd_samples_at_most(qd_samples samples, size_t count);

/* Those of a whole part that qd_samples_at_most(part, count) leaves. */
qd_samples qd_samples_other_than(qd_samples part, size_t count);

qd_status qd_samples_read(const qd_samples *samples, size_t index, qd_feed *feed, qd_error *err);

typedef qd_status qd_feed_visitor(void *context, const qd_feed *feed, qd_error *err);

/* Visits each feed, reporting progress, warning of numbers that are not finite, and naming the sample on failure. */
qd_status qd_samples_visit(qd_workshop *shop, const qd_samples *samples, const qd_graph *graph, qd_feed_visitor *visit,
                           void *context, qd_error *err);

#endif
