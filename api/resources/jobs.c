/* /jobs */
#include "api/resources/jobs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/http/listing.h"
#include "api/http/reply.h"
#include "api/resources/handlers.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "report/page.h"
#include "store/description.h"

enum {
    MAX_WAIT_S = 24 * 60 * 60
};

qd_status qd_jobs_wait_seconds(const qd_request *request, double *seconds, qd_error *err)
{
    const char *text = qd_request_query(request, "wait");
    *seconds = 0;
    if (!text)
        return QD_OK;
    char *end;
    *seconds = strtod(text, &end);
    if (end != text && !*end && *seconds >= 0 && *seconds <= MAX_WAIT_S)
        return QD_OK;
    return qd_fail(err, QD_INVALID_REQUEST, "wait must be a number of seconds from 0 to %d, not '%s'", MAX_WAIT_S,
                   text);
}

bool qd_jobs_sit_out(qd_status status)
{
    if (status == QD_UNAVAILABLE)
        usleep(QD_WAIT_SLICE_MS * 1000);
    return status == QD_UNAVAILABLE;
}

qd_status qd_jobs_await(const qd_request *request, double seconds, qd_job_record *job, qd_error *err)
{
    qd_records *records = request->service->store->records;
    double deadline_ms = qd_clock_ms() + seconds * 1e3;
    while (!qd_job_state_is_final(job->state) && qd_clock_ms() < deadline_ms && !qd_request_should_end(request)) {
        double left_ms = ceil(deadline_ms - qd_clock_ms());
        qd_job_record later;
        qd_status status =
            records->jobs->await(records, job->id.text, (int)QD_CLAMP(left_ms, 0, QD_WAIT_SLICE_MS), &later, err);
        if (qd_jobs_sit_out(status))
            continue;
        qd_job_record_deinit(job);
        QD_TRY(status);
        *job = later;
    }
    return QD_OK;
}

/* Takes over the record. */
static qd_status reply_job(qd_request *request, qd_job_record *job, qd_error *err)
{
    json_t *description = qd_job_describe(job);
    qd_job_record_deinit(job);
    return qd_reply_json(request, MHD_HTTP_OK, description, err);
}

static void add_to_listing(void *listing, const qd_job_record *job)
{
    qd_listing_add(listing, job->sequence, qd_job_describe(job));
}

qd_status qd_jobs_list(qd_request *request, qd_error *err)
{
    qd_job_state state;
    const char *state_name = qd_request_query(request, "state");
    if (state_name && !qd_job_state_parse(state_name, &state))
        return qd_fail(err, QD_INVALID_REQUEST,
                       "state must be queued, running, succeeded, failed or cancelled, not '%s'", state_name);
    qd_job_filter filter = {.state = state_name ? &state : NULL, .tag = qd_request_query(request, "tag")};

    qd_records *records = request->service->store->records;
    qd_listing listing;
    QD_TRY(qd_listing_init(&listing, request, err));
    qd_status status = records->jobs->list(records, filter, listing.page, add_to_listing, &listing, err);
    return qd_listing_reply(&listing, status, request, err);
}

qd_status qd_jobs_get(qd_request *request, qd_error *err)
{
    double seconds;
    QD_TRY(qd_jobs_wait_seconds(request, &seconds, err));
    qd_records *records = request->service->store->records;
    qd_job_record job;
    QD_TRY(records->jobs->get(records, request->parameters[0], &job, err));
    QD_TRY(qd_jobs_await(request, seconds, &job, err));
    return reply_job(request, &job, err);
}

qd_status qd_jobs_delete(qd_request *request, qd_error *err)
{
    qd_records *records = request->service->store->records;
    QD_TRY(records->jobs->remove(records, request->parameters[0], err));
    return qd_reply_no_content(request, err);
}

qd_status qd_jobs_cancel(qd_request *request, qd_error *err)
{
    qd_records *records = request->service->store->records;
    qd_job_record job;
    QD_TRY(records->jobs->cancel(records, request->parameters[0], &job, err));
    qd_pool_wake(request->service->pool);
    return reply_job(request, &job, err);
}

static qd_status find_result(const qd_request *request, qd_id *result, qd_error *err)
{
    qd_records *records = request->service->store->records;
    qd_job_record job;
    QD_TRY(records->jobs->get(records, request->parameters[0], &job, err));
    qd_job_record_deinit(&job);
    *result = job.result;
    if (qd_id_is_set(result))
        return QD_OK;
    return qd_fail(err, QD_CONFLICT, "job %s has no result, since its state is %s%s", job.id.text,
                   qd_job_state_name(job.state), qd_job_state_is_final(job.state) ? "" : ": wait for it with ?wait=");
}

qd_status qd_jobs_get_model(qd_request *request, qd_error *err)
{
    qd_id result;
    QD_TRY(find_result(request, &result, err));
    qd_file_record file;
    QD_TRY_IN(qd_store_resolve(request->service->store, QD_MODEL_FILE, result.text, &file, err), err,
              "the job's result");
    return qd_reply_file(request, &file, err);
}

/* Gives text for qd_free. */
static qd_status find_report(const qd_request *request, char **report, qd_error *err)
{
    qd_id result;
    QD_TRY(find_result(request, &result, err));
    qd_records *records = request->service->store->records;
    return records->jobs->report(records, request->parameters[0], report, err);
}

qd_status qd_jobs_get_report(qd_request *request, qd_error *err)
{
    char *report;
    QD_TRY(find_report(request, &report, err));
    qd_bytes text = {0};
    qd_bytes_append_text(&text, report);
    qd_bytes_append_text(&text, "\n");
    qd_free(report);
    return qd_reply_bytes(request, MHD_HTTP_OK, QD_JSON_TYPE, &text, err);
}

static qd_status write_page(const qd_request *request, qd_bytes *html, qd_error *err)
{
    char *text;
    QD_TRY(find_report(request, &text, err));
    json_t *report = NULL;
    qd_status status = qd_json_parse_object(text, strlen(text), "the stored report", QD_DAMAGED, &report, err);
    qd_free(text);
    if (status == QD_OK)
        status = qd_page_write(report, html, err);
    json_decref(report);
    return status;
}

qd_status qd_jobs_get_page(qd_request *request, qd_error *err)
{
    qd_bytes html;
    QD_TRY(write_page(request, &html, err));
    QD_TRY(qd_reply_bytes(request, MHD_HTTP_OK, "text/html; charset=utf-8", &html, err));
    QD_TRY(qd_reply_header(request, "X-Content-Type-Options", err, "nosniff"));
    /* The page has the same policy, but only a header can say who may frame it. */
    return qd_reply_header(request, "Content-Security-Policy", err, "%s; frame-ancestors 'self'",
                           qd_page_get_policy().text);
}
