/* The clock that durations are measured with. */
#ifndef QD_BASE_CLOCK_H
#define QD_BASE_CLOCK_H

#include <time.h>

/* Milliseconds since an arbitrary moment; it never goes back. */
static inline double qd_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#endif
