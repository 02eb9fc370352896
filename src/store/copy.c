#include "store/copy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/units.h"
#include "store/walk.h"

/* Whether the records have been copied before */

static void hash_entry(qd_hasher *hasher, const qd_id *id, int64_t first, int64_t second)
{
    const int64_t numbers[] = {first, second};
    qd_hasher_update(hasher, id->text, strlen(id->text));
    qd_hasher_update(hasher, numbers, sizeof numbers);
}

static void hash_file(void *hasher, const qd_file_record *file)
{
    hash_entry(hasher, &file->id, file->sequence, file->created_at);
}

static void hash_name(void *hasher, const qd_name_record *name)
{
    hash_entry(hasher, &name->model, name->version, name->created_at);
}

static void hash_job(void *hasher, const qd_job_record *job)
{
    hash_entry(hasher, &job->id, job->sequence, job->created_at);
}

/* It leaves out the jobs' states, since workers may have been waiting for the copy. */
static qd_status take_fingerprint(qd_records *records, qd_digest *fingerprint, qd_error *err)
{
    const qd_page all = {.before = INT64_MAX, .limit = INT64_MAX};
    qd_hasher hasher;
    qd_hasher_init(&hasher);
    QD_TRY(records->files->list(records, QD_MODEL_FILE, all, hash_file, &hasher, err));
    QD_TRY(records->files->list(records, QD_DATASET_FILE, all, hash_file, &hasher, err));
    QD_TRY(records->names->list(records, all, hash_name, &hasher, err));
    QD_TRY(records->jobs->list(records, (qd_job_filter){0}, all, hash_job, &hasher, err));
    *fingerprint = qd_hasher_finish(&hasher);
    return QD_OK;
}

static qd_status check_target(qd_records *from, qd_records *to, bool *was_done, qd_error *err)
{
    qd_status status = qd_records_check_empty(to, err);
    if (status != QD_CONFLICT)
        return status;
    qd_digest ours;
    qd_digest theirs;
    QD_TRY(take_fingerprint(from, &ours, err));
    QD_TRY(take_fingerprint(to, &theirs, err));
    *was_done = strcmp(ours.hex, theirs.hex) == 0;
    return *was_done ? QD_OK : qd_fail(err, QD_CONFLICT, "the database has other records: copy into a new one");
}

/* The files */

typedef struct shipment {
    qd_store *from;
    qd_store *to;
    QD_LIST(qd_blob) arrived; /* Before this copy began. Sorted. */
    qd_copy_tally *tally;
} shipment;

static int compare_blobs(const void *left, const void *right)
{
    const qd_blob *a = left;
    const qd_blob *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->copy != b->copy)
        return a->copy < b->copy ? -1 : 1;
    return strcmp(a->id.text, b->id.text);
}

static qd_status note_arrival(void *context, const qd_blob *blob, qd_error *err)
{
    shipment *self = context;
    return qd_list_push(&self->arrived, *blob) ? QD_OK : qd_fail_memory(err);
}

static bool has_arrived(const shipment *self, const qd_blob *blob)
{
    return self->arrived.count > 0 &&
           bsearch(blob, self->arrived.items, self->arrived.count, sizeof *blob, compare_blobs);
}

/* A put may take its file away, so it is given a link. */
static qd_status send_blob(qd_store *to, const qd_blob *blob, const char *file, qd_error *err)
{
    char target[PATH_MAX];
    qd_local_path link;
    QD_TRY(qd_local_path_join(&link, to->scratch.text, blob->id.text, err));
    if (!realpath(file, target) || symlink(target, link.text) != 0)
        return qd_fail_errno(err, "cannot link to %s", file);
    qd_status status = to->blobs->put(to->blobs, blob, link.text, err);
    qd_local_path_remove(&link);
    return status;
}

static qd_status ship_file(void *context, const qd_file_record *file, qd_error *err)
{
    shipment *self = context;
    qd_records *records = self->from->records;
    qd_blob blob;
    QD_TRY(records->blobs->find(records, file->kind, file->id.text, &blob, err));
    self->tally->files++;
    if (has_arrived(self, &blob))
        return QD_OK;

    qd_log(QD_LOG_INFO, "sending %s %s (%s)", qd_file_kind_name(file->kind), file->id.text,
           qd_format_bytes((size_t)file->bytes).text);
    qd_fetched fetched;
    QD_TRY(self->from->blobs->fetch(self->from->blobs, &blob, &fetched, err));
    qd_status status = send_blob(self->to, &blob, fetched.path.text, err);
    qd_fetched_close(&fetched);
    self->tally->sent_files++;
    self->tally->sent_bytes += (size_t)file->bytes;
    return status;
}

static qd_status ship_files(shipment *self, qd_error *err)
{
    QD_TRY(self->to->blobs->list(self->to->blobs, note_arrival, self, err));
    if (self->arrived.count > 0)
        qsort(self->arrived.items, self->arrived.count, sizeof(qd_blob), compare_blobs);
    return qd_walk_files(self->from->records, ship_file, self, err);
}

qd_status qd_store_copy(qd_store *from, qd_store *to, qd_copy_tally *tally, qd_error *err)
{
    *tally = (qd_copy_tally){0};
    QD_TRY(check_target(from->records, to->records, &tally->was_done, err));
    if (tally->was_done)
        return QD_OK;
    shipment files = {.from = from, .to = to, .tally = tally};
    qd_status status = ship_files(&files, err);
    qd_free(files.arrived.items);
    QD_TRY(status);
    return qd_records_copy(from->records, to->records, err);
}
