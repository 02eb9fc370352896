#include "quant/histogram.h"

#include "base/numbers.h"
#include "formats/float16.h"

enum {
    DROPPED_BITS = 18,
    NEGATIVE_BINS = QD_HISTOGRAM_BINS / 2,     /* Where they start. */
    FINITE_BINS = 0x7f800000U >> DROPPED_BITS, /* Of each sign. */
    /* A larger tensor is counted in strides. Its exact ends are still found. */
    MOST_COUNTED = 200 * 1000,
};

static const double percentile_tail = 1e-5;

/* Small enough to resolve any real activation; large enough that its product with a weight's scale is normal. */
static const float least_scale = 1e-18F;

static qd_range finite_range(const float *values, size_t count)
{
    qd_range range = qd_active_kernels()->find_range(values, count);
    if (isfinite(range.low) && isfinite(range.high))
        return range;
    range = (qd_range){0, 0};
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            range = (qd_range){fminf(range.low, values[i]), fmaxf(range.high, values[i])};
    return range;
}

void qd_histogram_add(qd_histogram *histogram, const float *values, size_t count)
{
    qd_range range = finite_range(values, count);
    histogram->range = (qd_range){fminf(histogram->range.low, range.low), fmaxf(histogram->range.high, range.high)};

    /* An odd stride and a moving start keep the count from falling in step with the channels. */
    const qd_channels *channels = histogram->channels;
    size_t stride = qd_ceil_div(count, MOST_COUNTED) | 1;
    for (size_t i = histogram->additions++ % stride; i < count; i += stride) {
        double weight = channels ? channels->items[i % channels->count].influence : 1;
        histogram->counts[qd_float_bits(values[i]) >> DROPPED_BITS] += weight * (double)stride;
    }
}

/* The values of one sign, by magnitude. Bin 0 holds the zeros, which any range represents exactly. */
typedef struct side {
    const double *counts;
    double largest;
    size_t end;
} side;

static side side_of(const qd_histogram *histogram, bool negative)
{
    float largest = fabsf(negative ? histogram->range.low : histogram->range.high);
    size_t end = (qd_float_bits(largest) >> DROPPED_BITS) + 1;
    return (side){histogram->counts + (negative ? NEGATIVE_BINS : 0), largest, QD_MIN(end, (size_t)FINITE_BINS)};
}

static double bin_start(size_t bin)
{
    return qd_float_from_bits((uint32_t)bin << DROPPED_BITS);
}

static double total_count(const side *values)
{
    double total = 0;
    for (size_t bin = 0; bin < values->end; bin++)
        total += values->counts[bin];
    return total;
}

/* The least bound that at most `allowed` values exceed. */
static double bound_passed_by(const side *values, double allowed)
{
    size_t bin = values->end;
    for (double beyond = 0; bin > 0; bin--) {
        beyond += values->counts[bin - 1];
        if (beyond > allowed)
            break;
    }
    return fmin(bin_start(bin), values->largest);
}

static double squared_error(const side *values, double bound, double step)
{
    double total = 0;
    for (size_t bin = 1; bin < values->end; bin++) {
        if (values->counts[bin] == 0)
            continue;
        double x = fmin((bin_start(bin) + bin_start(bin + 1)) / 2, values->largest);
        double clipped = fmax(x - bound, 0);
        total += values->counts[bin] * (clipped * clipped + fmin(x * x, step * step / 12));
    }
    return total;
}

/* The best bound for one side, given that of the other. */
static double least_error_bound(const side *own, const side *other, double other_bound)
{
    double best = own->largest;
    double least = INFINITY;
    for (int shrinkings = 0; shrinkings < 96; shrinkings++) {
        double bound = own->largest * exp2(-shrinkings / 16.0);
        double step = (bound + other_bound) / UINT8_MAX;
        double error = squared_error(own, bound, step) + squared_error(other, other_bound, step);
        if (error < least) {
            least = error;
            best = bound;
        }
    }
    return best;
}

qd_coding qd_histogram_coding(const qd_histogram *histogram, qd_calibrator calibrator)
{
    side negative = side_of(histogram, true);
    side positive = side_of(histogram, false);
    double below = negative.largest;
    double above = positive.largest;
    if (calibrator == QD_CALIBRATOR_PERCENTILE) {
        double allowed = percentile_tail * (total_count(&negative) + total_count(&positive));
        below = bound_passed_by(&negative, allowed);
        above = bound_passed_by(&positive, allowed);
    } else if (calibrator != QD_CALIBRATOR_MINMAX) {
        for (int round = 0; round < 2; round++) {
            above = least_error_bound(&positive, &negative, below);
            below = least_error_bound(&negative, &positive, above);
        }
    }

    /* A tensor that was always 0 gets a range of 1, in case it is not on other data. */
    double width = below + above > 0 ? below + above : 1;
    qd_coding coding = qd_coding_of(fmaxf((float)(width / UINT8_MAX), least_scale), 0, false);
    coding.zero_point = qd_encode(&coding, (float)below);
    return coding;
}
