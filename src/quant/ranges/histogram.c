#include "quant/ranges/histogram.h"

#include "base/numbers.h"
#include "formats/float16.h"
#include "quant/padding.h"

enum {
    DROPPED_BITS = 18,
    FINITE_BINS = 0x7f800000U >> DROPPED_BITS, /* Of each sign. */
    /* The ordinary values of a larger tensor are counted in strides. */
    MOST_COUNTED = 32 * 1000,
    SCANNED_AT_ONCE = 32,
};

/* Of a tensor's largest magnitude. Values beyond it decide a range, and are too rare to be sampled. */
static const float tail_share = 0.3F;

/* The counting of one tensor. */
typedef struct counter {
    qd_counts *counts;
    const qd_channels *channels;
    size_t stride;
    size_t start;
} counter;

static qd_range finite_range(const float *values, size_t count)
{
    qd_range range = qd_active_kernels()->find_range(values, count);
    if (isfinite(range.low) && isfinite(range.high))
        return range;
    range = (qd_range){0, 0};
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            range = qd_range_union(range, (qd_range){values[i], values[i]});
    return range;
}

static void count_value(const counter *work, const float *values, size_t index, double times)
{
    double weight = work->channels ? work->channels->items[index % work->channels->count].influence : 1;
    work->counts->bins[qd_float_bits(values[index]) >> DROPPED_BITS] += weight * times;
}

static void count_tail(const counter *work, const float *values, size_t count, float tail)
{
    for (size_t first = 0; first < count; first += SCANNED_AT_ONCE) {
        size_t end = QD_MIN(first + SCANNED_AT_ONCE, count);
        int any = 0;
        for (size_t i = first; i < end; i++)
            any |= fabsf(values[i]) > tail;
        for (size_t i = first; any && i < end; i++)
            if (fabsf(values[i]) > tail)
                count_value(work, values, i, 1);
    }
}

static void count_run(void *context, const float *values, size_t count)
{
    const counter *work = context;
    qd_range range = finite_range(values, count);
    work->counts->range = qd_range_union(work->counts->range, range);
    float tail = work->stride > 1 ? tail_share * fmaxf(range.high, -range.low) : INFINITY;
    for (size_t i = work->start; i < count; i += work->stride)
        if (fabsf(values[i]) <= tail)
            count_value(work, values, i, (double)work->stride);
    if (work->stride > 1)
        count_tail(work, values, count, tail);
}

static bool is_prime(size_t number)
{
    for (size_t factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0)
            return false;
    return true;
}

/* One that does not fall in step with the last axis, where the channels are. */
static size_t stride_for(const qd_tensor *tensor)
{
    size_t stride = qd_ceil_div(qd_tensor_count(tensor), MOST_COUNTED);
    if (stride <= 1)
        return 1;
    while (!is_prime(stride) || (size_t)tensor->shape.dims[tensor->shape.rank - 1] % stride == 0)
        stride++;
    return stride;
}

void qd_histogram_add(qd_histogram *histogram, const qd_tensor *tensor, int axis, const qd_tensor *mask)
{
    if (qd_tensor_count(tensor) == 0)
        return;
    counter work = {&histogram->folds[histogram->additions % QD_FOLDS], histogram->channels, stride_for(tensor), 0};
    work.start = histogram->additions++ % work.stride;
    qd_visit_unpadded(tensor, axis, mask, count_run, &work);
    qd_range whole = mask ? finite_range(tensor->data, qd_tensor_count(tensor)) : work.counts->range;
    histogram->extremes = qd_range_union(histogram->extremes, whole);
}

void qd_counts_merge(qd_counts *to, const qd_counts *from)
{
    to->range = qd_range_union(to->range, from->range);
    for (size_t bin = 0; bin < QD_COUNT(to->bins); bin++)
        to->bins[bin] += from->bins[bin];
}

qd_side qd_side_of(const qd_counts *counts, bool negative, float limit)
{
    float largest = fabsf(negative ? counts->range.low : counts->range.high);
    size_t end = (qd_float_bits(largest) >> DROPPED_BITS) + 1;
    return (qd_side){counts->bins + (negative ? QD_SIDE_BINS : 0), QD_MIN(end, (size_t)FINITE_BINS),
                     fminf(largest, limit)};
}

double qd_bin_start(size_t bin)
{
    return qd_float_from_bits((uint32_t)bin << DROPPED_BITS);
}
