/* The models of the folder of --models, as the cache knows them. Each state of a model's files has an id of its own,
 * so a model whose files have changed is loaded anew by its next request. Safe from any thread. */
#ifndef QD_API_FOLDER_CATALOG_H
#define QD_API_FOLDER_CATALOG_H

#include "api/folder/layout.h"
#include "api/inference/cache.h"

typedef struct qd_catalog qd_catalog;

/* Logs what the folder has now, and which of that a stored name hides. It fails if the folder cannot be read, but loads
 * no model. The layout's texts and the cache must outlive the catalog. */
qd_status qd_catalog_create(qd_layout layout, qd_records *records, qd_model_cache *cache, qd_catalog **catalog,
                            qd_error *err);

/* Accepts NULL. */
void qd_catalog_destroy(qd_catalog *catalog);

/* qd_layout_find, and then qd_model_cache_acquire. */
qd_status qd_catalog_acquire(qd_catalog *catalog, const char *name, int64_t version, qd_placement *found,
                             qd_loaded_model **model, qd_error *err);

#endif
