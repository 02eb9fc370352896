/* How many trivial jobs a second PostgreSQL carries for 1 to 64 workers: `bench/run claims [URL]`.
 *
 * Each worker is a thread with its own connections, as a process would have, and listens for work. All of them submit
 * for a while; then they claim those jobs, renew each lease, report progress on each, and deliver them, in phases that
 * are timed apart. Only the records are written: no job runs, and no blob moves.
 * The database must be empty, and is left with the jobs in it. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "store/sql/sql.h"

enum {
    MAX_WORKERS = 64,
    MAX_JOBS = 50000, /* In a round. */
    ROUND_MS = 700,
    WARM_UP_MS = 100, /* In which new connections prepare their statements. */
    LEASE_MS = 600000,
};

typedef struct bench {
    const char *url;
    qd_records *workers[MAX_WORKERS];
    size_t worker_count;
    qd_file_record model;
    int64_t jobs; /* Of all rounds. */

    double deadline_ms;
    atomic_size_t submitted;
    atomic_size_t claimed;
    atomic_size_t served; /* Of the claims, in this phase. */
    qd_claim claims[MAX_JOBS + MAX_WORKERS];
} bench;

/* Does one piece of a phase's work. QD_NOT_FOUND when there is no more. */
typedef qd_status step(bench *self, qd_records *records, qd_error *err);

static qd_status submit(bench *self, qd_records *records, qd_error *err)
{
    if (qd_clock_ms() > self->deadline_ms || self->submitted >= MAX_JOBS)
        return QD_NOT_FOUND;
    const qd_submission submission = {{self->model}, .config = json_object(), .max_queue = INT32_MAX};
    qd_job_record job;
    qd_status status = records->jobs->add(records, &submission, &job, err);
    json_decref(submission.config);
    QD_TRY(status);
    qd_job_record_deinit(&job);
    self->submitted++;
    return QD_OK;
}

static qd_status claim(bench *self, qd_records *records, qd_error *err)
{
    qd_claim claimed;
    qd_job_record job;
    QD_TRY(records->queue->claim(records, (qd_claimant){.lease_ms = LEASE_MS}, &claimed, &job, err));
    qd_job_record_deinit(&job);
    self->claims[self->claimed++] = claimed;
    return QD_OK;
}

static const qd_claim *next_claim(bench *self)
{
    size_t next = self->served++;
    return next < self->claimed ? &self->claims[next] : NULL;
}

static qd_status renew(bench *self, qd_records *records, qd_error *err)
{
    const qd_claim *claimed = next_claim(self);
    return claimed ? records->queue->renew(records, claimed, LEASE_MS, err) : QD_NOT_FOUND;
}

static qd_status advance(bench *self, qd_records *records, qd_error *err)
{
    const qd_claim *claimed = next_claim(self);
    return claimed ? records->queue->advance(records, claimed, "emit", 0.5, err) : QD_NOT_FOUND;
}

static qd_status deliver(bench *self, qd_records *records, qd_error *err)
{
    const qd_claim *claimed = next_claim(self);
    if (!claimed)
        return QD_NOT_FOUND;
    qd_file_record result = {QD_MODEL_FILE, .id = claimed->job};
    qd_blob blob;
    QD_TRY(records->blobs->hold(records, &result, LEASE_MS, &blob, err));
    result.blob = blob.sequence;
    QD_TRY(records->queue->deliver(records, claimed, &result, (qd_job_outcome){.report = "{}"}, err));
    return records->blobs->release(records, &blob, err);
}

typedef struct shift {
    bench *bench;
    step *step;
    qd_records *records;
    pthread_t thread;
    qd_status status;
    qd_error err;
} shift;

static void *work(void *context)
{
    shift *self = context;
    while (self->status == QD_OK)
        self->status = self->step(self->bench, self->records, &self->err);
    return NULL;
}

static qd_status time_phase(bench *self, step *phase, double *seconds, qd_error *err)
{
    shift shifts[MAX_WORKERS];
    size_t started = 0;
    self->served = 0;
    double start_ms = qd_clock_ms();
    for (; started < self->worker_count; started++) {
        shifts[started] = (shift){self, phase, .records = self->workers[started]};
        if (pthread_create(&shifts[started].thread, NULL, work, &shifts[started]) != 0)
            break;
    }
    for (size_t i = 0; i < started; i++)
        pthread_join(shifts[i].thread, NULL);
    *seconds = (qd_clock_ms() - start_ms) / 1000;

    for (size_t i = 0; i < started; i++)
        if (shifts[i].status != QD_NOT_FOUND)
            return qd_fail(err, shifts[i].status, "%s", shifts[i].err.message);
    return started == self->worker_count ? QD_OK : qd_fail(err, QD_INTERNAL, "cannot start a thread");
}

