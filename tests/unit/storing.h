/* What the tests of the store share: a fresh one for each test, and short ways to fill it.
 * Its records are in SQLite or, if QUANTD_TEST_DATABASE has a URL, in that PostgreSQL database, which is wiped. */
#ifndef QD_TESTS_STORING_H
#define QD_TESTS_STORING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "store/store.h"

#define OK(call) assert_int_equal(call, QD_OK)

enum {
    LONG_MS = 600000 /* Longer than any test. */
};

static const qd_page everything = {.before = INT64_MAX, .limit = 1000};

static bool is_embedded;
static qd_local_path folder;
static qd_store *store;
static qd_records *records;
static qd_error err;

static inline const char *database_url(void)
{
    return getenv("QUANTD_TEST_DATABASE");
}

/* Runs a script in PostgreSQL, and gives the number that it ends with, if any. */
static inline int64_t ask_database(const char *script)
{
    PGconn *connection = PQconnectdb(database_url());
    PGresult *result = PQexec(connection, script);
    assert_string_equal(PQerrorMessage(connection), "");
    int64_t number = PQntuples(result) > 0 ? strtoll(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    PQclear(result);
    PQfinish(connection);
    return number;
}

static inline void clear_database(void)
{
    ask_database("SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public");
}

static inline void reopen(void)
{
    qd_store_close(store);
    OK(qd_store_open(folder.text, &store, &err));
    if (!is_embedded) {
        store->records->destroy(store->records);
        store->records = NULL;
        OK(qd_postgres_records_open(database_url(), &store->records, &err));
    }
    records = store->records;
}

static inline void open_new_store(void)
{
    const char *temporary = getenv("TMPDIR");
    OK(qd_local_path_join(&folder, temporary ? temporary : "/tmp", "quantd-store-XXXXXX", &err));
    assert_non_null(mkdtemp(folder.text));
    reopen();
}

static inline int set_up(void **state)
{
    (void)state;
    is_embedded = !database_url();
    if (!is_embedded)
        clear_database();
    open_new_store();
    return 0;
}

static inline int set_up_embedded(void **state)
{
    (void)state;
    is_embedded = true;
    open_new_store();
    return 0;
}

static inline int tear_down(void **state)
{
    (void)state;
    qd_store_close(store);
    store = NULL;
    qd_local_path_remove(&folder);
    return 0;
}

static inline qd_local_path inside(const char *name)
{
    qd_local_path path;
    OK(qd_local_path_join(&path, folder.text, name, &err));
    return path;
}

static inline qd_upload *stage(qd_file_kind kind, const char *content)
{
    qd_upload *upload;
    OK(qd_upload_create(&store->scratch, kind, &upload, &err));
    OK(qd_upload_append(upload, content, strlen(content), &err));
    qd_upload_finish(upload);
    return upload;
}

static inline qd_file_record add_model(const char *content)
{
    qd_upload *upload = stage(QD_MODEL_FILE, content);
    bool created;
    OK(qd_store_add_file(store, &upload->file, &created, &err));
    qd_file_record file = upload->file.record;
    qd_upload_destroy(upload);
    return file;
}

static inline bool has_blob(const qd_file_record *file)
{
    qd_fetched fetched;
    qd_status status = store->blobs->fetch(store->blobs, &(qd_blob){file->kind, .id = file->id}, &fetched, &err);
    qd_fetched_close(&fetched);
    return status == QD_OK;
}

static inline qd_id add_job(const char *config)
{
    qd_submission submission = {.inputs = {add_model("source")}, .config = json_loads(config, 0, NULL)};
    qd_job_record job;
    OK(records->jobs->add(records, &submission, &job, &err));
    assert_true(json_equal(job.config, submission.config));
    json_decref(submission.config);
    qd_job_record_deinit(&job);
    return job.id;
}

/* Without its config. */
static inline qd_job_record get_job(qd_id id)
{
    qd_job_record job;
    OK(records->jobs->get(records, id.text, &job, &err));
    qd_job_record_deinit(&job);
    return job;
}

static inline qd_status try_to_claim(qd_records *from, bool has_gpu, qd_claim *claim, qd_error *why)
{
    qd_job_record job;
    QD_TRY(from->queue->claim(from, (qd_claimant){LONG_MS, has_gpu}, claim, &job, why));
    qd_job_record_deinit(&job);
    return QD_OK;
}

static inline qd_claim claim_next(void)
{
    qd_claim claim;
    OK(try_to_claim(records, false, &claim, &err));
    return claim;
}

static inline int64_t count_in(qd_job_state state)
{
    int64_t counts[QD_JOB_STATE_COUNT];
    OK(records->jobs->count(records, counts, &err));
    return counts[state];
}

static inline void count_job(void *count, const qd_job_record *job)
{
    (void)job;
    ++*(int *)count;
}

static inline int count_listed(const qd_job_state *state, const char *tag, qd_page page)
{
    int count = 0;
    OK(records->jobs->list(records, (qd_job_filter){state, tag}, page, count_job, &count, &err));
    return count;
}

static inline qd_status cancel(qd_id id, qd_error *why)
{
    qd_job_record job;
    QD_TRY(records->jobs->cancel(records, id.text, &job, why));
    qd_job_record_deinit(&job);
    return QD_OK;
}

static inline qd_status succeed(const qd_claim *claim, const char *content, qd_file_record *result)
{
    qd_upload *upload = stage(QD_MODEL_FILE, content);
    qd_status status = qd_store_deliver(store, claim, &upload->file, (qd_job_outcome){.report = "{\"a\":1}"}, &err);
    *result = upload->file.record;
    qd_upload_destroy(upload);
    return status;
}

static inline int64_t point(const char *name, const qd_file_record *model)
{
    qd_name_record current;
    OK(records->names->set(records, name, model->id.text, &current, &err));
    return current.version;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define EMBEDDED_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_embedded, tear_down)

#endif
