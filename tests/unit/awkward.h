/* What the tests of tiles and of vectors share: numbers that are easy to get wrong, and how to compare them. */
#ifndef QD_TESTS_UNIT_AWKWARD_H
#define QD_TESTS_UNIT_AWKWARD_H

#include <float.h>
#include <math.h>

#include "testing.h"

enum {
    LONGEST = 131 /* Two of the widest vectors of bytes, and a tail. */
};

static inline void assert_near(double got, double want, double tolerance)
{
    if (isnan(want) ? !isnan(got) : got != want && !(fabs(got - want) <= tolerance))
        fail_msg("%.9g is not within %g of %.9g", got, tolerance, want);
}

static inline float awkward_float(void)
{
    static const float choices[] = {NAN,      INFINITY,     -INFINITY, 0,        -0.0F, FLT_MAX,
                                    -FLT_MAX, FLT_TRUE_MIN, 0x1p31F,   -0x1p31F, 32768, -32769};
    return choices[random_below(QD_COUNT(choices))];
}

/* Half of the scales are powers of two, so that ties are met exactly. */
static inline qd_coding awkward_coding(void)
{
    qd_coding coding = random_coding(random_flag() ? ldexpf(1, random_int(-3, 1)) : random_float(0.01F, 2));
    return random_flag() ? coding : qd_coding_clamped(coding, random_float(-40, 5), random_float(5, 40));
}

#endif
