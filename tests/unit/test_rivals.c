/* Transactions that race. Each thread has a connection of its own where the database allows many writers. */
#include <stdatomic.h>
#include <stdio.h>

#include "storing.h"

enum {
    RIVALS = 6,
    ROUNDS = 12,
};

/* cmocka's assertions only work on the main thread, so rivals just tell how they fared. */
typedef qd_status rival_move(int rival, qd_error *why);

typedef struct runner {
    rival_move *move;
    int rival;
    pthread_barrier_t *start;
    qd_status status;
    qd_error why;
} runner;

static runner runners[RIVALS];

static void *run(void *context)
{
    runner *self = context;
    pthread_barrier_wait(self->start);
    self->status = self->move(self->rival, &self->why);
    return NULL;
}

/* Gives how many succeeded. The others must have failed with `refusal`. */
static int race(rival_move *move, qd_status refusal)
{
    pthread_barrier_t start;
    pthread_t threads[RIVALS];
    pthread_barrier_init(&start, NULL, RIVALS);
    for (int i = 0; i < RIVALS; i++) {
        runners[i] = (runner){move, i, .start = &start};
        assert_int_equal(pthread_create(&threads[i], NULL, run, &runners[i]), 0);
    }
    for (int i = 0; i < RIVALS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);

    int winners = 0;
    for (int i = 0; i < RIVALS; i++) {
        if (runners[i].status != QD_OK && runners[i].status != refusal)
            fail_msg("rival %d: %s", i, runners[i].why.message);
        winners += runners[i].status == QD_OK;
    }
    return winners;
}

/* A model for each rival, so that no file's lock puts them in a row. */
static qd_file_record models[RIVALS];

static void add_models(void)
{
    for (int i = 0; i < RIVALS; i++)
        models[i] = add_model((char[]){(char)('a' + i), '\0'});
}

static qd_status submit(qd_submission submission, qd_id *id, qd_error *why)
{
    qd_job_record job;
    submission.config = json_object();
    qd_status status = records->jobs->add(records, &submission, &job, why);
    json_decref(submission.config);
    QD_TRY(status);
    qd_job_record_deinit(&job);
    *id = job.id;
    return QD_OK;
}

static qd_id ids[RIVALS];
static char round_key[16];

static atomic_int claims;

static qd_status claim_all(int rival, qd_error *why)
{
    (void)rival;
    for (qd_claim claim;; claims++)
        QD_TRY(try_to_claim(records, false, &claim, why));
}

static void each_job_is_claimed_once(void **state)
{
    (void)state;
    const int jobs = RIVALS * ROUNDS;
    for (int i = 0; i < jobs; i++)
        add_job("{}");
    race(claim_all, QD_NOT_FOUND);
    assert_int_equal(claims, jobs);
    assert_int_equal(count_in(QD_JOB_RUNNING), jobs);
    assert_int_equal(count_in(QD_JOB_QUEUED), 0);
}

static qd_name_record versions[RIVALS];

static qd_status point_or_remove(int rival, qd_error *why)
{
    if (rival == 0)
        return records->names->remove(records, "net", why);
    return records->names->set(records, "net", models[rival].id.text, &versions[rival], why);
}

static void each_version_is_given_once(void **state)
{
    (void)state;
    add_models();
    for (int round = 0; round < ROUNDS; round++) {
        int64_t before = point("net", &models[0]);
        race(point_or_remove, QD_OK);
        unsigned given = 0;
        for (int i = 1; i < RIVALS; i++) {
            assert_string_equal(versions[i].model.text, models[i].id.text);
            assert_in_range(versions[i].version, before + 1, before + RIVALS - 1);
            given |= 1U << (versions[i].version - before);
        }
        assert_int_equal(given, (1U << RIVALS) - 2);
    }
}

static qd_status submit_with_key(int rival, qd_error *why)
{
    return submit((qd_submission){{models[rival]}, .key = round_key, .fingerprint = "same"}, &ids[rival], why);
}

static void a_key_makes_one_job(void **state)
{
    (void)state;
    add_models();
    for (int round = 0; round < ROUNDS; round++) {
        snprintf(round_key, sizeof round_key, "%d", round);
        race(submit_with_key, QD_OK);
        for (int i = 1; i < RIVALS; i++)
            assert_string_equal(ids[i].text, ids[0].text);
    }
    assert_int_equal(count_in(QD_JOB_QUEUED), ROUNDS);
}

static size_t max_queue;