enum {
    SUBMITTING,
    CLAIMING,
    RENEWING,
    ADVANCING,
    DELIVERING,
    PHASES,
};

static step *const phases[PHASES] = {submit, claim, renew, advance, deliver};

static qd_status play_round(bench *self, int submitting_ms, double seconds[PHASES], qd_error *err)
{
    self->submitted = 0;
    self->claimed = 0;
    self->deadline_ms = qd_clock_ms() + submitting_ms;
    for (size_t i = 0; i < PHASES; i++)
        QD_TRY(time_phase(self, phases[i], &seconds[i], err));

    int64_t counts[QD_JOB_STATE_COUNT];
    QD_TRY(self->workers[0]->jobs->count(self->workers[0], counts, err));
    self->jobs += (int64_t)self->submitted;
    if (self->claimed != self->submitted || counts[QD_JOB_SUCCEEDED] != self->jobs)
        return qd_fail(err, QD_INTERNAL, "not every job was claimed and delivered once");
    return QD_OK;
}

static qd_status hire(bench *self, size_t count, bool listens, qd_error *err)
{
    while (self->worker_count < count) {
        qd_records *records;
        QD_TRY(qd_postgres_records_open(self->url, &records, err));
        self->workers[self->worker_count++] = records;
        uint64_t heard = 0;
        if (listens && !records->queue->await(records, &heard, 10000))
            return qd_fail(err, QD_UNAVAILABLE, "a worker cannot listen: allow %d connections", 2 * MAX_WORKERS);
    }
    return QD_OK;
}

static void dismiss_all(bench *self)
{
    while (self->worker_count > 0) {
        qd_records *records = self->workers[--self->worker_count];
        records->destroy(records);
    }
}

static qd_status measure(bench *self, size_t workers, bool listens, qd_error *err)
{
    double seconds[PHASES];
    QD_TRY(hire(self, workers, listens, err));
    QD_TRY(play_round(self, WARM_UP_MS, seconds, err));
    QD_TRY(play_round(self, ROUND_MS, seconds, err));
    double jobs = (double)self->submitted;
    printf("| %zu%s |", workers, listens ? "" : ", none listening");
    for (size_t i = 0; i < PHASES; i++)
        printf(" %.0f |", jobs / seconds[i]);
    printf(" %.0f |\n", jobs / (seconds[SUBMITTING] + seconds[CLAIMING] + seconds[DELIVERING]));
    fflush(stdout);
    return QD_OK;
}

static qd_status describe_server(qd_records *records, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    if (qd_sql_run(&sql,
                   "SELECT current_setting('server_version'), current_setting('fsync'), "
                   "current_setting('synchronous_commit')",
                   NULL))
        printf("PostgreSQL %s, fsync %s, synchronous_commit %s\n\n", qd_sql_text(&sql, 0), qd_sql_text(&sql, 1),
               qd_sql_text(&sql, 2));
    return qd_sql_end(&sql);
}

static qd_status add_model(bench *self, qd_records *records, qd_error *err)
{
    qd_blob blob;
    bool created;
    self->model = (qd_file_record){QD_MODEL_FILE, .id = qd_id_from("source")};
    QD_TRY(records->blobs->hold(records, &self->model, LEASE_MS, &blob, err));
    self->model.blob = blob.sequence;
    return records->files->add(records, &self->model, &created, err);
}

static qd_status run(bench *self, qd_error *err)
{
    QD_TRY(hire(self, 1, true, err));
    QD_TRY_IN(qd_records_check_empty(self->workers[0], err), err, "the benchmark needs an empty database");
    QD_TRY(describe_server(self->workers[0], err));
    QD_TRY(add_model(self, self->workers[0], err));
    puts("| Workers | Submissions a second | Claims | Renewals | Reports of progress | Deliveries | Whole jobs |");
    puts("|---|---:|---:|---:|---:|---:|---:|");
    for (size_t workers = 1; workers <= MAX_WORKERS; workers *= 2)
        QD_TRY(measure(self, workers, true, err));
    dismiss_all(self);
    return measure(self, MAX_WORKERS, false, err);
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-') {
        fputs("usage: bench/run claims [URL of an empty database]\n", stderr);
        return 2;
    }
    static bench self;
    self.url = argv[1];
    qd_error err;
    qd_status status = run(&self, &err);
    dismiss_all(&self);
    if (status != QD_OK)
        fprintf(stderr, "%s\n", err.message);
    return status != QD_OK;
}
