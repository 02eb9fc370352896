/* Small arithmetic, and the checked forms that sizes read from a file must go through. */
#ifndef QD_BASE_NUMBERS_H
#define QD_BASE_NUMBERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QD_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* These evaluate their arguments more than once. */
#define QD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define QD_MAX(a, b) ((a) > (b) ? (a) : (b))
#define QD_CLAMP(x, low, high) QD_MIN(QD_MAX(x, low), high)

/* Store the result and yield true, or yield false if it does not fit. They take any integer types. */
#define qd_checked_add(a, b, sum) (!__builtin_add_overflow(a, b, sum))
#define qd_checked_mul(a, b, product) (!__builtin_mul_overflow(a, b, product))

static inline size_t qd_ceil_div(size_t value, size_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline size_t qd_round_up(size_t value, size_t multiple)
{
    return qd_ceil_div(value, multiple) * multiple;
}

#endif
