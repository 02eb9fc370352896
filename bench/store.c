/* Times lists and claims with 1,000 and with 100,000 stored jobs: `bench/run store [FOLDER]`.
 *
 * The two stores are filled through the store's own interface, in FOLDER. By default that is in memory, so that the
 * figures show the queries and not the disk's sync. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "store/store.h"

enum {
    RARE = 100, /* So many of the oldest jobs have failed, and the next as many have the tag "rare". */
    PAGE = 100,
    TURNS = 201,
    LEASE_MS = 600000,
};

static const size_t sizes[] = {1000, 100000};

typedef struct subject {
    qd_store *store;
    qd_file_record model;
} subject;

typedef struct trial {
    const char *name;
    qd_status (*run)(const struct trial *self, qd_records *records, qd_error *err);
    qd_job_filter filter;
    int64_t before; /* 0 for the first page. */
} trial;

static qd_status add_model(subject *self, qd_error *err)
{
    qd_upload *upload;
    bool created;
    QD_TRY(qd_upload_create(&self->store->scratch, QD_MODEL_FILE, &upload, err));
    qd_upload_finish(upload);
    qd_status status = qd_store_add_file(self->store, &upload->file, &created, err);
    self->model = upload->file.record;
    qd_upload_destroy(upload);
    return status;
}

/* The newest quarter stay queued, and the others end. */
static qd_status add_job(const subject *self, size_t number, size_t size, qd_error *err)
{
    qd_records *records = self->store->records;
    json_t *config = json_pack("{s:[s]}", "tags", number / RARE == 1 ? "rare" : "common");
    qd_job_record job;
    qd_status status = records->jobs->add(records, &(qd_submission){{self->model}, .config = config}, &job, err);
    json_decref(config);
    QD_TRY(status);
    qd_job_record_deinit(&job);
    if (number >= size / 4 * 3)
        return QD_OK;

    qd_claim claim = {.job = job.id};
    QD_TRY(number < RARE ? records->queue->claim(records, (qd_claimant){.lease_ms = LEASE_MS}, &claim, &job, err)
                         : records->jobs->cancel(records, claim.job.text, &job, err));
    qd_job_record_deinit(&job);
    return number < RARE ? records->queue->fail(records, &claim, &(qd_error){QD_INTERNAL, "as planned"}, err) : QD_OK;
}

static qd_status fill(subject *self, const char *folder, size_t size, qd_error *err)
{
    char name[32];
    qd_local_path path;
    snprintf(name, sizeof name, "%zu", size);
    QD_TRY(qd_local_path_join(&path, folder, name, err));
    QD_TRY(qd_store_open(path.text, &self->store, err));
    QD_TRY(add_model(self, err));
    for (size_t number = 0; number < size; number++)
        QD_TRY(add_job(self, number, size, err));
    return QD_OK;
}

static void count_job(void *count, const qd_job_record *job)
{
    (void)job;
    ++*(int *)count;
}

static qd_status list(const trial *self, qd_records *records, qd_error *err)
{
    int count = 0;
    const qd_page page = {self->before ? self->before : INT64_MAX, PAGE};
    QD_TRY(records->jobs->list(records, self->filter, page, count_job, &count, err));
    return count == PAGE ? QD_OK : qd_fail(err, QD_INTERNAL, "'%s' gave %d jobs", self->name, count);
}

static qd_status claim(const trial *self, qd_records *records, qd_error *err)
{
    (void)self;
    qd_claim claimed;
    qd_job_record job;
    QD_TRY(records->queue->claim(records, (qd_claimant){.lease_ms = LEASE_MS}, &claimed, &job, err));
    qd_job_record_deinit(&job);
    return QD_OK;
}

static qd_status count(const trial *self, qd_records *records, qd_error *err)
{
    (void)self;
    int64_t counts[QD_JOB_STATE_COUNT];
    return records->jobs->count(records, counts, err);
}

/* What a pool asks every second, and finds nothing to do. */
static qd_status poll_idly(const trial *self, qd_records *records, qd_error *err)
{
    qd_id job;
    qd_blob blob;
    bool is_idle = records->queue->reap(records, &job, err) == QD_NOT_FOUND &&
                   records->blobs->condemn(records, LEASE_MS, &blob, err) == QD_NOT_FOUND &&
                   records->files->expire(records, INT32_MAX, err) == QD_NOT_FOUND &&
                   records->jobs->expire(records, INT32_MAX, err) == QD_NOT_FOUND;
    return is_idle ? QD_OK : qd_fail(err, QD_INTERNAL, "'%s' found work", self->name);
}

static const qd_job_state failed = QD_JOB_FAILED;
static const qd_job_state queued = QD_JOB_QUEUED;

static const trial trials[] = {
    {"list", .run = list},
    {"list, an old page", list, .before = 500},
    {"list by a common state", list, .filter = {&queued, NULL}},
    {"list by a rare state", list, .filter = {&failed, NULL}},
    {"list by a common tag", list, .filter = {NULL, "common"}},
    {"list by a rare tag", list, .filter = {NULL, "rare"}},
    {"list by a common tag and a rare state", list, .filter = {&failed, "common"}},
    {"count by state", .run = count},
    {"idle poll", .run = poll_idly},
    {"claim", .run = claim},
};

static int compare(const void *first, const void *second)
{
    return (*(const double *)first > *(const double *)second) - (*(const double *)first < *(const double *)second);
}

/* The stores take turns, so that a busy machine slows both alike. */
static qd_status measure(const trial *self, const subject subjects[2], qd_error *err)
{
    double times_us[2][TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        for (int i = 0; i < 2; i++) {
            double start_ms = qd_clock_ms();
            QD_TRY(self->run(self, subjects[i].store->records, err));
            times_us[i][turn] = (qd_clock_ms() - start_ms) * 1e3;
        }
    }
    for (int i = 0; i < 2; i++)
        qsort(times_us[i], TURNS, sizeof(double), compare);
    double small = times_us[0][TURNS / 2];
    double large = times_us[1][TURNS / 2];
    printf("| %s | %.0f | %.0f | %.2f |\n", self->name, small, large, large / small);
    return QD_OK;
}

static qd_status run(qd_local_path *folder, subject subjects[2], qd_error *err)
{
    if (!mkdtemp(folder->text))
        return qd_fail_errno(err, "cannot make %s", folder->text);
    for (int i = 0; i < 2; i++)
        QD_TRY(fill(&subjects[i], folder->text, sizes[i], err));
    printf("| Median, in microseconds | %zu jobs | %zu jobs | Ratio |\n|---|---|---|---|\n", sizes[0], sizes[1]);
    for (size_t i = 0; i < QD_COUNT(trials); i++)
        QD_TRY(measure(&trials[i], subjects, err));
    return QD_OK;
}

int main(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: bench/run store [FOLDER]\n", stderr);
        return 2;
    }
    qd_error err;
    qd_local_path folder;
    subject subjects[2] = {0};
    qd_status status = qd_local_path_join(&folder, argc == 2 ? argv[1] : "/dev/shm", "quantd-bench-XXXXXX", &err);
    if (status == QD_OK)
        status = run(&folder, subjects, &err);
    for (int i = 0; i < 2; i++)
        qd_store_close(subjects[i].store);
    qd_local_path_remove(&folder);
    if (status != QD_OK)
        fprintf(stderr, "%s\n", err.message);
    return status != QD_OK;
}
