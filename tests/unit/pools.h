/* For tests of kernels whose results must not depend on the number of threads. */
#ifndef QD_TESTS_UNIT_POOLS_H
#define QD_TESTS_UNIT_POOLS_H

#include "base/threads.h"
#include "testing.h"

static qd_threads *pools[QD_MAX_THREADS];
static size_t pool_count;

static inline qd_threads *random_pool(void)
{
    return pools[random_below(pool_count)];
}

/* Meanwhile there is a pool of each size, from one thread to `most_threads`. */
static inline int run_for_each_tier_with_pools(const struct CMUnitTest *tests, size_t count, size_t most_threads)
{
    qd_error err;
    for (pool_count = 0; pool_count < most_threads; pool_count++)
        assert_ok(qd_threads_create(pool_count + 1, &pools[pool_count], &err));
    int failures = run_for_each_tier(tests, count);
    while (pool_count > 0)
        qd_threads_destroy(pools[--pool_count]);
    return failures;
}

#endif
