#include "cli/limits.h"

#include "base/cpu.h"
#include "base/numbers.h"

/* Of the container's memory. Jobs and models together leave a tenth for what no account sees. */
enum {
    JOBS_PERCENT = 50,
    MODELS_PERCENT = 40,
    MODELS_PERCENT_WITHOUT_JOBS = 80,
    CHECKS_PERCENT = 40,
};

static void default_to(size_t *bytes, size_t percent, size_t sharers)
{
    if (*bytes == 0)
        *bytes = qd_memory_capacity() / 100 * percent / sharers;
}

void qd_complete_job_limits(qd_pool_options *pool)
{
    default_to(&pool->limits.memory_bytes, JOBS_PERCENT, QD_MAX(pool->workers, 1));
}

void qd_complete_inference_limits(qd_inference_limits *limits, const qd_pool_options *pool)
{
    size_t percent = pool->workers > 0 ? MODELS_PERCENT : MODELS_PERCENT_WITHOUT_JOBS;
    default_to(&limits->model_bytes, percent, 1);
    default_to(&limits->run_bytes, percent, 2);
    default_to(&limits->check_bytes, CHECKS_PERCENT, 1);
    limits->loop_trips = pool->limits.loop_trips;
}
