/* /quantize. A form and a JSON body both become one object, {"model": REF, ..., "config": {...}}, in which an uploaded
 * file stands as its id. A file that comes by URI is treated as an upload. Nothing is stored until every check has
 * passed. */
#include <stdlib.h>
#include <string.h>

#include "api/http/reply.h"
#include "api/resources/handlers.h"
#include "api/resources/imports.h"
#include "api/resources/jobs.h"
#include "base/json.h"
#include "base/json_settings.h"
#include "base/json_text.h"
#include "base/log.h"
#include "net/uri/policy.h"
#include "quant/config/config.h"
#include "quant/job.h"
#include "store/description.h"
#include "worker/export.h"

enum {
    MAX_KEY_BYTES = 255
};

/* NULL if it is absent or null. */
static json_t *member_of(const json_t *order, const char *key)
{
    json_t *value = json_object_get(order, key);
    return json_is_null(value) ? NULL : value;
}

static qd_status read_form(const qd_body *body, json_t *order, qd_error *err)
{
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++) {
        const qd_upload *upload = body->inputs[input];
        if (upload && json_object_set_new(order, qd_job_input_name(input), json_string(upload->file.record.id.text)))
            return qd_fail_memory(err);
    }
    if (!body->has_config)
        return QD_OK;
    json_t *config;
    QD_TRY(qd_json_parse_settings(body->content.items, body->content.count, "the config", QD_INVALID_CONFIG, &config,
                                  err));
    return json_object_set_new(order, "config", config) == 0 ? QD_OK : qd_fail_memory(err);
}

static qd_status read_order(const qd_request *request, json_t **order, qd_error *err)
{
    if (!request->body.form)
        return qd_request_json(request, "model, calibration, validation, config", order, err);
    *order = json_object();
    qd_status status = *order ? read_form(&request->body, *order, err) : qd_fail_memory(err);
    if (status != QD_OK)
        json_decref(*order);
    return status;
}

/* NULL unless the reference is {"uri": TEXT}. */
static const char *uri_of(const json_t *reference)
{
    return json_object_size(reference) == 1 ? json_string_value(json_object_get(reference, "uri")) : NULL;
}

static qd_status check_order(const json_t *order, qd_error *err)
{
    if (!member_of(order, "model"))
        return qd_fail(err, QD_INVALID_REQUEST, "the request has no 'model'");
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++) {
        const char *name = qd_job_input_name(input);
        const json_t *reference = member_of(order, name);
        if (reference && !json_is_string(reference) && !uri_of(reference))
            return qd_fail(err, QD_INVALID_REQUEST,
                           "'%s' must be a string (an id, or a model's name) or {\"uri\": URI}", name);
    }
    const json_t *config = member_of(order, "config");
    return !config || json_is_object(config) ? QD_OK : qd_fail(err, QD_INVALID_CONFIG, "'config' must be an object");
}

static qd_status check_callback(const qd_uri_policy *policy, const char *url, qd_error *err)
{
    qd_uri uri;
    QD_TRY(qd_uri_policy_admit(policy, url, &uri, err));
    return qd_uri_is_http(&uri) ? QD_OK : qd_fail(err, QD_INVALID_CONFIG, "it must start with https:// or http://");
}

static qd_status check_destinations(const qd_uri_policy *policy, const json_t *config, qd_error *err)
{
    const char *output_uri = json_string_value(json_object_get(config, "output_uri"));
    const char *callback_url = json_string_value(json_object_get(config, "callback_url"));
    if (output_uri)
        QD_TRY_IN(qd_export_check(policy, output_uri, err), err, "config: output_uri");
    if (callback_url)
        QD_TRY_IN(check_callback(policy, callback_url, err), err, "config: callback_url");
    return QD_OK;
}

static qd_status check_config_alone(json_t *json, qd_error *err)
{
    qd_config config;
    qd_status status = qd_config_init(&config, json, err);
    qd_config_deinit(&config);
    return status;
}

static qd_status import_inputs(qd_request *request, const json_t *order, qd_error *err)
{
    const char *uris[QD_INPUT_COUNT];
    bool has_any = false;
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++) {
        uris[input] = uri_of(member_of(order, qd_job_input_name(input)));
        has_any |= uris[input] != NULL;
    }
    if (!has_any)
        return QD_OK;
    /* A misspelt key is not to cost a download. */
    QD_TRY(check_config_alone(member_of(order, "config"), err));
    return qd_import_inputs(request, uris, err);
}

/* It is of the request as it was written, so a repeat still matches when a name in it has since moved, or what a URI
 * leads to has changed, and it fetches nothing. */
static qd_status take_fingerprint(qd_request *request, const json_t *order, qd_submission *submission, qd_error *err)
{
    size_t key_bytes = strlen(submission->key);
    if (key_bytes == 0 || key_bytes > MAX_KEY_BYTES)
        return qd_fail(err, QD_INVALID_REQUEST, "an Idempotency-Key must have 1 to %d characters", MAX_KEY_BYTES);

    json_t *config = member_of(order, "config");
    json_t *essence = json_pack("[O, O?, O?, O?]", member_of(order, "model"), member_of(order, "calibration"),
                                member_of(order, "validation"), json_object_size(config) ? config : NULL);
    char *text = qd_json_dump(essence, JSON_COMPACT | JSON_SORT_KEYS);
    submission->fingerprint = text ? qd_arena_strdup(&request->arena, qd_digest_bytes(text, strlen(text)).hex) : NULL;
    free(text);
    json_decref(essence);
    return submission->fingerprint ? QD_OK : qd_fail_memory(err);
}

