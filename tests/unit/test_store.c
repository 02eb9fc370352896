/* The store, through its interfaces alone, so that these tests fit any implementation of them. */
#include <sqlite3.h>

#include "storing.h"

static const qd_error crash = {QD_WORKER_CRASHED, "it crashed"};

static void a_file_is_stored_once_under_its_digest(void **state)
{
    (void)state;
    qd_file_record first = add_model("abc");
    assert_string_equal(first.id.text, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_int_equal(first.bytes, 3);
    reopen();
    assert_int_equal(add_model("abc").sequence, first.sequence);

    qd_file_record found;
    assert_int_equal(qd_store_resolve(store, QD_DATASET_FILE, first.id.text, &found, &err), QD_NOT_FOUND);
    assert_true(has_blob(&first));
    OK(qd_store_remove_file(store, &first, &err));
    assert_false(has_blob(&first));
    assert_int_equal(qd_store_remove_file(store, &first, &err), QD_NOT_FOUND);
}

static void a_version_is_never_given_twice(void **state)
{
    (void)state;
    qd_file_record a = add_model("a");
    qd_file_record b = add_model("b");
    assert_int_equal(point("net", &a), 1);
    assert_int_equal(point("net", &a), 1);
    assert_int_equal(point("net", &b), 2);
    assert_int_equal(point("net", &a), 3);

    qd_name_record found;
    OK(records->names->get(records, "net", 2, &found, &err));
    assert_string_equal(found.model.text, b.id.text);
    OK(records->names->remove(records, "net", &err));
    assert_int_equal(records->names->get(records, "net", 0, &found, &err), QD_NOT_FOUND);
    assert_int_equal(point("net", &a), 4);
}

static void what_is_in_use_cannot_be_removed(void **state)
{
    (void)state;
    qd_file_record source = add_model("source");
    qd_file_record other = add_model("other");
    qd_id job = add_job("{}");
    assert_int_equal(qd_store_remove_file(store, &source, &err), QD_CONFLICT);
    assert_int_equal(records->jobs->remove(records, job.text, &err), QD_CONFLICT);
    OK(cancel(job, &err));
    point("net", &source);
    assert_int_equal(qd_store_remove_file(store, &source, &err), QD_CONFLICT);
    assert_true(has_blob(&source));

    point("net", &other);
    OK(qd_store_remove_file(store, &source, &err));
    qd_name_record found;
    assert_int_equal(records->names->get(records, "net", 1, &found, &err), QD_NOT_FOUND);
    OK(records->jobs->remove(records, job.text, &err));
}

static void a_failed_submission_stores_nothing(void **state)
{
    (void)state;
    qd_upload *upload = stage(QD_MODEL_FILE, "model");
    const qd_file_record missing = {.kind = QD_DATASET_FILE, .id = qd_id_from("missing")};
    qd_submission submission = {.inputs = {upload->file.record, missing}, .uploaded = {true}, .config = json_object()};
    const qd_local_path paths[QD_INPUT_COUNT] = {upload->file.path};
    qd_job_record job;
    assert_int_equal(qd_store_add_job(store, &submission, paths, &job, &err), QD_NOT_FOUND);

    qd_file_record found;
    assert_int_equal(qd_store_resolve(store, QD_MODEL_FILE, upload->file.record.id.text, &found, &err), QD_NOT_FOUND);
    assert_false(has_blob(&upload->file.record));
    json_decref(submission.config);
    qd_upload_destroy(upload);
}

static void success_records_the_model_the_name_and_the_report(void **state)
{
    (void)state;
    qd_id first = add_job("{\"name\": \"net\"}");
    add_job("{}");
    qd_claim claim = claim_next();
    assert_string_equal(claim.job.text, first.text);
    OK(records->queue->advance(records, &claim, "emit", 0.5, &err));
    assert_true(get_job(first).progress == 0.5);
    qd_file_record result;
    OK(succeed(&claim, "result", &result));

    reopen();
    qd_job_record job = get_job(first);
    assert_int_equal(job.state, QD_JOB_SUCCEEDED);
    assert_int_equal(job.version, 1);
    assert_int_equal(job.error.status, QD_OK);
    qd_file_record named;
    OK(qd_store_resolve(store, QD_MODEL_FILE, "net", &named, &err));
    assert_string_equal(named.id.text, result.id.text);
    char *report;
    OK(records->jobs->report(records, first.text, &report, &err));
    assert_string_equal(report, "{\"a\":1}");
    qd_free(report);
    assert_int_equal(cancel(first, &err), QD_CONFLICT);
}

static void a_void_claim_changes_nothing(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    qd_claim stale = claim_next();
    OK(records->queue->release(records, &stale, &err));
    qd_claim fresh = claim_next();
    assert_int_equal(get_job(id).attempts, 1);

    qd_file_record result;
    assert_int_equal(succeed(&stale, "late", &result), QD_CONFLICT);
    assert_false(has_blob(&result));
    assert_int_equal((records->queue->fail)(records, &stale, &crash, &err), QD_CONFLICT);
    assert_int_equal(records->queue->retry(records, &stale, &crash, &err), QD_CONFLICT);
    OK(records->queue->check(records, &fresh, &err));

    OK(cancel(id, &err));
    assert_int_equal(succeed(&fresh, "late", &result), QD_CONFLICT);
    assert_int_equal(get_job(id).state, QD_JOB_CANCELLED);
}

static void a_lost_job_is_tried_three_times(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    qd_claim lost = claim_next();
    OK(records->queue->renew(records, &lost, 0, &err));
    OK(records->queue->reap(records, &id, &err));
    assert_int_equal(get_job(id).state, QD_JOB_QUEUED);
    for (int attempt = 2; attempt <= QD_MAX_ATTEMPTS; attempt++) {
        qd_claim claim = claim_next();
        OK(records->queue->retry(records, &claim, &crash, &err));
    }
    qd_job_record job = get_job(id);
    assert_int_equal(job.state, QD_JOB_FAILED);
    assert_int_equal(job.attempts, 3);
    assert_int_equal(job.error.status, QD_WORKER_CRASHED);
    assert_non_null(strstr(job.error.message, crash.message));
}

static void jobs_are_listed_by_state_tag_and_page(void **state)
{
    (void)state;
    const qd_job_state queued = QD_JOB_QUEUED;
    add_job("{\"tags\": [\"a\", \"b\", \"a\"]}");
    qd_id second = add_job("{\"tags\": [\"a\"]}");
    add_job("{}");
    claim_next();
    assert_int_equal(count_listed(NULL, NULL, everything), 3);
    assert_int_equal(count_listed(&queued, NULL, everything), 2);
    assert_int_equal(count_listed(NULL, "a", everything), 2);
    assert_int_equal(count_listed(&queued, "a", everything), 1);
    assert_int_equal(count_listed(&queued, "b", everything), 0);
    assert_int_equal(count_listed(NULL, NULL, (qd_page){INT64_MAX, 2}), 2);
    assert_int_equal(count_listed(NULL, "a", (qd_page){get_job(second).sequence, 10}), 1);
}

static void *cancel_soon(void *id)
{
    qd_error why;
    usleep(20000);
    cancel(*(qd_id *)id, &why);
    return NULL;
}

static void a_waiter_hears_of_the_end_at_once(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    qd_job_record job;
    OK(records->jobs->await(records, id.text, 5, &job, &err));
    assert_int_equal(job.state, QD_JOB_QUEUED);
    qd_job_record_deinit(&job);

    pthread_t thread;
    double start_ms = qd_clock_ms();
    assert_int_equal(pthread_create(&thread, NULL, cancel_soon, &id), 0);
    OK(records->jobs->await(records, id.text, 60000, &job, &err));
    pthread_join(thread, NULL);
    assert_int_equal(job.state, QD_JOB_CANCELLED);
    assert_true(qd_clock_ms() - start_ms < 30000);
    qd_job_record_deinit(&job);
}

static void *advance_soon(void *claim)
{
    qd_error why;
    usleep(20000);
    records->queue->advance(records, claim, "emit", 0.5, &why);
    return NULL;
}

static void a_watcher_hears_of_each_change(void **state)
{
    (void)state;
    qd_job_record job = get_job(add_job("{}"));
    OK(records->jobs->await_change(records, &job, 5, &job, &err));
    qd_job_record_deinit(&job);
    assert_int_equal(job.state, QD_JOB_QUEUED);

    qd_claim claim = claim_next();
    OK(records->jobs->await_change(records, &job, LONG_MS, &job, &err));
    qd_job_record_deinit(&job);
    assert_int_equal(job.state, QD_JOB_RUNNING);

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, advance_soon, &claim), 0);
    OK(records->jobs->await_change(records, &job, LONG_MS, &job, &err));
    pthread_join(thread, NULL);
    qd_job_record_deinit(&job);
    assert_string_equal(job.stage, "emit");
}

