#include "api/inference/cache.h"

#include <pthread.h>
#include <string.h>

#include "base/log.h"
#include "onnx/onnx.h"

enum {
    MAX_LOADED_MODELS = 8
};

struct qd_loaded_model {
    qd_model_cache *cache;
    qd_id id;         /* Empty if the place is free, or its model has been forgotten. */
    qd_runner runner; /* Its program is NULL while it is being loaded. */
    size_t holders;
    uint64_t last_use;
};

/* Loading, running and unloading all happen outside the lock. */
struct qd_model_cache {
    qd_store *store;
    qd_scheduler *scheduler;
    qd_scheduler_options options;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t uses;
    qd_loaded_model places[MAX_LOADED_MODELS];
};

/* Frees a place, and gives what was there, to be unloaded. */
static qd_loaded_model vacate(qd_loaded_model *place)
{
    qd_loaded_model former = *place;
    *place = (qd_loaded_model){.cache = former.cache};
    return former;
}

static void unlock_and_announce(qd_model_cache *cache)
{
    pthread_cond_broadcast(&cache->changed);
    pthread_mutex_unlock(&cache->lock);
}

qd_status qd_model_cache_create(qd_store *store, qd_scheduler_options options, qd_model_cache **cache, qd_error *err)
{
    qd_model_cache *created = QD_NEW(qd_model_cache);
    if (!created)
        return qd_fail_memory(err);
    *created = (qd_model_cache){
        .store = store,
        .options = options,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    for (size_t i = 0; i < MAX_LOADED_MODELS; i++)
        created->places[i].cache = created;
    qd_status status = qd_scheduler_create(options, &created->scheduler, err);
    if (status == QD_OK)
        *cache = created;
    else
        qd_free(created);
    return status;
}

void qd_model_cache_destroy(qd_model_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < MAX_LOADED_MODELS; i++)
        qd_runner_deinit(&cache->places[i].runner);
    qd_scheduler_destroy(cache->scheduler);
    qd_free(cache);
}

static qd_loaded_model *find(qd_model_cache *cache, const qd_id *id)
{
    for (size_t i = 0; i < MAX_LOADED_MODELS; i++)
        if (strcmp(cache->places[i].id.text, id->text) == 0)
            return &cache->places[i];
    return NULL;
}

/* A free place has never been used, so it comes first. */
static qd_loaded_model *longest_idle(qd_model_cache *cache)
{
    qd_loaded_model *chosen = NULL;
    for (qd_loaded_model *place = cache->places; place < cache->places + MAX_LOADED_MODELS; place++)
        if (place->holders == 0 && (!chosen || place->last_use < chosen->last_use))
            chosen = place;
    return chosen;
}

/* The model's place, with its program; or one that the caller must now load it into. */
static qd_loaded_model *await_place(qd_model_cache *cache, const qd_id *id, qd_loaded_model *evicted)
{
    for (;;) {
        qd_loaded_model *place = find(cache, id);
        if (place && place->runner.program)
            return place;
        place = place ? NULL : longest_idle(cache);
        if (place) {
            *evicted = vacate(place);
            place->id = *id;
            return place;
        }
        pthread_cond_wait(&cache->changed, &cache->lock);
    }
}

static void log_loading(const qd_model_cache *cache, const qd_id *id, const qd_program *program)
{
    const char *obstacle = cache->options.max_batch > 1 ? qd_program_batching_obstacle(program) : "--max-batch is 1";
    if (obstacle)
        qd_log(QD_LOG_INFO, "model %s loaded: requests run one by one, since %s", id->text, obstacle);
    else
        qd_log(QD_LOG_INFO, "model %s loaded: up to %zu requests are merged into a run", id->text,
               cache->options.max_batch);
}

static qd_status compile(const qd_model_cache *cache, const qd_id *id, qd_program **program, qd_error *err)
{
    qd_fetched file;
    QD_TRY(qd_store_fetch(cache->store, QD_MODEL_FILE, id, &file, err));
    qd_graph *graph;
    qd_status status = qd_onnx_load(file.path.text, &graph, err);
    qd_fetched_close(&file);
    QD_TRY(status);
    qd_compile_options options = {
        .threads = cache->options.threads,
        .proves_batching = cache->options.max_batch > 1,
        .device = cache->options.device,
    };
    QD_TRY(qd_program_consume(graph, &options, program, err));
    log_loading(cache, id, *program);
    return QD_OK;
}

static qd_status load(qd_loaded_model *place, const qd_id *id, qd_error *err)
{
    qd_model_cache *cache = place->cache;
    qd_program *program = NULL;
    qd_status status = compile(cache, id, &program, err);
    pthread_mutex_lock(&cache->lock);
    if (status == QD_OK)
        place->runner.program = program;
    else
        vacate(place);
    unlock_and_announce(cache);
    return status;
}

qd_status qd_model_cache_acquire(qd_model_cache *cache, const qd_id *id, qd_loaded_model **model, qd_error *err)
{
    qd_loaded_model evicted = {0};
    pthread_mutex_lock(&cache->lock);
    qd_loaded_model *place = await_place(cache, id, &evicted);
    place->holders++;
    place->last_use = ++cache->uses;
    bool is_loaded = place->runner.program != NULL;
    pthread_mutex_unlock(&cache->lock);

    qd_runner_deinit(&evicted.runner);
    if (!is_loaded)
        QD_TRY_IN(load(place, id, err), err, "cannot load the model");
    *model = place;
    return QD_OK;
}

/* Takes the lock over from the caller. */
static void unload_if_forgotten(qd_model_cache *cache, qd_loaded_model *place)
{
    qd_loaded_model former = {0};
    if (place && place->holders == 0 && !qd_id_is_set(&place->id))
        former = vacate(place);
    unlock_and_announce(cache);
    qd_runner_deinit(&former.runner);
}

void qd_loaded_model_release(qd_loaded_model *model)
{
    pthread_mutex_lock(&model->cache->lock);
    model->holders--;
    unload_if_forgotten(model->cache, model);
}

void qd_model_cache_forget(qd_model_cache *cache, const qd_id *id)
{
    pthread_mutex_lock(&cache->lock);
    qd_loaded_model *place = find(cache, id);
    if (place)
        place->id = (qd_id){{0}};
    unload_if_forgotten(cache, place);
}

const qd_graph *qd_loaded_model_graph(const qd_loaded_model *model)
{
    return qd_program_graph(model->runner.program);
}

qd_status qd_loaded_model_run(qd_loaded_model *model, qd_errand errand)
{
    return qd_scheduler_run(model->cache->scheduler, &model->runner, errand);
}
