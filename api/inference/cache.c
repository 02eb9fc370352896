#include "api/inference/cache.h"

#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

#include "base/log.h"
#include "base/units.h"
#include "onnx/onnx.h"

enum {
    /* However small they are, each takes mappings, of which a process gets about 65,000. */
    MOST_LOADED_MODELS = 10000
};

typedef enum phase {
    LOADING,
    LOADED,
    FAILED,
} phase;

struct qd_loaded_model {
    qd_model_cache *cache;
    qd_id id;
    TAILQ_ENTRY(qd_loaded_model) link;
    bool is_listed; /* If not, it goes with its last holder. */
    size_t holders;
    phase phase;
    qd_runner runner;
    qd_error failure;
};

TAILQ_HEAD(model_list, qd_loaded_model);

/* Loading, running and unloading all happen outside the lock. */
struct qd_model_cache {
    qd_store *store;
    qd_scheduler *scheduler;
    qd_scheduler_options options;
    qd_account *account;
    pthread_mutex_t reclaiming; /* Keeps a thread from giving up while another is still freeing. Taken first. */
    pthread_mutex_t lock;
    pthread_cond_t load_ended;
    struct model_list models; /* The one used last comes first. */
    size_t loaded_count;
};

static void destroy_model(qd_loaded_model *model)
{
    qd_runner_deinit(&model->runner);
    qd_free(model);
    qd_trim_memory();
}

/* The list. For these three, the lock is held. */

static qd_loaded_model *find(qd_model_cache *cache, const qd_id *id)
{
    qd_loaded_model *model = TAILQ_FIRST(&cache->models);
    while (model && strcmp(model->id.text, id->text) != 0)
        model = TAILQ_NEXT(model, link);
    return model;
}

static void unlist(qd_loaded_model *model)
{
    if (model->is_listed)
        TAILQ_REMOVE(&model->cache->models, model, link);
    model->is_listed = false;
}

/* Puts the model first in the list, as a new one if it is not there. NULL if memory is short. */
static qd_loaded_model *hold(qd_model_cache *cache, const qd_id *id, bool *is_new)
{
    qd_loaded_model *model = find(cache, id);
    *is_new = !model;
    if (*is_new)
        model = QD_NEW(qd_loaded_model);
    if (!model)
        return NULL;
    if (*is_new)
        *model = (qd_loaded_model){.cache = cache, .id = *id, .phase = LOADING};
    unlist(model);
    TAILQ_INSERT_HEAD(&cache->models, model, link);
    model->is_listed = true;
    model->holders++;
    return model;
}

/* Unloading */

/* Takes the lock over from the caller. Accepts NULL. */
static void unlock_and_collect(qd_model_cache *cache, qd_loaded_model *model)
{
    bool is_garbage = model && !model->is_listed && model->holders == 0;
    if (is_garbage && model->phase == LOADED)
        cache->loaded_count--;
    pthread_mutex_unlock(&cache->lock);
    if (is_garbage)
        destroy_model(model);
}

void qd_loaded_model_release(qd_loaded_model *model)
{
    pthread_mutex_lock(&model->cache->lock);
    model->holders--;
    unlock_and_collect(model->cache, model);
}

void qd_model_cache_forget(qd_model_cache *cache, const qd_id *id)
{
    pthread_mutex_lock(&cache->lock);
    qd_loaded_model *model = find(cache, id);
    if (model)
        unlist(model);
    unlock_and_collect(cache, model);
}

static bool unload_idle_model(qd_model_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    qd_loaded_model *model = TAILQ_LAST(&cache->models, model_list);
    while (model && (model->holders > 0 || model->phase != LOADED))
        model = TAILQ_PREV(model, model_list, link);
    if (!model) {
        pthread_mutex_unlock(&cache->lock);
        return false;
    }
    const qd_id id = model->id;
    unlist(model);
    unlock_and_collect(cache, model);
    qd_log(QD_LOG_INFO, "model %s unloaded, to stay within --model-memory", id.text);
    return true;
}

static bool clear_idle_desk(qd_model_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    qd_desk *desk = NULL;
    qd_loaded_model *model = TAILQ_LAST(&cache->models, model_list);
    while (model && !(model->phase == LOADED && (desk = qd_scheduler_take_idle_desk(cache->scheduler, &model->runner))))
        model = TAILQ_PREV(model, model_list, link);
    if (model)
        model->holders++;
    pthread_mutex_unlock(&cache->lock);
    if (!model)
        return false;
    qd_desk_destroy(desk);
    qd_loaded_model_release(model);
    return true;
}

/* Desks go first, since they are much quicker to make again. */
static bool make_room(void *context)
{
    qd_model_cache *cache = context;
    pthread_mutex_lock(&cache->reclaiming);
    bool has_freed = clear_idle_desk(cache) || unload_idle_model(cache);
    pthread_mutex_unlock(&cache->reclaiming);
    return has_freed;
}

/* Loading */

