/* What the tests of the store share: a fresh one for each test, and short ways to fill it. */
#ifndef QD_TESTS_STORING_H
#define QD_TESTS_STORING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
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

static qd_local_path folder;
static qd_store *store;
static qd_records *records;
static qd_error err;

static inline void reopen(void)
{
    qd_store_close(store);
    OK(qd_store_open(folder.text, &store, &err));
    records = store->records;
}

static inline int set_up(void **state)
{
    (void)state;
    const char *temporary = getenv("TMPDIR");
    OK(qd_local_path_join(&folder, temporary ? temporary : "/tmp", "quantd-store-XXXXXX", &err));
    assert_non_null(mkdtemp(folder.text));
    reopen();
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

static inline qd_claim claim_next(void)
{
    qd_claim claim;
    qd_job_record job;
    OK(records->queue->claim(records, (qd_claimant){.lease_ms = LONG_MS}, &claim, &job, &err));
    qd_job_record_deinit(&job);
    return claim;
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

#endif