static void jobs_are_counted_by_state(void **state)
{
    (void)state;
    qd_id ids[6];
    for (size_t i = 0; i < QD_COUNT(ids); i++)
        ids[i] = add_job("{}");
    claim_next();
    for (size_t i = 3; i < QD_COUNT(ids); i++)
        OK(cancel(ids[i], &err));
    OK(records->jobs->remove(records, ids[3].text, &err));

    const int64_t expected[QD_JOB_STATE_COUNT] = {[QD_JOB_QUEUED] = 2, [QD_JOB_RUNNING] = 1, [QD_JOB_CANCELLED] = 2};
    int64_t counts[QD_JOB_STATE_COUNT];
    OK(records->jobs->count(records, counts, &err));
    assert_memory_equal(counts, expected, sizeof expected);
}

static void a_job_that_needs_a_gpu_waits_for_one(void **state)
{
    (void)state;
    qd_id plain = add_job("{\"device\": \"auto\"}");
    qd_id first = add_job("{\"device\": \"cuda\"}");
    qd_id second = add_job("{\"device\": \"cuda\"}");
    qd_claim claim;
    OK(try_to_claim(records, true, &claim, &err));
    assert_string_equal(claim.job.text, first.text);
    assert_string_equal(claim_next().job.text, plain.text);
    assert_int_equal(try_to_claim(records, false, &claim, &err), QD_NOT_FOUND);

    plain = add_job("{}");
    OK(try_to_claim(records, true, &claim, &err));
    assert_string_equal(claim.job.text, second.text);
    OK(try_to_claim(records, true, &claim, &err));
    assert_string_equal(claim.job.text, plain.text);
}