static void log_loading(const qd_loaded_model *model)
{
    const qd_desk_terms *terms = &model->runner.terms;
    size_t max_batch = model->cache->options.max_batch;
    const char *obstacle = max_batch > 1 ? qd_program_batching_obstacle(terms->program) : "--max-batch is 1";
    qd_quantity_text size = qd_format_bytes(terms->program_bytes);
    if (obstacle)
        qd_log(QD_LOG_INFO, "model %s loaded: it takes %s; requests run one by one, since %s", model->id.text,
               size.text, obstacle);
    else
        qd_log(QD_LOG_INFO, "model %s loaded: it takes %s; up to %zu requests are merged into a run", model->id.text,
               size.text, max_batch);
}

static qd_status read_file(void *path, qd_graph **graph, qd_error *err)
{
    return qd_onnx_load(path, graph, err);
}

static qd_status fill_runner(qd_loaded_model *model, qd_model_reader reader, qd_error *err)
{
    const qd_model_cache *cache = model->cache;
    if (reader.read)
        return qd_runner_load(&model->runner, reader, &cache->options, cache->account, err);
    qd_fetched file;
    QD_TRY(qd_store_fetch(cache->store, QD_MODEL_FILE, &model->id, &file, err));
    reader = (qd_model_reader){read_file, file.path.text};
    qd_status status = qd_runner_load(&model->runner, reader, &cache->options, cache->account, err);
    qd_fetched_close(&file);
    return status;
}

/* A model that is too large stays in the list, as a failure: another try would only unload the others again. */
static void load(qd_loaded_model *model, qd_model_reader reader)
{
    qd_model_cache *cache = model->cache;
    qd_status status = fill_runner(model, reader, &model->failure);
    if (status == QD_OK) {
        log_loading(model);
    } else {
        qd_runner_deinit(&model->runner);
        model->runner = (qd_runner){0};
    }

    pthread_mutex_lock(&cache->lock);
    model->phase = status == QD_OK ? LOADED : FAILED;
    if (status != QD_OK && status != QD_TOO_LARGE)
        unlist(model);
    bool are_too_many = status == QD_OK && ++cache->loaded_count > MOST_LOADED_MODELS;
    pthread_cond_broadcast(&cache->load_ended);
    pthread_mutex_unlock(&cache->lock);
    if (are_too_many)
        unload_idle_model(cache);
}

qd_status qd_model_cache_acquire(qd_model_cache *cache, const qd_id *id, qd_loaded_model **model, qd_error *err)
{
    return qd_model_cache_acquire_from(cache, id, (qd_model_reader){0}, model, err);
}

qd_status qd_model_cache_acquire_from(qd_model_cache *cache, const qd_id *id, qd_model_reader reader,
                                      qd_loaded_model **model, qd_error *err)
{
    bool is_new;
    pthread_mutex_lock(&cache->lock);
    qd_loaded_model *held = hold(cache, id, &is_new);
    while (held && !is_new && held->phase == LOADING)
        pthread_cond_wait(&cache->load_ended, &cache->lock);
    pthread_mutex_unlock(&cache->lock);
    if (!held)
        return qd_fail_memory(err);

    if (is_new)
        load(held, reader);
    if (held->phase == LOADED) {
        *model = held;
        return QD_OK;
    }
    qd_status status = qd_fail(err, held->failure.status, "cannot load the model: %s", held->failure.message);
    qd_loaded_model_release(held);
    return status;
}

/* The cache */

qd_status qd_model_cache_create(qd_store *store, qd_scheduler_options options, qd_model_cache **cache, qd_error *err)
{
    qd_model_cache *created = QD_NEW(qd_model_cache);
    if (!created)
        return qd_fail_memory(err);
    *created = (qd_model_cache){
        .store = store,
        .options = options,
        .reclaiming = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .load_ended = PTHREAD_COND_INITIALIZER,
    };
    TAILQ_INIT(&created->models);
    const qd_account_terms terms = {options.limits.model_bytes, "--model-memory", QD_QUEUE_FULL, .make_room = make_room,
                                    .context = created};
    qd_status status = qd_account_create(terms, &created->account, err);
    if (status == QD_OK)
        status = qd_scheduler_create(options, &created->scheduler, err);
    if (status == QD_OK)
        *cache = created;
    else
        qd_model_cache_destroy(created);
    return status;
}

void qd_model_cache_destroy(qd_model_cache *cache)
{
    if (!cache)
        return;
    for (qd_loaded_model *model = TAILQ_FIRST(&cache->models), *next; model; model = next) {
        next = TAILQ_NEXT(model, link);
        destroy_model(model);
    }
    qd_scheduler_destroy(cache->scheduler);
    qd_account_release(cache->account);
    qd_free(cache);
}

qd_model_usage qd_model_cache_usage(qd_model_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    size_t count = cache->loaded_count;
    pthread_mutex_unlock(&cache->lock);
    return (qd_model_usage){count, qd_account_bytes(cache->account), cache->options.limits.model_bytes,
                            qd_scheduler_load_of(cache->scheduler)};
}

const qd_graph *qd_loaded_model_graph(const qd_loaded_model *model)
{
    return qd_program_graph(model->runner.terms.program);
}

qd_status qd_loaded_model_run(qd_loaded_model *model, qd_errand errand)
{
    return qd_scheduler_run(model->cache->scheduler, &model->runner, errand);
}
