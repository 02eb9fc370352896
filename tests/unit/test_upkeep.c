/* Leases, collection and expiry, with the steps of rival processes interleaved by hand. A span of 0 ms has run out. */
#include "storing.h"

static void tidy(int64_t retention_ms)
{
    qd_status status;
    while ((status = qd_store_tidy(store, retention_ms, &err)) == QD_OK)
        continue;
    assert_int_equal(status, QD_NOT_FOUND);
}

static bool is_whole(const qd_file_record *file)
{
    qd_fetched fetched;
    qd_status status = qd_store_fetch(store, file->kind, &file->id, &fetched, &err);
    qd_fetched_close(&fetched);
    assert_true(status == QD_OK || status == QD_NOT_FOUND);
    return status == QD_OK;
}

/* The first two steps of an upload. */
static qd_blob hold_and_put(const char *content, int64_t hold_ms, qd_file_record *file)
{
    qd_upload *upload = stage(QD_MODEL_FILE, content);
    qd_blob blob;
    *file = upload->file.record;
    OK(records->blobs->hold(records, file, hold_ms, &blob, &err));
    OK(store->blobs->put(store->blobs, &blob, upload->file.path.text, &err));
    file->blob = blob.sequence;
    qd_upload_destroy(upload);
    return blob;
}

static void a_lease_that_has_run_out_is_reaped_unless_renewed(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    qd_id reaped;
    qd_claim late = claim_next();
    assert_int_equal(records->queue->reap(records, &reaped, &err), QD_NOT_FOUND);
    OK(records->queue->renew(records, &late, 0, &err));
    OK(records->queue->renew(records, &late, LONG_MS, &err));
    assert_int_equal(records->queue->reap(records, &reaped, &err), QD_NOT_FOUND);

    OK(records->queue->renew(records, &late, 0, &err));
    OK(records->queue->reap(records, &reaped, &err));
    assert_string_equal(reaped.text, id.text);
    qd_claim rival = claim_next();
    qd_file_record result;
    assert_int_equal(records->queue->renew(records, &late, LONG_MS, &err), QD_CONFLICT);
    assert_int_equal(succeed(&late, "late", &result), QD_CONFLICT);
    OK(succeed(&rival, "in time", &result));
    assert_int_equal(get_job(id).attempts, 2);
}

static void a_removal_spares_an_upload_of_the_same_bytes(void **state)
{
    (void)state;
    qd_file_record old = add_model("same");
    qd_file_record again;
    qd_blob blob = hold_and_put("same", LONG_MS, &again);
    OK(qd_store_remove_file(store, &old, &err));
    tidy(0);

    bool created;
    OK(records->files->add(records, &again, &created, &err));
    OK(records->blobs->release(records, &blob, &err));
    tidy(0);
    assert_true(is_whole(&again));
}

static void a_stalled_remover_cannot_hit_a_later_upload(void **state)
{
    (void)state;
    qd_file_record file = add_model("same");
    OK(records->files->remove(records, file.kind, file.id.text, &err));
    qd_blob stalled;
    OK(records->blobs->condemn(records, 0, &stalled, &err));
    tidy(0);
    assert_false(has_blob(&file));

    add_model("same");
    OK(store->blobs->remove(store->blobs, &stalled, &err));
    OK(records->blobs->forget(records, &stalled, &err));
    assert_true(is_whole(&file));
    reopen();
    tidy(0);
    assert_true(is_whole(&file));
}

static void a_stalled_upload_cannot_record_a_collected_blob(void **state)
{
    (void)state;
    qd_file_record stalled;
    hold_and_put("same", 0, &stalled);
    tidy(0);
    assert_false(has_blob(&stalled));

    /* Not even when the place has been given to another upload, which is yet to fill it. */
    qd_blob other;
    OK(records->blobs->hold(records, &stalled, LONG_MS, &other, &err));
    bool created;
    assert_int_equal(records->files->add(records, &stalled, &created, &err), QD_UNAVAILABLE);
}

static void a_hold_that_runs_out_spares_a_recorded_blob(void **state)
{
    (void)state;
    qd_file_record file;
    bool created;
    hold_and_put("recorded", 0, &file);
    OK(records->files->add(records, &file, &created, &err));
    tidy(0);
    assert_true(is_whole(&file));
    OK(qd_store_remove_file(store, &file, &err));
    assert_false(has_blob(&file));
}

static void a_blob_that_no_record_knows_is_adopted_and_collected(void **state)
{
    (void)state;
    qd_file_record known = add_model("known");
    qd_upload *upload = stage(QD_MODEL_FILE, "stray");
    const qd_blob stray = {QD_MODEL_FILE, .id = upload->file.record.id};
    OK(store->blobs->put(store->blobs, &stray, upload->file.path.text, &err));
    OK(records->blobs->adopt(records, &stray, &err));
    OK(records->blobs->adopt(records, &(qd_blob){QD_MODEL_FILE, .id = known.id}, &err));
    tidy(0);
    assert_false(has_blob(&upload->file.record));
    assert_true(is_whole(&known));
    qd_upload_destroy(upload);
}