static void expect_word(uint64_t *heard)
{
    assert_true(records->queue->await(records, heard, LONG_MS));
    while (records->queue->await(records, heard, 20))
        continue;
}

static void workers_hear_when_a_job_is_queued_or_cancelled(void **state)
{
    (void)state;
    uint64_t heard = 0;
    records->queue->interrupt(records);
    expect_word(&heard);
    qd_id id = add_job("{}");
    expect_word(&heard);
    qd_claim claim = claim_next();
    OK(records->queue->release(records, &claim, &err));
    expect_word(&heard);
    OK(cancel(id, &err));
    expect_word(&heard);
}

static qd_status submit_with_key(const char *key, qd_job_record *job)
{
    qd_submission submission = {{add_model("source")}, .config = json_object(), .key = key, .fingerprint = "same"};
    qd_status status = records->jobs->add(records, &submission, job, &err);
    json_decref(submission.config);
    qd_job_record_deinit(job);
    return status;
}

static void text_need_not_be_utf8(void **state)
{
    (void)state;
    const char *odd = "caf\xe9 \xed\xa0\x80 \xc3";
    qd_job_record job;
    qd_name_record name;
    qd_file_record file;
    assert_int_equal(records->jobs->get(records, odd, &job, &err), QD_NOT_FOUND);
    assert_int_equal(cancel(qd_id_from(odd), &err), QD_NOT_FOUND);
    assert_int_equal(records->names->get(records, odd, 0, &name, &err), QD_NOT_FOUND);
    assert_int_equal(records->names->remove(records, odd, &err), QD_NOT_FOUND);
    assert_int_equal(records->files->get(records, QD_MODEL_FILE, odd, &file, &err), QD_NOT_FOUND);
    assert_int_equal(count_listed(NULL, odd, everything), 0);

    OK(submit_with_key("caf\xe9", &job));
    OK(submit_with_key("caf\xe8", &job));
    OK(submit_with_key("caf\xe9", &job));
    assert_int_equal(count_in(QD_JOB_QUEUED), 2);
    qd_claim claim = claim_next();
    OK((records->queue->fail)(records, &claim, &(qd_error){QD_INVALID_MODEL, "caf\xc3\xa9 or caf\xe9"}, &err));
    assert_non_null(strstr(get_job(job.id).error.message, "caf\xc3\xa9 or caf"));
}

