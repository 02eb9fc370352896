/* The pool, on a store that is slow or out of reach. This program also stands in for the job's process. */
#include <math.h>
#include <stdatomic.h>

#include "storing.h"
#include "worker/pool.h"
#include "worker/protocol.h"

static qd_blobs real_blobs;
static qd_job_queue real_queue;
static qd_job_queue queue;
static atomic_int renewals;
static atomic_int outlasted_transfers;

static int act_as_job(const char *job_folder)
{
    if (getenv("JOBS_HANG"))
        sleep(LONG_MS / 1000);
    qd_local_path result;
    if (qd_local_path_join(&result, job_folder, QD_RESULT_FILE, &err) != QD_OK ||
        qd_file_write(result.text, "abc", 3, QD_NO_SYNC, &err) != QD_OK)
        return 1;
    dprintf(QD_PIPE_DESCRIPTOR, "{\"id\": \"%s\", \"bytes\": 3, \"report\": \"{}\"}\n", qd_digest_bytes("abc", 3).hex);
    return 0;
}

/* The store grants long leases whatever the pool asks for, so that none runs out on a busy machine. */
static qd_status claim_for_long(qd_records *self, qd_claimant claimant, qd_claim *claim, qd_job_record *job,
                                qd_error *why)
{
    claimant.lease_ms += LONG_MS;
    return real_queue.claim(self, claimant, claim, job, why);
}

static qd_status count_renewal(qd_records *self, const qd_claim *claim, int64_t lease_ms, qd_error *why)
{
    renewals++;
    return real_queue.renew(self, claim, lease_ms + LONG_MS, why);
}

static void bend_the_store(void)
{
    real_blobs = *store->blobs;
    real_queue = *records->queue;
    queue = real_queue;
    queue.claim = claim_for_long;
    queue.renew = count_renewal;
    records->queue = &queue;
}

typedef struct watch {
    qd_pool *pool;
    qd_id job;
} watch;

static void stop_once_it_has_ended(uv_timer_t *timer)
{
    const watch *watched = timer->data;
    if (!qd_job_state_is_final(get_job(watched->job).state))
        return;
    qd_pool_stop(watched->pool);
    uv_close((uv_handle_t *)timer, NULL);
}

static qd_job_record run_pool_for(qd_id job)
{
    uv_loop_t loop;
    uv_timer_t timer;
    watch watched = {.job = job};
    assert_int_equal(uv_loop_init(&loop), 0);
    const qd_pool_options options = {.workers = 1, .lease_s = 0.04, .retention_s = INFINITY};
    OK(qd_pool_create(&loop, store, options, &watched.pool, &err));
    uv_timer_init(&loop, &timer);
    timer.data = &watched;
    uv_timer_start(&timer, stop_once_it_has_ended, 5, 5);
    uv_run(&loop, UV_RUN_DEFAULT);
    qd_pool_destroy(watched.pool);
    assert_int_equal(uv_loop_close(&loop), 0);
    return get_job(job);
}

static void take_two_leases(void)
{
    const int goal = renewals + 8;
    const double deadline_ms = qd_clock_ms() + 60000;
    while (renewals < goal && qd_clock_ms() < deadline_ms)
        usleep(1000);
    outlasted_transfers += renewals >= goal;
}

static qd_status fetch_slowly(qd_blobs *blobs, const qd_blob *blob, qd_fetched *file, qd_error *why)
{
    take_two_leases();
    return real_blobs.fetch(blobs, blob, file, why);
}

static qd_status put_slowly(qd_blobs *blobs, const qd_blob *blob, const char *source, qd_error *why)
{
    take_two_leases();
    return real_blobs.put(blobs, blob, source, why);
}

static void the_lease_is_renewed_during_transfers(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    bend_the_store();
    store->blobs->fetch = fetch_slowly;
    store->blobs->put = put_slowly;
    qd_job_record job = run_pool_for(id);
    assert_int_equal(outlasted_transfers, 2);
    assert_int_equal(job.state, QD_JOB_SUCCEEDED);
    assert_int_equal(job.attempts, 1);
}

static void the_job_of_a_silent_pool_is_taken_over(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    qd_claim silent = claim_next();
    OK(records->queue->renew(records, &silent, 30, &err));
    bend_the_store();
    qd_job_record job = run_pool_for(id);
    assert_int_equal(job.state, QD_JOB_SUCCEEDED);
    assert_int_equal(job.attempts, 2);
}

static qd_status fail_to_renew(qd_records *self, const qd_claim *claim, int64_t lease_ms, qd_error *why)
{
    (void)self;
    (void)claim;
    (void)lease_ms;
    return qd_fail(why, QD_UNAVAILABLE, "out of reach");
}

static void a_pool_that_cannot_renew_kills_its_process(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    bend_the_store();
    queue.renew = fail_to_renew;
    setenv("JOBS_HANG", "1", true);
    qd_job_record job = run_pool_for(id);
    unsetenv("JOBS_HANG");
    assert_int_equal(job.attempts, QD_MAX_ATTEMPTS);
    assert_non_null(strstr(job.error.message, "could not renew its lease"));
}

static qd_status fail_to_put_once(qd_blobs *blobs, const qd_blob *blob, const char *source, qd_error *why)
{
    (void)blob;
    (void)source;
    blobs->put = real_blobs.put;
    return qd_fail(why, QD_UNAVAILABLE, "out of reach");
}

static void passing_trouble_with_the_blobs_costs_only_an_attempt(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    bend_the_store();
    store->blobs->put = fail_to_put_once;
    qd_job_record job = run_pool_for(id);
    assert_int_equal(job.state, QD_JOB_SUCCEEDED);
    assert_int_equal(job.attempts, 2);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], QD_JOB_COMMAND) == 0)
        return act_as_job(argv[2]);
    const struct CMUnitTest tests[] = {
        TEST(the_lease_is_renewed_during_transfers),
        TEST(the_job_of_a_silent_pool_is_taken_over),
        TEST(a_pool_that_cannot_renew_kills_its_process),
        TEST(passing_trouble_with_the_blobs_costs_only_an_attempt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
