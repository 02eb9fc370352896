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
static atomic_int refusals;
static atomic_int outlasted_transfers;
static atomic_bool must_stop;
static double lease_s;

static int act_as_job(const char *job_folder)
{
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
    refusals = 0;
    outlasted_transfers = 0;
    must_stop = false;
    lease_s = 0.04;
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
    if (!must_stop && !qd_job_state_is_final(get_job(watched->job).state))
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
    const qd_pool_options options = {.workers = 1, .lease_s = lease_s, .retention_s = INFINITY};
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

static void a_pool_that_is_new_to_a_shared_store_gives_the_others_time_to_renew(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    qd_claim late = claim_next();
    OK(records->queue->renew(records, &late, 0, &err));
    bend_the_store();
    lease_s = 0.5;
    store->is_shared = true;
    double start_ms = qd_clock_ms();
    assert_int_equal(run_pool_for(id).attempts, 2);
    assert_true(qd_clock_ms() - start_ms >= 1000 * lease_s);
}

static qd_status fail_for_now(qd_error *why)
{
    refusals++;
    return qd_fail(why, QD_UNAVAILABLE, "out of reach");
}

static qd_status fail_to_renew(qd_records *self, const qd_claim *claim, int64_t lease_ms, qd_error *why)
{
    (void)self;
    (void)claim;
    (void)lease_ms;
    renewals++;
    return fail_for_now(why);
}

static void a_job_outlasts_renewals_that_fail(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    bend_the_store();
    queue.renew = fail_to_renew;
    store->blobs->fetch = fetch_slowly;
    qd_job_record job = run_pool_for(id);
    assert_int_equal(outlasted_transfers, 1);
    assert_int_equal(job.state, QD_JOB_SUCCEEDED);
    assert_int_equal(job.attempts, 1);
}

static qd_status fail_to_put_once(qd_blobs *blobs, const qd_blob *blob, const char *source, qd_error *why)
{
    (void)blob;
    (void)source;
    blobs->put = real_blobs.put;
    return fail_for_now(why);
}

static qd_status fail_to_deliver_once(qd_records *self, const qd_claim *claim, qd_file_record *result,
                                      qd_job_outcome outcome, qd_error *why)
{
    return refusals < 2 ? fail_for_now(why) : real_queue.deliver(self, claim, result, outcome, why);
}

static void a_result_is_kept_until_the_store_takes_it(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    bend_the_store();
    lease_s = 1;
    store->blobs->put = fail_to_put_once;
    queue.deliver = fail_to_deliver_once;
    qd_job_record job = run_pool_for(id);
    assert_int_equal(refusals, 2);
    assert_int_equal(job.state, QD_JOB_SUCCEEDED);
    assert_int_equal(job.claims, 1);
}

static qd_status fail_to_fetch(qd_blobs *blobs, const qd_blob *blob, qd_fetched *file, qd_error *why)
{
    (void)blobs;
    (void)blob;
    (void)file;
    return fail_for_now(why);
}

static void a_file_that_never_comes_uses_up_the_attempts(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    bend_the_store();
    store->blobs->fetch = fail_to_fetch;
    qd_job_record job = run_pool_for(id);
    assert_int_equal(job.attempts, QD_MAX_ATTEMPTS);
    assert_non_null(strstr(job.error.message, "cannot fetch the inputs: out of reach"));
}

/* The first ping is the attempt's, and the rest are the pool's before it claims again. */
static qd_status come_back_after_pings(qd_blobs *blobs, qd_error *why)
{
    static int pings;
    if (++pings < 4)
        return fail_for_now(why);
    blobs->fetch = real_blobs.fetch;
    return QD_OK;
}

static void a_long_outage_of_the_blobs_costs_no_attempt(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    bend_the_store();
    store->blobs->fetch = fail_to_fetch;
    store->blobs->ping = come_back_after_pings;
    qd_job_record job = run_pool_for(id);
    assert_int_equal(job.state, QD_JOB_SUCCEEDED);
    assert_int_equal(job.attempts, 1);
    assert_int_equal(job.claims, 2);
}

/* It ends only when the job is back in the queue. */
static qd_status fetch_past_the_stop(qd_blobs *blobs, const qd_blob *blob, qd_fetched *file, qd_error *why)
{
    must_stop = true;
    int64_t counts[QD_JOB_STATE_COUNT] = {0};
    const double deadline_ms = qd_clock_ms() + 60000;
    while (records->jobs->count(records, counts, why) == QD_OK && !counts[QD_JOB_QUEUED] && qd_clock_ms() < deadline_ms)
        usleep(1000);
    outlasted_transfers += (int)counts[QD_JOB_QUEUED];
    return real_blobs.fetch(blobs, blob, file, why);
}

static void a_stop_gives_a_job_back_in_mid_transfer(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    bend_the_store();
    store->blobs->fetch = fetch_past_the_stop;
    qd_job_record job = run_pool_for(id);
    assert_int_equal(outlasted_transfers, 1);
    assert_int_equal(job.state, QD_JOB_QUEUED);
    assert_int_equal(job.attempts, 0);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], QD_JOB_COMMAND) == 0)
        return act_as_job(argv[2]);
    const struct CMUnitTest tests[] = {
        TEST(the_lease_is_renewed_during_transfers),
        TEST(the_job_of_a_silent_pool_is_taken_over),
        TEST(a_pool_that_is_new_to_a_shared_store_gives_the_others_time_to_renew),
        TEST(a_job_outlasts_renewals_that_fail),
        TEST(a_result_is_kept_until_the_store_takes_it),
        TEST(a_file_that_never_comes_uses_up_the_attempts),
        TEST(a_long_outage_of_the_blobs_costs_no_attempt),
        TEST(a_stop_gives_a_job_back_in_mid_transfer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
