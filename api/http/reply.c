#include "api/http/reply.h"

#include <string.h>
#include <unistd.h>

#include "archive/archive.h"
#include "base/json.h"
#include "base/log.h"
#include "base/memory.h"

static qd_status set_response(qd_request *request, unsigned http_status, struct MHD_Response *response, qd_error *err)
{
    if (request->response)
        MHD_destroy_response(request->response);
    request->response = response;
    request->http_status = http_status;
    request->response_bytes = 0;
    request->response_body = NULL;
    return response ? QD_OK : qd_fail_memory(err);
}

qd_status qd_reply_header(qd_request *request, const char *name, qd_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *value = qd_arena_vprintf(&request->arena, format, arguments);
    va_end(arguments);
    return value && MHD_add_response_header(request->response, name, value) == MHD_YES ? QD_OK : qd_fail_memory(err);
}

qd_status qd_reply_bytes(qd_request *request, unsigned http_status, const char *type, qd_bytes *bytes, qd_error *err)
{
    struct MHD_Response *response =
        bytes->failed ? NULL : MHD_create_response_from_buffer_with_free_callback(bytes->count, bytes->items, qd_free);
    qd_bytes taken = *bytes;
    if (response)
        bytes->items = NULL;
    qd_bytes_deinit(bytes);
    QD_TRY(set_response(request, http_status, response, err));
    request->response_bytes = taken.count;
    request->response_body = taken.items;
    return qd_reply_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, err, "%s", type);
}

static qd_status reply_json_as(qd_request *request, unsigned http_status, const char *type, json_t *value,
                               qd_error *err)
{
    qd_bytes text = {0};
    qd_bytes_append_json(&text, value);
    qd_bytes_append_text(&text, "\n");
    return qd_reply_bytes(request, http_status, type, &text, err);
}

qd_status qd_reply_json(qd_request *request, unsigned http_status, json_t *value, qd_error *err)
{
    return reply_json_as(request, http_status, QD_JSON_TYPE, value, err);
}

qd_status qd_reply_no_content(qd_request *request, qd_error *err)
{
    struct MHD_Response *empty = MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    return set_response(request, MHD_HTTP_NO_CONTENT, empty, err);
}

qd_status qd_reply_stream(qd_request *request, const char *type, MHD_ContentReaderCallback read, void *context,
                          MHD_ContentReaderFreeCallback release, qd_error *err)
{
    const size_t piece_bytes = 4096;
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, piece_bytes, read, context, release);
    if (!response)
        release(context);
    /* Even after HEAD, libmicrohttpd would send a last chunk, which the client takes for its next answer. */
    else if (strcmp(request->method, "HEAD") == 0)
        MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
    QD_TRY(set_response(request, MHD_HTTP_OK, response, err));
    return qd_reply_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, err, "%s", type);
}

static const struct {
    const char *type;
    const char *extension;
} model_forms[] = {
    [QD_NO_ARCHIVE] = {QD_BINARY_TYPE, "onnx"},
    [QD_ARCHIVE_TAR] = {"application/x-tar", "tar"},
    [QD_ARCHIVE_GZIP] = {"application/gzip", "tar.gz"},
    [QD_ARCHIVE_ZIP] = {"application/zip", "zip"},
};

qd_status qd_reply_file(qd_request *request, const qd_file_record *file, qd_error *err)
{
    qd_fetched fetched;
    QD_TRY(qd_store_fetch(request->service->store, file->kind, &file->id, &fetched, err));
    int descriptor = fetched.descriptor; /* The response takes it over. */

    qd_archive_kind kind = qd_archive_kind_of(&(qd_region){descriptor, .bytes = (uint64_t)file->bytes});
    struct MHD_Response *response = MHD_create_response_from_fd64((uint64_t)file->bytes, descriptor);
    if (!response)
        close(descriptor);
    QD_TRY(set_response(request, MHD_HTTP_OK, response, err));
    request->response_bytes = (uint64_t)file->bytes;
    QD_TRY(qd_reply_header(request, MHD_HTTP_HEADER_ETAG, err, "\"%s\"", file->id.text));
    if (file->kind != QD_MODEL_FILE)
        return qd_reply_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, err, QD_BINARY_TYPE);
    QD_TRY(qd_reply_header(request, MHD_HTTP_HEADER_CONTENT_DISPOSITION, err, "attachment; filename=\"model.%s\"",
                           model_forms[kind].extension));
    return qd_reply_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, err, "%s", model_forms[kind].type);
}

