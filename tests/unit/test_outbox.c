/* The callbacks that wait in the record store. */
#include <pthread.h>
#include <stdatomic.h>

#include "storing.h"

#define CALLS_BACK "{\"callback_url\": \"HTTP://One:80/hook?key\"}"

enum {
    RIVALS = 4,
    RIVAL_CALLBACKS = 40,
};

static qd_status take(const char *busy, int64_t lease_ms, qd_due_callback *callback)
{
    return records->outbox->take(records, busy, lease_ms, callback, &err);
}

static void assert_none_is_due(const char *busy)
{
    qd_due_callback callback;
    assert_int_equal(take(busy, LONG_MS, &callback), QD_NOT_FOUND);
}

static void assert_only_callback(qd_id job, const char *words)
{
    qd_due_callback callback;
    OK(take(" ", 0, &callback));
    assert_string_equal(callback.job.text, job.text);
    assert_string_equal(callback.url, "HTTP://One:80/hook?key");
    assert_non_null(strstr(callback.body, words));
    assert_null(strstr(callback.body, "?key"));
    OK(records->outbox->remove(records, &callback, &err));
    qd_due_callback_deinit(&callback);
    assert_none_is_due(" ");
}

static void each_way_to_end_adds_one_callback(void **state)
{
    (void)state;
    const qd_error cause = {QD_WORKER_CRASHED, "lost"};
    qd_id job = add_job(CALLS_BACK);
    qd_claim claim = claim_next();
    qd_file_record result;
    OK(succeed(&claim, "result", &result));
    assert_only_callback(job, result.id.text);

    job = add_job(CALLS_BACK);
    claim = claim_next();
    OK((records->queue->fail)(records, &claim, &cause, &err));
    assert_only_callback(job, "\"state\":\"failed\"");

    job = add_job(CALLS_BACK);
    for (int attempt = 0; attempt < QD_MAX_ATTEMPTS; attempt++) {
        assert_none_is_due(" ");
        claim = claim_next();
        OK(records->queue->retry(records, &claim, &cause, &err));
    }
    assert_only_callback(job, "gave up");

    job = add_job(CALLS_BACK);
    claim = claim_next();
    OK(cancel(job, &err));
    OK(cancel(job, &err));
    assert_int_equal(succeed(&claim, "late", &result), QD_CONFLICT);
    OK(records->jobs->remove(records, job.text, &err));
    assert_only_callback(job, "\"state\":\"cancelled\"");

    OK(cancel(add_job("{}"), &err));
    assert_none_is_due(" ");
}

static void only_the_last_taker_can_postpone(void **state)
{
    (void)state;
    OK(cancel(add_job(CALLS_BACK), &err));
    assert_none_is_due(" other one ");
    qd_due_callback lost;
    qd_due_callback last;
    OK(take(" one:81 someone ", 0, &lost));
    OK(take(" ", LONG_MS, &last));
    assert_int_equal(last.tries, 2);
    OK(records->outbox->postpone(records, &lost, 0, &err));
    assert_none_is_due(" ");
    OK(records->outbox->postpone(records, &last, 0, &err));
    assert_only_callback(last.job, "cancelled");
    qd_due_callback_deinit(&lost);
    qd_due_callback_deinit(&last);
}

static atomic_int taken;

static void *take_all(void *secret)
{
    qd_error why;
    qd_due_callback callback;
    if (records->outbox->secret(records, secret, &why) != QD_OK)
        return NULL;
    for (; records->outbox->take(records, " ", LONG_MS, &callback, &why) == QD_OK; taken++)
        qd_due_callback_deinit(&callback);
    return NULL;
}

static void rivals_share_the_callbacks_and_one_secret(void **state)
{
    (void)state;
    for (int i = 0; i < RIVAL_CALLBACKS; i++)
        OK(cancel(add_job(CALLS_BACK), &err));
    pthread_t rivals[RIVALS];
    qd_id secrets[RIVALS] = {0};
    taken = 0;
    for (int i = 0; i < RIVALS; i++)
        assert_int_equal(pthread_create(&rivals[i], NULL, take_all, &secrets[i]), 0);
    for (int i = 0; i < RIVALS; i++)
        pthread_join(rivals[i], NULL);
    assert_int_equal(taken, RIVAL_CALLBACKS);
    for (int i = 0; i < RIVALS; i++) {
        assert_true(qd_is_digest(secrets[i].text));
        assert_string_equal(secrets[i].text, secrets[0].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_way_to_end_adds_one_callback),
        TEST(only_the_last_taker_can_postpone),
        TEST(rivals_share_the_callbacks_and_one_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