static void a_tag_may_be_long(void **state)
{
    (void)state;
    char tag[10000] = "";
    uint32_t noise = 1; /* So that it cannot be compressed. */
    for (size_t i = 0; i < sizeof tag - 1; i++) {
        noise = noise * 1664525 + 1013904223;
        tag[i] = (char)('a' + (noise >> 24) % 26);
    }
    char config[sizeof tag + 32];
    snprintf(config, sizeof config, "{\"tags\": [\"%s\"]}", tag);
    add_job(config);
    assert_int_equal(count_listed(NULL, tag, everything), 1);
}

static void a_start_ends_the_leases(void **state)
{
    (void)state;
    qd_id id = add_job("{}");
    claim_next();
    reopen();
    OK(records->queue->reap(records, &id, &err));
}

static void a_start_clears_only_its_own_scratch_files(void **state)
{
    (void)state;
    qd_local_path left_over;
    OK(qd_scratch_make_folder(&store->scratch, &left_over, &err));
    qd_local_path foreign = inside("scratch/notes.txt");
    OK(qd_file_write(foreign.text, "", 0, QD_NO_SYNC, &err));
    reopen();
    assert_int_equal(access(left_over.text, F_OK), -1);
    assert_int_equal(access(foreign.text, F_OK), 0);
}

static void a_folder_has_one_user(void **state)
{
    (void)state;
    qd_store *second;
    assert_int_equal(qd_store_open(folder.text, &second, &err), QD_CONFLICT);
}

static void expect_newer_format(const char *part)
{
    qd_store_close(store);
    store = NULL;
    assert_int_equal(qd_store_open(folder.text, &store, &err), QD_UNSUPPORTED);
    assert_non_null(strstr(err.message, part));
    assert_non_null(strstr(err.message, "format 99"));
}

static void a_newer_database_is_refused(void **state)
{
    (void)state;
    qd_local_path path = inside("records.db");
    sqlite3 *database;
    assert_int_equal(sqlite3_open(path.text, &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, "PRAGMA user_version = 99", NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
    expect_newer_format("records.db");
}

static void a_newer_blob_folder_is_refused(void **state)
{
    (void)state;
    qd_local_path path = inside("blobs/FORMAT");
    OK(qd_file_write(path.text, "99\n", 3, QD_NO_SYNC, &err));
    expect_newer_format("blobs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_file_is_stored_once_under_its_digest),
        TEST(a_version_is_never_given_twice),
        TEST(what_is_in_use_cannot_be_removed),
        TEST(a_failed_submission_stores_nothing),
        TEST(success_records_the_model_the_name_and_the_report),
        TEST(a_void_claim_changes_nothing),
        TEST(a_lost_job_is_tried_three_times),
        TEST(jobs_are_listed_by_state_tag_and_page),
        TEST(a_waiter_hears_of_the_end_at_once),
        TEST(a_watcher_hears_of_each_change),
        TEST(jobs_are_counted_by_state),
        TEST(a_job_that_needs_a_gpu_waits_for_one),
        TEST(workers_hear_when_a_job_is_queued_or_cancelled),
        TEST(text_need_not_be_utf8),
        TEST(a_tag_may_be_long),
        EMBEDDED_TEST(a_start_ends_the_leases),
        EMBEDDED_TEST(a_start_clears_only_its_own_scratch_files),
        EMBEDDED_TEST(a_folder_has_one_user),
        EMBEDDED_TEST(a_newer_database_is_refused),
        EMBEDDED_TEST(a_newer_blob_folder_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
