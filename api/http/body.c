#include "api/http/body.h"

#include <string.h>

#include "base/memory.h"

static qd_status check_size(const qd_body *body, uint64_t bytes, qd_error *err)
{
    if (body->kind == QD_TENSOR_BODY && bytes > QD_MAX_TENSOR_BYTES)
        return qd_fail(err, QD_TOO_LARGE, "the request is over %d MiB: send fewer samples at a time",
                       QD_MAX_TENSOR_BYTES >> 20);
    if (body->kind != QD_TENSOR_BODY && bytes > QD_MAX_JSON_BYTES)
        return qd_fail(err, QD_TOO_LARGE, "the JSON is over %d MiB (files go in a form, or to /models and /datasets)",
                       QD_MAX_JSON_BYTES >> 20);
    return QD_OK;
}

static qd_status keep_content(void *context, const char *data, size_t bytes, qd_error *err)
{
    qd_body *body = context;
    if (body->current)
        return qd_upload_append(body->current, data, bytes, err);
    QD_TRY(check_size(body, body->content.count + bytes, err));
    qd_bytes_append(&body->content, data, bytes);
    return qd_bytes_status(&body->content, err);
}

static qd_status begin_file(qd_body *body, qd_file_kind kind, qd_upload **file, qd_error *err)
{
    QD_TRY(qd_upload_create(body->scratch, kind, file, err));
    body->current = *file;
    return QD_OK;
}

static qd_status refuse_repeat(const char *name, qd_error *err)
{
    return qd_fail(err, QD_INVALID_REQUEST, "the form has the part '%s' twice", name);
}

static qd_status begin_part(void *context, const char *name, qd_error *err)
{
    qd_body *body = context;
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++) {
        qd_upload **file = &body->inputs[input];
        if (strcmp(name, qd_job_input_name(input)) == 0)
            return *file ? refuse_repeat(name, err) : begin_file(body, qd_job_input_kind(input), file, err);
    }
    if (strcmp(name, "config") != 0)
        return qd_fail(err, QD_INVALID_REQUEST,
                       "unknown part '%s': the parts are model, calibration, validation and config", name);
    if (body->has_config)
        return refuse_repeat(name, err);
    body->has_config = true;
    body->current = NULL;
    return QD_OK;
}

qd_status qd_body_init(qd_body *body, qd_body_kind kind, qd_body_headers headers, const qd_local_path *scratch,
                       qd_error *err)
{
    *body = (qd_body){.kind = kind, .scratch = scratch};
    if (kind == QD_NO_BODY)
        return QD_OK;
    if (kind == QD_MODEL_BODY || kind == QD_DATASET_BODY)
        return begin_file(body, kind == QD_MODEL_BODY ? QD_MODEL_FILE : QD_DATASET_FILE, &body->file, err);
    if (kind == QD_JOB_BODY && qd_is_multipart(headers.content_type))
        return qd_multipart_create(headers.content_type, (qd_part_listener){begin_part, keep_content, body},
                                   &body->form, err);

    QD_TRY(check_size(body, headers.length, err));
    return qd_list_reserve(&body->content, headers.length) ? QD_OK : qd_fail_memory(err);
}

qd_status qd_body_feed(qd_body *body, const char *data, size_t bytes, qd_error *err)
{
    if (body->kind == QD_NO_BODY)
        return QD_OK;
    return body->form ? qd_multipart_feed(body->form, data, bytes, err) : keep_content(body, data, bytes, err);
}

qd_status qd_body_finish(qd_body *body, qd_error *err)
{
    if (body->file)
        qd_upload_finish(body->file);
    for (int input = 0; input < QD_INPUT_COUNT; input++)
        if (body->inputs[input])
            qd_upload_finish(body->inputs[input]);
    return body->form ? qd_multipart_finish(body->form, err) : QD_OK;
}

void qd_body_deinit(qd_body *body)
{
    qd_bytes_deinit(&body->content);
    qd_upload_destroy(body->file);
    qd_multipart_destroy(body->form);
    for (int input = 0; input < QD_INPUT_COUNT; input++)
        qd_upload_destroy(body->inputs[input]);
    *body = (qd_body){0};
}
