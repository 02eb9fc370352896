/* Loading one model for inference, within the limits. */
#ifndef QD_API_INFERENCE_LOADING_H
#define QD_API_INFERENCE_LOADING_H

#include "api/inference/scheduler.h"

typedef struct qd_model_reader {
    qd_status (*read)(void *context, qd_graph **graph, qd_error *err);
    void *context;
} qd_model_reader;

/* Compiles the model into a zeroed runner, and charges what that holds to `all_models`, which must outlive it, as must
 * `options`. QD_TOO_LARGE means that it could not fit even alone. Deinit the runner even on failure. */
qd_status qd_runner_load(qd_runner *runner, qd_model_reader reader, const qd_scheduler_options *options,
                         qd_account *all_models, qd_error *err);

#endif
