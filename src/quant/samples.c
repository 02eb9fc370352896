#include "quant/samples.h"

#include <math.h>

#include "base/numbers.h"
#include "data/describe.h"

enum {
    HELD_OUT_PERIOD = 8,
    MOST_NAMED_SAMPLES = 5,
};

qd_samples qd_samples_all(qd_dataset *dataset, const char *role)
{
    size_t count = dataset ? qd_dataset_feed_count(dataset) : 0;
    return (qd_samples){dataset, role, QD_ALL_FEEDS, count, 0, count};
}

static size_t period_of(const qd_dataset *dataset)
{
    size_t count = qd_dataset_feed_count(dataset);
    return QD_CLAMP(count, 2, HELD_OUT_PERIOD);
}

qd_samples qd_samples_hold_out(qd_samples *all)
{
    size_t held = all->available / period_of(all->dataset);
    size_t others = all->available - held;
    *all = (qd_samples){all->dataset, all->role, QD_OTHER_FEEDS, others, 0, others};
    return (qd_samples){all->dataset, all->role, QD_HELD_OUT_FEEDS, held, 0, held};
}

qd_samples qd_samples_at_most(qd_samples samples, size_t count)
{
    samples.count = QD_MIN(samples.count, count);
    return samples;
}

qd_samples qd_samples_other_than(qd_samples part, size_t count)
{
    part.shunned = QD_MIN(count, part.available);
    part.count = part.available - part.shunned;
    return part;
}

/* The place in their part of the feed that has `rank` others before it that are not shunned. */
static size_t place_of(const qd_samples *samples, size_t rank)
{
    size_t end = rank + 1;
    while (end - qd_ceil_div(end * samples->shunned, samples->available) <= rank)
        end++;
    return end - 1;
}

qd_status qd_samples_read(const qd_samples *samples, size_t index, qd_feed *feed, qd_error *err)
{
    size_t period = period_of(samples->dataset);
    size_t at = place_of(samples, index * (samples->available - samples->shunned) / samples->count);
    if (samples->part == QD_HELD_OUT_FEEDS)
        at = at * period + period - 1;
    else if (samples->part == QD_OTHER_FEEDS)
        at += at / (period - 1);
    QD_TRY_IN(qd_dataset_read(samples->dataset, at, feed, err), err, "%s", samples->role);
    return QD_OK;
}

static qd_description describe_feed(const qd_samples *samples, const qd_feed *feed)
{
    qd_description description = {0};
    if (feed->name)
        qd_description_append(&description, "%s feed '%s'", samples->role, feed->name);
    else
        qd_description_append(&description, "%s sample %zu", samples->role, feed->first_sample);
    return description;
}

static bool is_finite(const qd_tensor *tensor)
{
    if (tensor->dtype == QD_F32 || !qd_dtype_is_float(tensor->dtype))
        return qd_tensor_is_finite(tensor);
    for (size_t i = 0, count = qd_tensor_count(tensor); i < count; i++)
        if (!isfinite(qd_tensor_number(tensor, i)))
            return false;
    return true;
}

qd_status qd_samples_visit(qd_workshop *shop, const qd_samples *samples, const qd_graph *graph, qd_feed_visitor *visit,
                           void *context, qd_error *err)
{
    size_t named = 0;
    for (size_t index = 0; index < samples->count; index++) {
        qd_feed feed;
        QD_TRY(qd_samples_read(samples, index, &feed, err));
        for (size_t i = 0; i < graph->inputs.count && named < MOST_NAMED_SAMPLES; i++) {
            if (is_finite(&feed.inputs[i]))
                continue;
            qd_warn(shop,
                    "%s has NaN or Inf in '%s', which ranges and errors leave out: fill them in, or drop the sample",
                    describe_feed(samples, &feed).text, graph->inputs.items[i].value->name);
            named++;
        }
        QD_TRY_IN(visit(context, &feed, err), err, "%s", describe_feed(samples, &feed).text);
        qd_stage_progress(shop, index + 1, samples->count);
    }
    return QD_OK;
}
