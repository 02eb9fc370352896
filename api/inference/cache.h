/* The models that are loaded for inference. A model is compiled on first use and shared by all its requests.
 * They, their runs and their answers share --model-memory. When that is short, what has been idle the longest makes
 * room; and if nothing is idle, the load or the run fails with QD_QUEUE_FULL. Safe from any thread. */
#ifndef QD_API_INFERENCE_CACHE_H
#define QD_API_INFERENCE_CACHE_H

#include "api/inference/loading.h"
#include "store/store.h"

typedef struct qd_model_cache qd_model_cache;
typedef struct qd_loaded_model qd_loaded_model;

/* `store` must outlive the cache. */
qd_status qd_model_cache_create(qd_store *store, qd_scheduler_options options, qd_model_cache **cache, qd_error *err);

/* Only once every model has been released. Accepts NULL. */
void qd_model_cache_destroy(qd_model_cache *cache);

/* Gives a stored model, which stays loaded until it is released. It waits while another thread loads the same model. */
qd_status qd_model_cache_acquire(qd_model_cache *cache, const qd_id *id, qd_loaded_model **model, qd_error *err);
void qd_loaded_model_release(qd_loaded_model *model);

/* Likewise for a model that is not stored, under an id that is no digest. The reader is called only during the call. */
qd_status qd_model_cache_acquire_from(qd_model_cache *cache, const qd_id *id, qd_model_reader reader,
                                      qd_loaded_model **model, qd_error *err);

/* Unloads a model, as soon as nobody holds it. */
void qd_model_cache_forget(qd_model_cache *cache, const qd_id *id);

typedef struct qd_model_usage {
    size_t models;
    size_t bytes; /* With their runs, and their answers that are not sent yet. */
    size_t most_bytes;
    qd_scheduler_load load;
} qd_model_usage;

qd_model_usage qd_model_cache_usage(qd_model_cache *cache);

const qd_graph *qd_loaded_model_graph(const qd_loaded_model *model);

/* As qd_scheduler_run. */
qd_status qd_loaded_model_run(qd_loaded_model *model, qd_errand errand);

#endif