/* With no default, so that the compiler asks about each new code. */
static unsigned http_status_of(qd_status status)
{
    switch (status) {
    case QD_INVALID_REQUEST:
        return MHD_HTTP_BAD_REQUEST;
    case QD_UNAUTHORIZED:
        return MHD_HTTP_UNAUTHORIZED;
    case QD_FORBIDDEN:
        return MHD_HTTP_FORBIDDEN;
    case QD_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case QD_METHOD_NOT_ALLOWED:
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    case QD_CONFLICT:
        return MHD_HTTP_CONFLICT;
    case QD_TOO_LARGE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case QD_KEY_REUSED:
    case QD_INVALID_CONFIG:
    case QD_INVALID_MODEL:
    case QD_INVALID_DATA:
    case QD_UNSUPPORTED:
    case QD_DATA_REQUIRED:
    case QD_BUDGET_NOT_MET:
    case QD_TIME_LIMIT:
    case QD_URI_FAILED:
        return MHD_HTTP_UNPROCESSABLE_CONTENT;
    case QD_QUEUE_FULL:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case QD_UNAVAILABLE:
    case QD_OUT_OF_MEMORY:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    case QD_DISK_FULL:
        return MHD_HTTP_INSUFFICIENT_STORAGE;
    case QD_OK:
    case QD_IO_ERROR:
    case QD_DAMAGED:
    case QD_WORKER_CRASHED:
    case QD_INTERNAL:
        break;
    }
    return MHD_HTTP_INTERNAL_SERVER_ERROR;
}

/* Clients of the inference protocol expect 400 for whatever is wrong with what they sent. */
static qd_status reply_v2_error(qd_request *request, unsigned http_status, const qd_error *cause, qd_error *err)
{
    return qd_reply_json(request, http_status == MHD_HTTP_UNPROCESSABLE_CONTENT ? MHD_HTTP_BAD_REQUEST : http_status,
                         json_pack("{s:o}", "error", qd_json_text(cause->message)), err);
}

static qd_status reply_problem(qd_request *request, unsigned http_status, const qd_error *cause, qd_error *err)
{
    json_t *problem = json_pack("{s:s, s:s, s:i, s:s, s:o}", "type", "about:blank", "title",
                                MHD_get_reason_phrase_for(http_status), "status", (int)http_status, "code",
                                qd_status_code(cause->status), "detail", qd_json_text(cause->message));
    return reply_json_as(request, http_status, QD_PROBLEM_TYPE, problem, err);
}

qd_status qd_reply_error(qd_request *request, const qd_error *cause, qd_error *err)
{
    unsigned http_status = request->is_late ? MHD_HTTP_REQUEST_TIMEOUT : http_status_of(cause->status);
    if (http_status >= MHD_HTTP_INTERNAL_SERVER_ERROR && !request->service->stopping)
        qd_log(cause->status == QD_UNAVAILABLE ? QD_LOG_WARNING : QD_LOG_ERROR, "%s", cause->message);

    QD_TRY((qd_request_is_v2(request) ? reply_v2_error : reply_problem)(request, http_status, cause, err));
    if (cause->status == QD_UNAUTHORIZED)
        return qd_reply_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, err, "Bearer");
    if (cause->status == QD_QUEUE_FULL)
        return qd_reply_header(request, MHD_HTTP_HEADER_RETRY_AFTER, err, "5");
    if (cause->status == QD_UNAVAILABLE)
        return qd_reply_header(request, MHD_HTTP_HEADER_RETRY_AFTER, err, "1");
    return QD_OK;
}
