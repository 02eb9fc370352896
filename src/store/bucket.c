/* Blobs in S3, laid out under a prefix as shelves.h says, and read through a local cache. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "net/s3/s3.h"
#include "store/cache.h"
#include "store/integrity.h"
#include "store/shelves.h"

enum {
    MOST_PREFIX_BYTES = 900, /* It leaves room for a shelf and a name. */
    STAMP_BYTES = 32,
};

/* Long enough to outlast a server's restart. */
static const qd_s3_terms transfer_terms = {.patience_s = 20};
/* What is not removed now is removed later. */
static const qd_s3_terms removal_terms = {.patience_s = 1, .stall_s = 10};
static const qd_s3_terms ping_terms = {.stall_s = 3};

typedef struct bucket_blobs {
    qd_blobs blobs;
    qd_s3 *s3;
    qd_s3_path root; /* Its key is empty, or ends with a slash. */
    qd_blob_cache *cache;
    atomic_bool has_hung_up;

    pthread_mutex_t lock;
    qd_error outage; /* Why a download last ran out of patience, and when. */
    double outage_ms;
} bucket_blobs;

static void hang_up(qd_blobs *blobs)
{
    ((bucket_blobs *)blobs)->has_hung_up = true;
}

static bool has_hung_up(void *self)
{
    return ((bucket_blobs *)self)->has_hung_up;
}

static qd_s3_terms until_hang_up(bucket_blobs *self, qd_s3_terms terms)
{
    terms.is_cancelled = has_hung_up;
    terms.context = self;
    return terms;
}

/* A refusal is no fault of any URI that a client gave, but of the store. */
static qd_status as_own(qd_status status, qd_error *err)
{
    if (status == QD_URI_FAILED)
        err->status = status = QD_IO_ERROR;
    return status;
}

static qd_s3_path inside(qd_s3_path path, const char *name)
{
    size_t bytes = strlen(path.key);
    snprintf(path.key + bytes, sizeof path.key - bytes, "%s", name);
    return path;
}

static qd_s3_path shelf_of(const bucket_blobs *self, qd_file_kind kind)
{
    return inside(inside(self->root, qd_shelf_name(kind)), "/");
}

static qd_status locate(const bucket_blobs *self, const qd_blob *blob, qd_s3_path *path, qd_error *err)
{
    qd_blob_name name;
    QD_TRY(qd_blob_name_make(blob, &name, err));
    *path = inside(shelf_of(self, blob->kind), name.text);
    return QD_OK;
}

static qd_status put_blob(qd_blobs *blobs, const qd_blob *blob, const char *source, qd_error *err)
{
    bucket_blobs *self = (bucket_blobs *)blobs;
    qd_s3_path path;
    QD_TRY(locate(self, blob, &path, err));
    QD_TRY(as_own(qd_s3_put_file(self->s3, &path, until_hang_up(self, transfer_terms), source, err), err));
    qd_blob_cache_offer(self->cache, blob, source);
    return QD_OK;
}

/* Fetching */

typedef struct wish {
    bucket_blobs *store;
    const qd_blob *blob;
    double since_ms;
} wish;

/* Those who waited in line for a download share its outage. Or each would sit through one of its own in turn. */
static qd_status check_outage(bucket_blobs *self, double since_ms, qd_error *err)
{
    pthread_mutex_lock(&self->lock);
    bool is_shared = self->outage_ms > since_ms;
    if (is_shared)
        *err = self->outage;
    pthread_mutex_unlock(&self->lock);
    return is_shared ? QD_UNAVAILABLE : QD_OK;
}

static void note_outage(bucket_blobs *self, const qd_error *cause)
{
    pthread_mutex_lock(&self->lock);
    self->outage = *cause;
    self->outage_ms = qd_clock_ms();
    pthread_mutex_unlock(&self->lock);
}

static qd_status download(void *context, const char *file, qd_error *err)
{
    const wish *wanted = context;
    bucket_blobs *self = wanted->store;
    qd_s3_path path;
    QD_TRY(locate(self, wanted->blob, &path, err));
    QD_TRY(check_outage(self, wanted->since_ms, err));
    qd_status status = qd_s3_get_file(self->s3, &path, until_hang_up(self, transfer_terms), file, err);
    if (status == QD_UNAVAILABLE)
        note_outage(self, err);
    return status == QD_NOT_FOUND ? qd_fail_damaged(wanted->blob, "is missing", err) : as_own(status, err);
}

static qd_status fetch_blob(qd_blobs *blobs, const qd_blob *blob, qd_fetched *file, qd_error *err)
{
    bucket_blobs *self = (bucket_blobs *)blobs;
    return qd_blob_cache_fetch(self->cache, blob, download, &(wish){self, blob, qd_clock_ms()}, file, err);
}

/* Listing and removing */

typedef struct tour {
    qd_s3_path shelf;
    qd_file_kind kind;
    qd_blob_visitor *visit;
    void *context;
} tour;

static qd_status visit_object(void *context, const char *key, uint64_t bytes, qd_error *err)
{
    (void)bytes;
    const tour *self = context;
    size_t shelf_bytes = strlen(self->shelf.key);
    qd_blob blob = {.kind = self->kind};
    bool is_blob = strncmp(key, self->shelf.key, shelf_bytes) == 0 && qd_blob_name_parse(key + shelf_bytes, &blob);
    return is_blob ? self->visit(self->context, &blob, err) : QD_OK;
}

