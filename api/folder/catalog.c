#include "api/folder/catalog.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "api/folder/snapshot.h"
#include "base/log.h"

/* A model file that has been asked for. */
typedef struct entry {
    char *path;
    qd_id id;
    qd_stamps stamps; /* Empty until it has been read. */
} entry;

struct qd_catalog {
    qd_layout layout;
    qd_model_cache *cache;
    pthread_mutex_t lock; /* Taken before the cache's. */
    QD_LIST(entry) entries;
    uint64_t serial;
};

typedef struct announcement {
    qd_records *records;
    size_t count;
} announcement;

static void announce(void *context, const char *name, const qd_placement *current)
{
    announcement *self = context;
    self->count++;
    qd_name_record stored;
    qd_error err;
    if (self->records->names->get(self->records, name, 0, &stored, &err) == QD_OK)
        qd_log(QD_LOG_WARNING, "the stored name '%s' hides %s: delete the name to serve that", name,
               current->file.text);
    else
        qd_log(QD_LOG_INFO, "serving %s as '%s'", current->file.text, name);
}

qd_status qd_catalog_create(qd_layout layout, qd_records *records, qd_model_cache *cache, qd_catalog **catalog,
                            qd_error *err)
{
    announcement announced = {.records = records};
    QD_TRY_IN(qd_layout_list(layout, announce, &announced, err), err, "--models");
    if (announced.count == 0)
        qd_log(QD_LOG_WARNING, "%s has no NAME.onnx, NAME/model.onnx or NAME/VERSION/model.onnx yet", layout.root);

    qd_catalog *created = QD_NEW(qd_catalog);
    if (!created)
        return qd_fail_memory(err);
    *created = (qd_catalog){.layout = layout, .cache = cache, .lock = PTHREAD_MUTEX_INITIALIZER};
    *catalog = created;
    return QD_OK;
}

static void entry_deinit(entry *known)
{
    qd_free(known->path);
    qd_stamps_deinit(&known->stamps);
}

void qd_catalog_destroy(qd_catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < catalog->entries.count; i++)
        entry_deinit(&catalog->entries.items[i]);
    qd_free(catalog->entries.items);
    qd_free(catalog);
}

/* Entries. From here to "Loading", the lock is held. */

static entry *find_entry(qd_catalog *catalog, const char *path)
{
    for (size_t i = 0; i < catalog->entries.count; i++)
        if (strcmp(catalog->entries.items[i].path, path) == 0)
            return &catalog->entries.items[i];
    return NULL;
}

static bool is_current(const entry *known)
{
    return known->stamps.count > 0 ? qd_stamps_hold(&known->stamps) : access(known->path, F_OK) == 0;
}

static void drop(qd_catalog *catalog, entry *known)
{
    qd_model_cache_forget(catalog->cache, &known->id);
    entry_deinit(known);
    *known = catalog->entries.items[--catalog->entries.count];
}

/* Unloads the models whose files have changed or gone. */
static void sweep(qd_catalog *catalog)
{
    for (size_t i = catalog->entries.count; i > 0; i--)
        if (!is_current(&catalog->entries.items[i - 1]))
            drop(catalog, &catalog->entries.items[i - 1]);
}

static qd_status identify(qd_catalog *catalog, const char *name, const char *path, qd_id *id, qd_error *err)
{
    entry *known = find_entry(catalog, path);
    if (known && is_current(known)) {
        *id = known->id;
        return QD_OK;
    }
    if (known)
        drop(catalog, known);
    sweep(catalog);

    /* The '#' keeps it apart from the ids of stored models, and the name is for the log. */
    snprintf(id->text, sizeof id->text, "%.40s#%" PRIu64, name, ++catalog->serial);
    char *copy = qd_strdup(path);
    if (copy && qd_list_push(&catalog->entries, (entry){.path = copy, .id = *id}))
        return QD_OK;
    qd_free(copy);
    return qd_fail_memory(err);
}

/* Loading */

typedef struct loading {
    qd_catalog *catalog;
    const char *path;
    qd_id id;
} loading;

static qd_status read_model(void *context, qd_graph **graph, qd_error *err)
{
    const loading *self = context;
    qd_catalog *catalog = self->catalog;
    qd_stamps stamps = {0};
    qd_status status = qd_snapshot_read(catalog->layout.root, self->path, graph, &stamps, err);

    pthread_mutex_lock(&catalog->lock);
    entry *known = find_entry(catalog, self->path);
    if (known && strcmp(known->id.text, self->id.text) == 0) {
        qd_stamps_deinit(&known->stamps);
        known->stamps = stamps;
    } else {
        qd_stamps_deinit(&stamps);
    }
    pthread_mutex_unlock(&catalog->lock);
    return status;
}

qd_status qd_catalog_acquire(qd_catalog *catalog, const char *name, int64_t version, qd_placement *found,
                             qd_loaded_model **model, qd_error *err)
{
    loading own = {.catalog = catalog, .path = found->file.text};
    qd_status status = qd_layout_find(catalog->layout, name, version, found, err);
    pthread_mutex_lock(&catalog->lock);
    if (status == QD_OK)
        status = identify(catalog, name, own.path, &own.id, err);
    else
        sweep(catalog);
    pthread_mutex_unlock(&catalog->lock);
    QD_TRY(status);

    status = qd_model_cache_acquire_from(catalog->cache, &own.id, (qd_model_reader){read_model, &own}, model, err);
    /* The client is not the one who can mend it. */
    if (status != QD_OK && status != QD_QUEUE_FULL)
        qd_log(QD_LOG_WARNING, "%s: %s", own.path, err->message);
    return status;
}
