/* For loops that fold many rows into one: they take a few columns at a time, so that the totals stay in registers. */
#ifndef QD_OPS_VISION_LANES_H
#define QD_OPS_VISION_LANES_H

#include <stddef.h>

/* A function whose last two parameters are a first column and a number of lanes. Inlining makes that a constant. */
#define QD_LANES_FUNCTION static inline __attribute__((always_inline)) void

#define QD_EACH_LANE(i, lanes) _Pragma("GCC unroll 16") for (size_t i = 0; i < (lanes); i++)

/* Covers `columns` with calls of such a function: of `widest` lanes, then a quarter of that, then one. */
#define QD_IN_LANES(columns, widest, function, ...)                          \
    do {                                                                     \
        size_t column_ = 0;                                                  \
        for (; column_ + (widest) <= (columns); column_ += (widest))         \
            function(__VA_ARGS__, column_, widest);                          \
        for (; column_ + (widest) / 4 <= (columns); column_ += (widest) / 4) \
            function(__VA_ARGS__, column_, (widest) / 4);                    \
        for (; column_ < (columns); column_++)                               \
            function(__VA_ARGS__, column_, 1);                               \
    } while (0)

#endif