static void after_a_crash_only_recorded_blobs_stay(void **state)
{
    (void)state;
    qd_file_record recorded;
    qd_file_record unrecorded;
    bool created;
    hold_and_put("recorded", LONG_MS, &recorded);
    OK(records->files->add(records, &recorded, &created, &err));
    hold_and_put("unrecorded", LONG_MS, &unrecorded);
    tidy(0);
    assert_true(has_blob(&unrecorded));

    reopen();
    tidy(0);
    assert_false(has_blob(&unrecorded));
    assert_true(is_whole(&recorded));
    OK(qd_store_remove_file(store, &recorded, &err));
    assert_false(has_blob(&recorded));
}

/* Queues a job that brings its model along. */
static qd_id bring(const char *content, const char *config, qd_file_record *file)
{
    qd_upload *upload = stage(QD_MODEL_FILE, content);
    *file = upload->file.record;
    qd_submission submission = {.inputs = {*file}, .uploaded = {true}, .config = json_loads(config, 0, NULL)};
    const qd_local_path paths[QD_INPUT_COUNT] = {upload->file.path};
    qd_job_record job;
    OK(qd_store_add_job(store, &submission, paths, &job, &err));
    qd_job_record_deinit(&job);
    json_decref(submission.config);
    qd_upload_destroy(upload);
    return job.id;
}

static qd_file_record finish_next(const char *content)
{
    qd_claim claim = claim_next();
    qd_file_record result;
    OK(succeed(&claim, content, &result));
    return result;
}

static void expire_all_that_has_ended(void)
{
    usleep(2000);
    tidy(1);
}

static void a_job_expires_with_the_files_that_only_it_has(void **state)
{
    (void)state;
    qd_file_record source;
    qd_id id = bring("source", "{}", &source);
    qd_file_record result = finish_next("result");
    tidy(0);
    tidy(LONG_MS);
    assert_int_equal(get_job(id).state, QD_JOB_SUCCEEDED);

    expire_all_that_has_ended();
    assert_int_equal(records->jobs->remove(records, id.text, &err), QD_NOT_FOUND);
    assert_false(is_whole(&source) || has_blob(&source));
    assert_false(is_whole(&result) || has_blob(&result));
}

static void the_files_of_a_deleted_job_expire_when_it_would_have(void **state)
{
    (void)state;
    qd_file_record source;
    qd_id id = bring("source", "{}", &source);
    qd_file_record result = finish_next("result");
    OK(records->jobs->remove(records, id.text, &err));
    tidy(LONG_MS);
    assert_true(is_whole(&source) && is_whole(&result));
    expire_all_that_has_ended();
    assert_false(is_whole(&source) || is_whole(&result));
}

static void what_else_holds_a_file_keeps_it_from_expiring(void **state)
{
    (void)state;
    qd_file_record file;
    qd_file_record kept[4] = {add_model("uploaded before")};
    bring("uploaded before", "{\"name\": \"net\"}", &file);
    kept[1] = finish_next("first version");
    bring("uploaded after", "{\"name\": \"net\"}", &file);
    kept[2] = finish_next("second version");
    kept[3] = add_model("uploaded after");

    qd_file_record shared;
    bring("other", "{}", &file);
    finish_next("a result, and then an input");
    qd_id waiting = bring("a result, and then an input", "{}", &shared);
    expire_all_that_has_ended();
    assert_false(is_whole(&file));
    assert_true(is_whole(&shared));

    OK(cancel(waiting, &err));
    expire_all_that_has_ended();
    assert_false(is_whole(&shared));
    for (size_t i = 0; i < QD_COUNT(kept); i++)
        assert_true(is_whole(&kept[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_lease_that_has_run_out_is_reaped_unless_renewed),
        TEST(a_removal_spares_an_upload_of_the_same_bytes),
        TEST(a_stalled_remover_cannot_hit_a_later_upload),
        TEST(a_stalled_upload_cannot_record_a_collected_blob),
        TEST(a_hold_that_runs_out_spares_a_recorded_blob),
        TEST(a_blob_that_no_record_knows_is_adopted_and_collected),
        EMBEDDED_TEST(after_a_crash_only_recorded_blobs_stay),
        TEST(a_job_expires_with_the_files_that_only_it_has),
        TEST(the_files_of_a_deleted_job_expire_when_it_would_have),
        TEST(what_else_holds_a_file_keeps_it_from_expiring),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
