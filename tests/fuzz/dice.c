#include "tests/fuzz/dice.h"

#include <float.h>
#include <math.h>

size_t roll(dice *d, size_t sides)
{
    d->state = d->state * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX generator. */
    return (d->state >> 33) % sides;
}

int64_t other_integer(dice *d, int64_t old)
{
    static const int powers[] = {3, 4, 5, 6, 7, 8, 16, 20, 31, 32, 40, 44, 62, 63, 63};
    uint64_t nudge = roll(d, 3) - 1;
    uint64_t edge = (UINT64_C(1) << PICK(d, powers)) + nudge;
    uint64_t choices[] = {0, roll(d, 5), roll(d, 13) - 4, (uint64_t)old + nudge, 2 * (uint64_t)old, edge, edge, -edge};
    return (int64_t)PICK(d, choices);
}

double other_real(dice *d, double old)
{
    static const double edges[] = {0, 0.5, 1, 1e-3, 1e-20, FLT_TRUE_MIN, 65504, 1e20, FLT_MAX, INFINITY, NAN};
    double choices[] = {PICK(d, edges), (double)other_integer(d, 1), old / 2};
    return one_in(d, 3) ? -PICK(d, choices) : PICK(d, choices);
}
