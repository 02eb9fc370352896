#include "quant/ranges/calibrators.h"

#include "base/numbers.h"
#include "quant/ranges/entropy.h"

enum {
    /* Values this far below the largest of their sign add nothing to an error that is worth counting. */
    COUNTED_BINS = 14 * QD_OCTAVE_BINS,
    SHRINKINGS_PER_OCTAVE = 16,
    MOST_SHRINKINGS = 6 * SHRINKINGS_PER_OCTAVE,
};

static const double percentile_tail = 1e-5;

/* Small enough to resolve any real activation; large enough that its product with a weight's scale is normal. */
static const float least_scale = 1e-18F;

/* A calibrator, and the headroom to leave beyond what it finds. */
typedef struct recipe {
    qd_calibrator calibrator;
    double stretch;
} recipe;

static const recipe recipes[] = {
    {QD_CALIBRATOR_MSE, 1},        {QD_CALIBRATOR_MSE, 1.2},  {QD_CALIBRATOR_MSE, 1.5},
    {QD_CALIBRATOR_PERCENTILE, 1}, {QD_CALIBRATOR_MINMAX, 1},
};

/* Another recipe replaces the first only if its error is below this share, since a fold's tail is a small sample. */
static const double convincing_ratio = 0.9;

typedef struct spread {
    qd_side negative;
    qd_side positive;
    qd_range limits;
} spread;

/* Magnitudes. */
typedef struct bounds {
    double below;
    double above;
} bounds;

static spread spread_of(const qd_counts *counts, qd_range limits)
{
    return (spread){qd_side_of(counts, true, -limits.low), qd_side_of(counts, false, limits.high), limits};
}

static double total_count(const qd_side *values)
{
    double total = 0;
    for (size_t bin = 0; bin < values->end; bin++)
        total += values->bins[bin];
    return total;
}

/* The least bound that at most `allowed` values exceed. */
static double bound_passed_by(const qd_side *values, double allowed)
{
    size_t bin = values->end;
    for (double beyond = 0; bin > 0; bin--) {
        beyond += values->bins[bin - 1];
        if (beyond > allowed)
            break;
    }
    return fmin(qd_bin_start(bin), values->largest);
}

static double side_error(const qd_side *values, double bound, double step)
{
    double total = 0;
    double rounding = step * step / 12;
    for (size_t bin = values->end > COUNTED_BINS ? values->end - COUNTED_BINS : 1; bin < values->end; bin++) {
        if (values->bins[bin] == 0)
            continue;
        double middle = (qd_bin_start(bin) + qd_bin_start(bin + 1)) / 2;
        double x = QD_MIN(middle, values->largest);
        double clipped = QD_MAX(x - bound, 0);
        /* Up to half a step, the whole value is lost. */
        total += values->bins[bin] * (clipped * clipped + (x < step / 2 ? x * x : rounding));
    }
    return total;
}

static double squared_error(const spread *values, bounds range)
{
    double step = (range.below + range.above) / UINT8_MAX;
    return side_error(&values->negative, range.below, step) + side_error(&values->positive, range.above, step);
}

/* Moves `*bound`, one side of `range`, to where the error is least. */
static void settle_bound(const spread *values, const bounds *range, double *bound, double largest)
{
    double best = largest;
    double least = INFINITY;
    for (int shrinkings = 0; largest > 0 && shrinkings < MOST_SHRINKINGS; shrinkings++) {
        *bound = largest * exp2(-(double)shrinkings / SHRINKINGS_PER_OCTAVE);
        double error = squared_error(values, *range);
        if (error > 4 * least)
            break;
        if (error < least) {
            least = error;
            best = *bound;
        }
    }
    *bound = best;
}

static bounds find_bounds(const spread *values, qd_calibrator calibrator)
{
    bounds range = {values->negative.largest, values->positive.largest};
    if (calibrator == QD_CALIBRATOR_PERCENTILE) {
        double allowed = percentile_tail * (total_count(&values->negative) + total_count(&values->positive));
        return (bounds){bound_passed_by(&values->negative, allowed), bound_passed_by(&values->positive, allowed)};
    }
    if (calibrator == QD_CALIBRATOR_ENTROPY) {
        double bound = qd_entropy_bound(&values->negative, &values->positive);
        return (bounds){fmin(bound, range.below), fmin(bound, range.above)};
    }
    for (int round = 0; calibrator == QD_CALIBRATOR_MSE && round < 2; round++) {
        settle_bound(values, &range, &range.above, values->positive.largest);
        settle_bound(values, &range, &range.below, values->negative.largest);
    }
    return range;
}

static bounds follow(const spread *values, recipe how)
{
    bounds range = find_bounds(values, how.calibrator);
    return (bounds){fmin(range.below * how.stretch, -values->limits.low),
                    fmin(range.above * how.stretch, values->limits.high)};
}

/* Of a range that is fitted to one fold, on the other. */
static double error_on_new_data(const qd_histogram *histogram, qd_range limits, recipe how)
{
    spread even = spread_of(&histogram->folds[0], limits);
    spread odd = spread_of(&histogram->folds[1], limits);
    return squared_error(&odd, follow(&even, how)) + squared_error(&even, follow(&odd, how));
}

static recipe best_recipe(const qd_histogram *histogram, qd_range limits)
{
    recipe best = recipes[0];
    double least = convincing_ratio * error_on_new_data(histogram, limits, best);
    for (size_t i = 1; i < QD_COUNT(recipes); i++) {
        double error = error_on_new_data(histogram, limits, recipes[i]);
        if (error < least) {
            least = error;
            best = recipes[i];
        }
    }
    return best;
}

qd_fitted_coding qd_fit_coding(qd_histogram *histogram, qd_calibrator calibrator, qd_range limits)
{
    recipe how = calibrator == QD_CALIBRATOR_AUTO ? best_recipe(histogram, limits) : (recipe){calibrator, 1};
    qd_counts_merge(&histogram->folds[0], &histogram->folds[1]);
    spread values = spread_of(&histogram->folds[0], limits);
    bounds range = follow(&values, how);

    /* A tensor that was always 0 gets a range of 1, in case it is not on other data. */
    double width = range.below + range.above > 0 ? range.below + range.above : 1;
    qd_coding coding = qd_coding_of(fmaxf((float)(width / UINT8_MAX), least_scale), 0, false);
    coding.zero_point = qd_encode(&coding, (float)range.below);
    double noise = squared_error(&values, range);
    double signal = squared_error(&values, (bounds){0, 0});
    return (qd_fitted_coding){coding, noise > 0 ? (float)(10 * log10(signal / noise)) : INFINITY};
}
