/* Local copies of blobs that are kept elsewhere. Past its limit, the cache drops those that were used longest ago, but
 * none that is open. All its state is in its folder, so it outlasts the process. Safe from any thread. Processes may
 * share the folder, though each then learns of the others' files only when its own take it past the limit. */
#ifndef QD_STORE_CACHE_H
#define QD_STORE_CACHE_H

#include "store/blobs.h"

typedef struct qd_blob_cache qd_blob_cache;

/* Makes the folder if need be. What else is in it is left alone. */
qd_status qd_blob_cache_create(const char *folder, size_t most_bytes, qd_blob_cache **cache, qd_error *err);
void qd_blob_cache_destroy(qd_blob_cache *cache);

/* Writes the blob's bytes to `path`, in place of what is there. */
typedef qd_status qd_blob_download(void *context, const char *path, qd_error *err);

/* As in qd_blobs. It downloads unless it has a sound copy, and whoever else wants that blob waits meanwhile. */
qd_status qd_blob_cache_fetch(qd_blob_cache *cache, const qd_blob *blob, qd_blob_download *download, void *context,
                              qd_fetched *file, qd_error *err);

/* Moves the file in, if that is easily done and spares a download. */
void qd_blob_cache_offer(qd_blob_cache *cache, const qd_blob *blob, const char *source);

/* Drops the blob even if it is open. */
void qd_blob_cache_forget(qd_blob_cache *cache, const qd_blob *blob);

qd_status qd_blob_cache_check_writable(const qd_blob_cache *cache, qd_error *err);

#endif
