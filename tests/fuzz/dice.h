/* Seeded choices, for the mutators and for made-up tensors. */
#ifndef QD_TESTS_FUZZ_DICE_H
#define QD_TESTS_FUZZ_DICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/numbers.h"

typedef struct dice {
    uint64_t state; /* Any seed will do. */
} dice;

/* A number below `sides`, which is not 0. */
size_t roll(dice *d, size_t sides);

static inline bool one_in(dice *d, size_t sides)
{
    return roll(d, sides) == 0;
}

#define PICK(d, array) ((array)[roll(d, QD_COUNT(array))])

/* A number to try in place of `old`: a neighbour, a small one, or one at which arithmetic tends to go wrong. */
int64_t other_integer(dice *d, int64_t old);
double other_real(dice *d, double old);

#endif
