/* Copying the records of an embedded store into the store under test. */
#include "storing.h"

static qd_records *target;

static int set_up_both(void **state)
{
    set_up_embedded(state);
    if (database_url()) {
        clear_database();
        OK(qd_postgres_records_open(database_url(), &target, &err));
    } else {
        OK(qd_sqlite_records_open(inside("copy.db").text, &target, &err));
    }
    return 0;
}

static int tear_down_both(void **state)
{
    if (target)
        target->destroy(target);
    return tear_down(state);
}

/* From then on, the store has the copy for its records. */
static void move_over(void)
{
    OK(qd_records_check_empty(target, &err));
    OK(qd_records_copy(records, target, &err));
    OK(target->verify(target, &err));
    records->destroy(records);
    records = store->records = target;
    target = NULL;
}

static void note_job(void *notes, const qd_job_record *job)
{
    json_array_append_new(notes,
                          json_pack("[sIsOisfIIsIisIII]", job->id.text, job->sequence, job->inputs[QD_INPUT_MODEL].text,
                                    job->config, job->state, job->stage, job->progress, job->attempts, job->claims,
                                    job->result.text, job->version, job->error.status, job->error.message,
                                    job->created_at, job->started_at, job->finished_at));
}

static void note_file(void *notes, const qd_file_record *file)
{
    json_array_append_new(notes, json_pack("[sIII]", file->id.text, file->bytes, file->created_at, file->sequence));
}

static void note_name(void *notes, const qd_name_record *name)
{
    json_array_append_new(
        notes, json_pack("[sIsII]", name->name, name->version, name->model.text, name->created_at, name->sequence));
}

static json_t *note_everything(void)
{
    json_t *notes = json_array();
    const qd_job_state running = QD_JOB_RUNNING;
    OK(records->jobs->list(records, (qd_job_filter){0}, everything, note_job, notes, &err));
    OK(records->jobs->list(records, (qd_job_filter){&running, "tag"}, everything, note_job, notes, &err));
    OK(records->files->list(records, QD_MODEL_FILE, everything, note_file, notes, &err));
    OK(records->names->list(records, everything, note_name, notes, &err));
    OK(records->names->history(records, "net", note_name, notes, &err));
    for (int state = 0; state < QD_JOB_STATE_COUNT; state++)
        json_array_append_new(notes, json_integer(count_in(state)));
    return notes;
}

static void a_copy_reads_as_the_original_and_carries_on(void **state)
{
    (void)state;
    qd_file_record removed = add_model("removed");
    point("removed", &removed);
    OK(records->names->remove(records, "removed", &err));
    OK(qd_store_remove_file(store, &removed, &err));
    qd_file_record model = add_model("model");
    point("net", &model);

    qd_id succeeded = add_job("{\"name\": \"net\"}");
    qd_claim claim = claim_next();
    qd_file_record result;
    OK(succeed(&claim, "result", &result));
    add_job("{}");
    claim = claim_next();
    OK((records->queue->fail)(records, &claim, &(qd_error){QD_INVALID_MODEL, "it is 'odd'"}, &err));
    qd_id running = add_job("{\"tags\": [\"tag\"]}");
    claim = claim_next();
    OK(records->queue->advance(records, &claim, "emit", 0.25, &err));
    qd_id waiting = add_job("{\"device\": \"cuda\"}");

    json_t *before = note_everything();
    move_over();
    json_t *after = note_everything();
    assert_int_equal(json_array_size(before), 4 + 1 + 3 + 1 + 2 + QD_JOB_STATE_COUNT);
    assert_true(json_equal(before, after));
    json_decref(before);
    json_decref(after);

    char *report;
    OK(records->jobs->report(records, succeeded.text, &report, &err));
    qd_free(report);
    qd_fetched fetched;
    OK(qd_store_fetch(store, result.kind, &result.id, &fetched, &err));
    qd_fetched_close(&fetched);

    assert_int_equal(try_to_claim(records, false, &claim, &err), QD_NOT_FOUND);
    assert_int_equal(point("removed", &model), 2);
    assert_int_equal(point("new", &model), 1);
    assert_true(add_model("new").sequence > result.sequence);
    assert_true(get_job(add_job("{}")).sequence > get_job(waiting).sequence);
    assert_int_equal(count_in(QD_JOB_QUEUED), 2);
    qd_id reaped;
    OK(records->queue->reap(records, &reaped, &err));
    assert_string_equal(reaped.text, running.text);
}

static void a_store_that_has_records_is_left_alone(void **state)
{
    (void)state;
    add_job("{}");
    qd_blob blob;
    OK(target->blobs->hold(target, &(qd_file_record){.id = qd_id_from("other")}, LONG_MS, &blob, &err));
    assert_int_equal(qd_records_check_empty(target, &err), QD_CONFLICT);
    assert_int_equal(qd_records_copy(records, target, &err), QD_CONFLICT);
    qd_claim claim;
    assert_int_equal(try_to_claim(target, true, &claim, &err), QD_NOT_FOUND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_copy_reads_as_the_original_and_carries_on, set_up_both, tear_down_both),
        cmocka_unit_test_setup_teardown(a_store_that_has_records_is_left_alone, set_up_both, tear_down_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
