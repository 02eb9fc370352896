#include "store/integrity.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/memory.h"

enum {
    VERDICT_COUNT = 1024,
    TRUST_MS = 24 * 60 * 60 * 1000, /* A disk can rot with no word to the file system. */
    TICK_MS = 20,                   /* Two changes that are this close may leave a file the same times. */
    PIECE_BYTES = 64 * 1024,
};

/* That a file was sound when it had these facts. */
typedef struct verdict {
    qd_id id;
    struct stat facts;
    double ends_ms;
} verdict;

struct qd_integrity {
    pthread_mutex_t lock;
    verdict verdicts[VERDICT_COUNT];
    size_t next; /* The oldest, which the next one replaces. */
};

qd_status qd_integrity_create(qd_integrity **integrity, qd_error *err)
{
    *integrity = QD_NEW(qd_integrity);
    if (!*integrity)
        return qd_fail_memory(err);
    (*integrity)->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return QD_OK;
}

void qd_integrity_destroy(qd_integrity *integrity)
{
    qd_free(integrity);
}

qd_status qd_fail_damaged(const qd_blob *blob, const char *symptom, qd_error *err)
{
    return qd_fail(err, QD_DAMAGED, "the stored file of %s %s %s: upload it again to mend it",
                   qd_file_kind_name(blob->kind), blob->id.text, symptom);
}

static qd_timestamp changed_at(const struct stat *facts)
{
    return (qd_timestamp)facts->st_ctim.tv_sec * 1000 + facts->st_ctim.tv_nsec / 1000000;
}

static bool is_unchanged(const struct stat *then, const struct stat *now)
{
    return then->st_ino == now->st_ino && then->st_dev == now->st_dev && then->st_size == now->st_size &&
           changed_at(then) == changed_at(now);
}

static bool is_trusted(qd_integrity *self, const qd_id *id, const struct stat *facts)
{
    double now_ms = qd_clock_ms();
    bool trusted = false;
    pthread_mutex_lock(&self->lock);
    for (const verdict *old = self->verdicts; !trusted && old < self->verdicts + VERDICT_COUNT; old++)
        trusted = is_unchanged(&old->facts, facts) && now_ms < old->ends_ms && strcmp(old->id.text, id->text) == 0;
    pthread_mutex_unlock(&self->lock);
    return trusted;
}

static void trust(qd_integrity *self, const qd_id *id, const struct stat *facts)
{
    pthread_mutex_lock(&self->lock);
    self->verdicts[self->next] = (verdict){*id, *facts, qd_clock_ms() + TRUST_MS};
    self->next = (self->next + 1) % VERDICT_COUNT;
    pthread_mutex_unlock(&self->lock);
}

/* It reads instead of mapping, since a bad sector under a mapping is a signal. */
static qd_status check_hash(const qd_blob *blob, const qd_fetched *file, qd_error *err)
{
    char piece[PIECE_BYTES];
    qd_hasher hasher;
    qd_hasher_init(&hasher);
    ssize_t bytes;
    for (off_t done = 0; (bytes = pread(file->descriptor, piece, sizeof piece, done)) > 0; done += bytes)
        qd_hasher_update(&hasher, piece, (size_t)bytes);
    if (bytes < 0 && errno == EIO)
        return qd_fail_damaged(blob, "cannot be read from its disk", err);
    if (bytes < 0)
        return qd_fail_errno(err, "cannot read %s", file->path.text);
    if (strcmp(qd_hasher_finish(&hasher).hex, blob->id.text) != 0)
        return qd_fail_damaged(blob, "does not match its hash", err);
    return QD_OK;
}

qd_status qd_integrity_check(qd_integrity *integrity, const qd_blob *blob, const qd_fetched *file, qd_error *err)
{
    qd_timestamp start = qd_timestamp_now();
    struct stat facts;
    if (fstat(file->descriptor, &facts) != 0)
        return qd_fail_errno(err, "cannot read %s", file->path.text);
    if (is_trusted(integrity, &blob->id, &facts))
        return QD_OK;
    QD_TRY(check_hash(blob, file, err));
    if (changed_at(&facts) + TICK_MS < start)
        trust(integrity, &blob->id, &facts);
    return QD_OK;
}