static qd_status submit_with_limit(int rival, qd_error *why)
{
    return submit((qd_submission){{models[rival]}, .max_queue = max_queue}, &ids[rival], why);
}

static void the_queue_never_passes_its_limit(void **state)
{
    (void)state;
    add_models();
    for (max_queue = 1; max_queue <= ROUNDS; max_queue++)
        assert_int_equal(race(submit_with_limit, QD_QUEUE_FULL), 1);
}

/* Rivals go in pairs, with a model for each pair. Whoever comes second fails, in a way that depends on the order. */
static qd_status remove_or_use(int rival, qd_error *why)
{
    const qd_file_record *model = &models[rival / 2];
    if (rival % 2 == 0) {
        qd_status status = records->files->remove(records, model->kind, model->id.text, why);
        return status == QD_CONFLICT ? QD_NOT_FOUND : status;
    }
    if (rival == 1)
        return records->names->set(records, "net", model->id.text, &versions[rival], why);
    return submit((qd_submission){.inputs = {*model}}, &ids[rival], why);
}

static void a_model_is_either_removed_or_put_to_use(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        add_models();
        race(remove_or_use, QD_NOT_FOUND);
        for (int i = 0; i < RIVALS; i += 2)
            assert_int_not_equal(runners[i].status, runners[i + 1].status);
        records->names->remove(records, "net", &err);
        for (int i = 3; i < RIVALS; i += 2)
            if (runners[i].status == QD_OK)
                OK(cancel(ids[i], &err));
    }
}

static qd_blob held;
static qd_blob condemned[RIVALS];

static qd_status record_or_condemn(int rival, qd_error *why)
{
    bool created;
    if (rival > 0)
        return records->blobs->condemn(records, LONG_MS, &condemned[rival], why);
    qd_status status = records->files->add(records, &models[0], &created, why);
    return status == QD_UNAVAILABLE ? QD_NOT_FOUND : status;
}

static void a_blob_is_either_recorded_or_condemned_once(void **state)
{
    (void)state;
    for (int round = 0; round < 2 * ROUNDS; round++) {
        models[0] = (qd_file_record){.id = qd_id_from((char[]){(char)('a' + round), '\0'})};
        OK(records->blobs->hold(records, &models[0], 0, &held, &err));
        models[0].blob = held.sequence;
        assert_int_equal(race(record_or_condemn, QD_NOT_FOUND), 1);
    }
}

static qd_status release_or_remove(int rival, qd_error *why)
{
    if (rival > 0)
        return records->files->remove(records, held.kind, held.id.text, why);
    return records->blobs->release(records, &held, why);
}

static void a_blob_that_loses_its_file_and_its_holder_at_once_is_collected(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        qd_file_record model = add_model("model");
        OK(records->blobs->hold(records, &model, LONG_MS, &held, &err));
        assert_int_equal(race(release_or_remove, QD_NOT_FOUND), 2);
        OK(qd_store_tidy(store, 0, &err));
        assert_false(has_blob(&model));
    }
}

static qd_claim contested;

static qd_status deliver_or_reap(int rival, qd_error *why)
{
    if (rival % 2 == 0) {
        qd_status status = records->queue->reap(records, &ids[rival], why);
        return status == QD_NOT_FOUND ? QD_CONFLICT : status;
    }
    return records->queue->deliver(records, &contested, &models[rival], (qd_job_outcome){.report = "{}"}, why);
}

static void an_attempt_ends_once(void **state)
{
    (void)state;
    add_models();
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < RIVALS; i++) {
            OK(records->blobs->find(records, models[i].kind, models[i].id.text, &held, &err));
            models[i].blob = held.sequence;
        }
        add_job("{\"name\": \"net\"}");
        contested = claim_next();
        OK(records->queue->renew(records, &contested, 0, &err));
        assert_int_equal(race(deliver_or_reap, QD_CONFLICT), 1);
        cancel(contested.job, &err);
    }
    assert_int_equal(count_in(QD_JOB_SUCCEEDED) + count_in(QD_JOB_CANCELLED), ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_job_is_claimed_once),
        TEST(each_version_is_given_once),
        TEST(a_key_makes_one_job),
        TEST(the_queue_never_passes_its_limit),
        TEST(a_model_is_either_removed_or_put_to_use),
        TEST(a_blob_is_either_recorded_or_condemned_once),
        TEST(a_blob_that_loses_its_file_and_its_holder_at_once_is_collected),
        TEST(an_attempt_ends_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
