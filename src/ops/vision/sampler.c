#include "ops/vision/sampler.h"

#include "base/numbers.h"

static const double farthest = 0x1p50;
static const double cubic_slope = -0.75;

/* The pixel that stands for an index outside the image; -1 if none does. */
static int64_t pad_index(qd_sample_padding padding, int64_t index, int64_t side)
{
    if (padding == QD_OUTSIDE_ZEROS || side == 0)
        return -1;
    if (padding == QD_OUTSIDE_BORDER || side == 1)
        return index < 0 ? 0 : side - 1;
    int64_t repeats_edge = padding == QD_OUTSIDE_MIRRORED_AT_EDGES;
    int64_t period = 2 * (side - 1 + repeats_edge);
    int64_t phase = (index % period + period) % period;
    return phase < side ? phase : period - repeats_edge - phase;
}

static size_t sample_anywhere(const qd_sampler *sampler, double at, int64_t side, qd_tap *taps)
{
    double x = at > -farthest ? QD_MIN(at, farthest) : -farthest;
    if (sampler->mode == QD_SAMPLE_NEAREST)
        x = rint(x);
    int64_t below = (int64_t)x - (x < (double)(int64_t)x);
    int64_t first = below - (sampler->mode == QD_SAMPLE_CUBIC);
    int64_t last = below + (sampler->mode == QD_SAMPLE_CUBIC ? 2 : sampler->mode == QD_SAMPLE_LINEAR);
    size_t count = 0;
    for (int64_t index = first; index <= last; index++) {
        int64_t pixel = index >= 0 && index < side ? index : pad_index(sampler->padding, index, side);
        double distance = (double)index - x;
        double weight =
            sampler->mode == QD_SAMPLE_CUBIC ? qd_cubic_weight(distance, cubic_slope) : qd_linear_weight(distance);
        if (pixel >= 0)
            taps[count++] = (qd_tap){(size_t)pixel, weight};
    }
    return count;
}

static inline size_t sample_axis(const qd_sampler *sampler, double at, int64_t side, qd_tap *taps)
{
    /* Most samples are linear, and well inside. */
    if (sampler->mode == QD_SAMPLE_LINEAR && at >= 0 && at < (double)(side - 1)) {
        int64_t pixel = (int64_t)at;
        taps[1] = (qd_tap){(size_t)pixel + 1, at - (double)pixel};
        taps[0] = (qd_tap){(size_t)pixel, 1 - taps[1].weight};
        return 2;
    }
    return sample_anywhere(sampler, at, side, taps);
}

size_t qd_sample(const qd_sampler *sampler, const double *point, qd_tap taps[QD_MOST_SAMPLE_TAPS])
{
    size_t count = sample_axis(sampler, point[0], sampler->sides[0], taps);
    for (int axis = 1; axis < sampler->rank; axis++) {
        qd_tap along[4];
        size_t side = (size_t)sampler->sides[axis];
        size_t fanout = sample_axis(sampler, point[axis], sampler->sides[axis], along);
        /* Each tap becomes several, so the last goes first. */
        for (size_t i = count; i-- > 0;) {
            qd_tap outer = taps[i];
            for (size_t j = 0; j < fanout; j++)
                taps[i * fanout + j] = (qd_tap){outer.row * side + along[j].row, outer.weight * along[j].weight};
        }
        count *= fanout;
    }
    return count;
}