static qd_status find_stored(qd_store *store, qd_file_kind kind, const char *reference, qd_file_record *file,
                             qd_fetched *fetched, qd_error *err)
{
    QD_TRY(qd_store_resolve(store, kind, reference, file, err));
    return qd_store_fetch(store, kind, &file->id, fetched, err);
}

static qd_status find_inputs(const qd_request *request, const json_t *order, qd_submission *submission,
                             qd_local_path paths[QD_INPUT_COUNT], qd_fetched stored[QD_INPUT_COUNT], qd_error *err)
{
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++) {
        const qd_upload *upload = request->body.inputs[input];
        const char *reference = json_string_value(member_of(order, qd_job_input_name(input)));
        if (upload) {
            submission->inputs[input] = upload->file.record;
            submission->uploaded[input] = true;
            paths[input] = upload->file.path;
        } else if (reference) {
            QD_TRY_IN(find_stored(request->service->store, qd_job_input_kind(input), reference,
                                  &submission->inputs[input], &stored[input], err),
                      err, "%s", qd_job_input_name(input));
            paths[input] = stored[input].path;
        }
    }
    return QD_OK;
}

static qd_job_file job_file(const qd_submission *submission, const qd_local_path paths[QD_INPUT_COUNT],
                            qd_job_input input)
{
    const qd_id *id = &submission->inputs[input].id;
    return qd_id_is_set(id) ? (qd_job_file){.path = paths[input].text, .id = id->text} : (qd_job_file){0};
}

/* Gives the submission its config. */
static qd_status check_job(const qd_checker *checker, const json_t *order, const qd_local_path paths[QD_INPUT_COUNT],
                           qd_submission *submission, qd_error *err)
{
    const qd_job_spec spec = {
        .model = job_file(submission, paths, QD_INPUT_MODEL),
        .calibration = job_file(submission, paths, QD_INPUT_CALIBRATION),
        .validation = job_file(submission, paths, QD_INPUT_VALIDATION),
        .config = member_of(order, "config"),
    };
    qd_allowance allowance;
    QD_TRY(qd_check_begin(checker, &allowance, err));
    return qd_check_end(&allowance, qd_job_check(&spec, &submission->config, err), err);
}

static qd_status queue_job(qd_request *request, const json_t *order, qd_submission *submission, qd_job_record *job,
                           qd_error *err)
{
    qd_local_path paths[QD_INPUT_COUNT];
    qd_fetched stored[QD_INPUT_COUNT] = {0};
    qd_status status = find_inputs(request, order, submission, paths, stored, err);
    if (status == QD_OK)
        status = check_job(&request->service->checker, order, paths, submission, err);
    for (int input = 0; input < QD_INPUT_COUNT; input++)
        qd_fetched_close(&stored[input]);
    QD_TRY(status);

    status = qd_store_add_job(request->service->store, submission, paths, job, err);
    json_decref(submission->config);
    QD_TRY(status);

    qd_log_job(QD_LOG_INFO, job->id.text, "queued");
    qd_pool_wake(request->service->pool);
    return QD_OK;
}

/* As much of it as the headers tell. */
static qd_submission begin_submission(const qd_request *request)
{
    return (qd_submission){.key = qd_request_header(request, "Idempotency-Key"),
                           .max_queue = request->service->max_queue};
}

qd_status qd_quantize_admit(qd_request *request, qd_error *err)
{
    qd_records *records = request->service->store->records;
    const qd_submission submission = begin_submission(request);
    QD_TRY(records->jobs->admit(records, &submission, err));
    return request->body.form ? qd_files_admit(request, err) : QD_OK;
}

static qd_status submit(qd_request *request, const json_t *order, qd_job_record *job, qd_error *err)
{
    QD_TRY(check_order(order, err));
    qd_submission submission = begin_submission(request);
    if (submission.key) {
        QD_TRY(take_fingerprint(request, order, &submission, err));
        qd_records *records = request->service->store->records;
        qd_status found = records->jobs->find(records, &submission, job, err);
        if (found != QD_NOT_FOUND)
            return found;
    }
    QD_TRY(check_destinations(request->service->uris, member_of(order, "config"), err));
    QD_TRY(import_inputs(request, order, err));
    return queue_job(request, order, &submission, job, err);
}

qd_status qd_quantize_post(qd_request *request, qd_error *err)
{
    double wait_seconds;
    QD_TRY(qd_jobs_wait_seconds(request, &wait_seconds, err));
    json_t *order;
    QD_TRY(read_order(request, &order, err));
    qd_job_record job = {0};
    qd_status status = submit(request, order, &job, err);
    json_decref(order);
    QD_TRY(status);
    qd_body_deinit(&request->body); /* Its files are not to be held through a long wait. */

    const qd_id id = job.id;
    QD_TRY(qd_jobs_await(request, wait_seconds, &job, err));
    bool waited_to_the_end = wait_seconds > 0 && qd_job_state_is_final(job.state);
    json_t *description = qd_job_describe(&job);
    qd_job_record_deinit(&job);
    QD_TRY(qd_reply_json(request, waited_to_the_end ? MHD_HTTP_OK : MHD_HTTP_ACCEPTED, description, err));
    return qd_reply_header(request, MHD_HTTP_HEADER_LOCATION, err, "/jobs/%s", id.text);
}
