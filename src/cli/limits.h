/* The flags and defaults of the limits on computing. */
#ifndef QD_CLI_LIMITS_H
#define QD_CLI_LIMITS_H

#include "api/inference/limits.h"
#include "worker/pool.h"

/* Sizes are left 0 here, which stands for a share of the container's memory. */
#define QD_DEFAULT_JOB_LIMITS ((qd_job_limits){.seconds = 24 * 60 * 60, .loop_trips = 10000000})
#define QD_DEFAULT_INFERENCE_LIMITS ((qd_inference_limits){.seconds = 5 * 60})

/* clang-format off */
#define QD_JOB_LIMIT_OPTIONS(limits)                                                                                   \
    {"--job-memory", "SIZE", "the most that a job may take (default: half the memory, divided among the workers)",     \
     .bytes = &(limits)->memory_bytes},                                                                                \
    {"--job-time", "TIME", "the longest that a job may run; 0 for no limit (default: 24h)",                            \
     .seconds = &(limits)->seconds},                                                                                   \
    {"--max-loop-trips", "N", "the most trips of a Loop or Scan; 0 for no limit (default: 10000000)",                  \
     .count = &(limits)->loop_trips, .most = INT64_MAX}

#define QD_INFERENCE_LIMIT_OPTIONS(limits)                                                                             \
    {"--model-memory", "SIZE", "for loaded models and their runs (default: 40% of the memory; 80% with no workers)",   \
     .bytes = &(limits)->model_bytes},                                                                                 \
    {"--inference-memory", "SIZE", "the most that one run may take (default: half of --model-memory's default)",       \
     .bytes = &(limits)->run_bytes},                                                                                   \
    {"--inference-time", "TIME", "the longest that one run may compute; 0 for no limit (default: 5m)",                 \
     .seconds = &(limits)->seconds},                                                                                   \
    {"--check-memory", "SIZE", "for checking uploads and submissions (default: 40% of the memory)",                    \
     .bytes = &(limits)->check_bytes}
/* clang-format on */

/* Both fill in what the flags have left open. */
void qd_complete_job_limits(qd_pool_options *pool);
void qd_complete_inference_limits(qd_inference_limits *limits, const qd_pool_options *pool);

#endif