static qd_status list_blobs(qd_blobs *blobs, qd_blob_visitor *visit, void *context, qd_error *err)
{
    bucket_blobs *self = (bucket_blobs *)blobs;
    for (int kind = 0; kind < QD_SHELF_COUNT; kind++) {
        tour round = {shelf_of(self, kind), kind, visit, context};
        QD_TRY(as_own(qd_s3_list(self->s3, &round.shelf, transfer_terms, visit_object, &round, err), err));
    }
    return QD_OK;
}

static qd_status remove_blob(qd_blobs *blobs, const qd_blob *blob, qd_error *err)
{
    bucket_blobs *self = (bucket_blobs *)blobs;
    qd_s3_path path;
    QD_TRY(locate(self, blob, &path, err));
    qd_status status = qd_s3_delete(self->s3, &path, until_hang_up(self, removal_terms), err);
    qd_blob_cache_forget(self->cache, blob);
    return as_own(status, err);
}

/* The format */

static qd_status keep_start(void *stamp, const char *data, size_t bytes, qd_error *err)
{
    (void)err;
    size_t used = strlen(stamp);
    snprintf((char *)stamp + used, STAMP_BYTES - used, "%.*s", (int)QD_MIN(bytes, STAMP_BYTES), data);
    return QD_OK;
}

/* QD_NOT_FOUND for a prefix that is yet to be used. */
static qd_status check_format(const bucket_blobs *self, qd_s3_terms terms, bool *is_current, qd_error *err)
{
    qd_s3_path path = inside(self->root, QD_FORMAT_NAME);
    char stamp[STAMP_BYTES] = "";
    QD_TRY(as_own(qd_s3_get(self->s3, &path, terms, keep_start, stamp, err), err));
    char label[sizeof path + sizeof "s3://"];
    snprintf(label, sizeof label, "s3://%s/%s", path.bucket, path.key);
    return qd_format_check(stamp, label, is_current, err);
}

static qd_status require_format(const bucket_blobs *self, qd_s3_terms terms, qd_error *err)
{
    bool is_current;
    qd_status status = check_format(self, terms, &is_current, err);
    if (status == QD_NOT_FOUND)
        return qd_fail(err, QD_IO_ERROR, "s3://%s/%s is not a blob store, since it has no " QD_FORMAT_NAME,
                       self->root.bucket, self->root.key);
    return status;
}

static qd_status establish_format(const bucket_blobs *self, qd_error *err)
{
    bool is_current = false;
    qd_status status = check_format(self, transfer_terms, &is_current, err);
    if (is_current || (status != QD_OK && status != QD_NOT_FOUND))
        return status;
    qd_s3_path path = inside(self->root, QD_FORMAT_NAME);
    char stamp[] = QD_FORMAT_TEXT;
    return as_own(qd_s3_put(self->s3, &path, transfer_terms, qd_http_body_of_text(stamp), err), err);
}

/* It only reads, since a write for each probe would cost ten times as much, and fill a versioned bucket. */
static qd_status ping(qd_blobs *blobs, qd_error *err)
{
    bucket_blobs *self = (bucket_blobs *)blobs;
    QD_TRY(qd_blob_cache_check_writable(self->cache, err));
    return require_format(self, until_hang_up(self, ping_terms), err);
}

/* Opening */

static void destroy(qd_blobs *blobs)
{
    bucket_blobs *self = (bucket_blobs *)blobs;
    qd_blob_cache_destroy(self->cache);
    qd_s3_destroy(self->s3);
    qd_free(self);
}

static qd_status parse_root(const char *url, qd_s3_path *root, qd_error *err)
{
    QD_TRY(qd_s3_path_parse(url, root, err));
    size_t bytes = strlen(root->key);
    while (bytes > 0 && root->key[bytes - 1] == '/')
        root->key[--bytes] = '\0';
    if (bytes > MOST_PREFIX_BYTES)
        return qd_fail(err, QD_INVALID_REQUEST, "the prefix has %zu bytes, and may have %d", bytes, MOST_PREFIX_BYTES);
    *root = inside(*root, bytes > 0 ? "/" : "");
    return QD_OK;
}

typedef struct opening {
    const char *url;
    const char *cache_folder;
    size_t cache_bytes;
    bool may_write;
} opening;

static qd_status prepare(bucket_blobs *self, const opening *how, qd_error *err)
{
    QD_TRY(parse_root(how->url, &self->root, err));
    QD_TRY(qd_s3_create(&self->s3, err));
    QD_TRY(qd_blob_cache_create(how->cache_folder, how->cache_bytes, &self->cache, err));
    return how->may_write ? establish_format(self, err) : require_format(self, transfer_terms, err);
}

static qd_status open_bucket(const opening *how, qd_blobs **blobs, qd_error *err)
{
    bucket_blobs *self = QD_NEW(bucket_blobs);
    if (!self)
        return qd_fail_memory(err);
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->blobs = (qd_blobs){
        .put = put_blob,
        .fetch = fetch_blob,
        .list = list_blobs,
        .remove = remove_blob,
        .ping = ping,
        .hang_up = hang_up,
        .destroy = destroy,
    };
    qd_status status = prepare(self, how, err);
    if (status == QD_OK)
        *blobs = &self->blobs;
    else
        destroy(&self->blobs);
    return status;
}

qd_status qd_s3_blobs_open(const char *url, const char *cache_folder, size_t cache_bytes, qd_blobs **blobs,
                           qd_error *err)
{
    return open_bucket(&(opening){url, cache_folder, cache_bytes, .may_write = true}, blobs, err);
}

qd_status qd_s3_blobs_inspect(const char *url, const char *cache_folder, qd_blobs **blobs, qd_error *err)
{
    return open_bucket(&(opening){url, cache_folder, .may_write = false}, blobs, err);
}
