/* The limits on what the front end computes. docs/limits.md explains them. */
#ifndef QD_API_INFERENCE_LIMITS_H
#define QD_API_INFERENCE_LIMITS_H

#include <stddef.h>

typedef struct qd_inference_limits {
    double seconds;     /* --inference-time; 0 for none. */
    size_t loop_trips;  /* --max-loop-trips; likewise. */
    size_t run_bytes;   /* --inference-memory */
    size_t model_bytes; /* --model-memory */
    size_t check_bytes; /* --check-memory */
} qd_inference_limits;

#endif
