/* Counts of how values fall into fixed buckets. Any thread may add to one, or read it, without a lock. */
#ifndef QD_BASE_HISTOGRAM_H
#define QD_BASE_HISTOGRAM_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    QD_MOST_BOUNDS = 16
};

/* The greatest value of each bucket: positive, and rising. The zeros at the end are none. */
typedef struct qd_bounds {
    double values[QD_MOST_BOUNDS + 1];
} qd_bounds;

/* Set the bounds and zero the rest to start. */
typedef struct qd_histogram {
    const qd_bounds *bounds;
    _Atomic uint64_t counts[QD_MOST_BOUNDS + 1]; /* The one after the last bound takes what is above them all. */
    _Atomic double sum;
} qd_histogram;

static inline void qd_histogram_add(qd_histogram *histogram, double value)
{
    const double *bounds = histogram->bounds->values;
    size_t bucket = 0;
    while (bounds[bucket] > 0 && value > bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;

    /* Spelled out, since += on an atomic double needs libatomic. */
    double sum = histogram->sum;
    while (!atomic_compare_exchange_weak(&histogram->sum, &sum, sum + value))
        ;
}

#endif
