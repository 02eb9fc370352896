#include "quant/ranges/entropy.h"

#include "base/numbers.h"

enum {
    CELLS = 2048, /* Of equal width, from 0 to the largest magnitude. */
    CELLS_PER_TRY = 8,
};

/* What a level that nothing falls in is taken to hold, so that clipping onto it has a finite price. */
static const double least_share = 1e-12;

/* Spreads each bin evenly over the cells that it overlaps. */
static void add_side(double *cells, const qd_side *side, double cell_width)
{
    for (size_t bin = 1; bin < side->end; bin++) {
        double begin = fmin(qd_bin_start(bin), side->largest) / cell_width;
        double end = fmin(qd_bin_start(bin + 1), side->largest) / cell_width;
        if (end <= begin)
            cells[QD_MIN((size_t)begin, (size_t)CELLS - 1)] += side->bins[bin];
        for (size_t cell = (size_t)begin; end > begin && cell < CELLS && (double)cell < end; cell++)
            cells[cell] += side->bins[bin] * (fmin(end, (double)cell + 1) - fmax(begin, (double)cell)) / (end - begin);
    }
}

static double sum_of(const double *cells, size_t begin, size_t end)
{
    double sum = 0;
    for (size_t cell = begin; cell < end; cell++)
        sum += cells[cell];
    return sum;
}

/* The clipped distribution has the tail in its last cell. The codes know nothing of the tail, and spread each level
 * evenly over those of its cells that are in use. */
static double divergence(const double *cells, size_t kept, size_t levels)
{
    double inside = sum_of(cells, 0, kept);
    double tail = sum_of(cells, kept, CELLS);
    double total = 0;
    for (size_t level = 0; level < levels; level++) {
        size_t begin = level * kept / levels;
        size_t end = (level + 1) * kept / levels;
        double used = 0;
        for (size_t cell = begin; cell < end; cell++)
            used += cells[cell] > 0;
        double coded = used > 0 ? fmax(sum_of(cells, begin, end) / inside / used, least_share) : least_share;
        for (size_t cell = begin; cell < end; cell++) {
            double clipped = (cells[cell] + (cell + 1 == kept ? tail : 0)) / (inside + tail);
            total += clipped > 0 ? clipped * log(clipped / coded) : 0;
        }
    }
    /* A bound that clips most values leaves too few to be told from a spike. */
    return tail < inside ? total : INFINITY;
}

double qd_entropy_bound(const qd_side *negative, const qd_side *positive)
{
    double largest = fmax(negative->largest, positive->largest);
    if (largest == 0)
        return 0;
    double cells[CELLS] = {0};
    add_side(cells, negative, largest / CELLS);
    add_side(cells, positive, largest / CELLS);

    double best = largest;
    double least = INFINITY;
    for (size_t kept = CELLS; kept > 0; kept -= CELLS_PER_TRY) {
        double bound = largest * (double)kept / CELLS;
        double width = fmin(bound, negative->largest) + fmin(bound, positive->largest);
        size_t levels = (size_t)(UINT8_MAX * bound / width);
        double lost = levels <= kept ? divergence(cells, kept, levels) : INFINITY;
        if (lost < least) {
            least = lost;
            best = bound;
        }
    }
    return best;
}
