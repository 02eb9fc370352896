/* Reading, listing and deleting objects. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "net/s3/address.h"
#include "net/s3/call.h"

static qd_status read_size(qd_s3_call *call, uint64_t *bytes, qd_error *err)
{
    const char *length = qd_http_header(call->http, "Content-Length");
    if (!length)
        return qd_fail(err, QD_URI_FAILED, "the server does not tell the object's size");
    *bytes = strtoull(length, NULL, 10);
    return QD_OK;
}

static qd_status break_off(void *has_body, const char *data, size_t bytes, qd_error *err)
{
    (void)data;
    (void)bytes;
    *(bool *)has_body = true;
    return qd_fail(err, QD_UNAVAILABLE, "the body is not wanted");
}

static qd_status head(qd_s3_call *call, uint64_t *bytes, qd_error *err)
{
    qd_status status = qd_s3_call_send(call, &(qd_s3_request){.method = "HEAD"}, err);
    /* The answer to a HEAD has no body, so only a GET learns why it is refused. */
    if (status == QD_URI_FAILED && call->status != 0) {
        bool has_body = false;
        status = qd_s3_call_send(call, &(qd_s3_request){"GET", .sink = break_off, .context = &has_body}, err);
        status = has_body ? QD_OK : status;
    }
    return status == QD_OK ? read_size(call, bytes, err) : status;
}

qd_status qd_s3_head(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, uint64_t *bytes, qd_error *err)
{
    qd_s3_call call = {s3, path, .terms = terms};
    return qd_s3_call_end(&call, head(&call, bytes, err), err);
}

qd_status qd_s3_get(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, qd_http_sink *sink, void *context,
                    qd_error *err)
{
    qd_s3_call call = {s3, path, .terms = terms};
    qd_s3_request request = {"GET", .sink = sink, .context = context};
    return qd_s3_call_end(&call, qd_s3_call_send(&call, &request, err), err);
}

static qd_status write_piece(void *descriptor, const char *data, size_t bytes, qd_error *err)
{
    return qd_write_all(*(int *)descriptor, data, bytes) ? QD_OK : qd_fail_errno(err, "cannot store the download");
}

qd_status qd_s3_get_file(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, const char *file, qd_error *err)
{
    int descriptor = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return qd_fail_errno(err, "cannot write %s", file);
    qd_status status = qd_s3_get(s3, path, terms, write_piece, &descriptor, err);
    if (close(descriptor) != 0 && status == QD_OK)
        return qd_fail_errno(err, "cannot write %s", file);
    return status;
}

qd_status qd_s3_delete(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, qd_error *err)
{
    qd_s3_call call = {s3, path, .terms = terms};
    qd_status status = qd_s3_call_send(&call, &(qd_s3_request){.method = "DELETE"}, err);
    return qd_s3_call_end(&call, status == QD_NOT_FOUND ? QD_OK : status, err);
}

/* Listing */

/* Asks for the first page, or for the one after the call's last. Keys come encoded, since XML cannot carry them all. */
static qd_status turn_page(qd_s3_call *call, qd_error *err)
{
    qd_arena arena = {0};
    const char *token = qd_s3_encode(&arena, qd_xml_text(call->result, "NextContinuationToken"), "");
    const char *prefix = qd_s3_encode(&arena, call->path->key, "");
    const char *query = qd_arena_printf(&arena, "%s%s%sencoding-type=url&list-type=2&prefix=%s",
                                        token[0] ? "continuation-token=" : "", token, token[0] ? "&" : "", prefix);
    qd_status status = qd_arena_status(&arena, err);
    if (status == QD_OK && call->result && !token[0])
        status = qd_fail(err, QD_URI_FAILED, "the server cut the listing short, and does not say how to go on");
    qd_s3_request request = {"GET", .is_for_bucket = true, .query = query, .result = "ListBucketResult"};
    if (status == QD_OK)
        status = qd_s3_call_send(call, &request, err);
    qd_arena_deinit(&arena);
    return status;
}

static qd_status visit_page(const qd_xml *page, qd_s3_visitor *visit, void *context, qd_error *err)
{
    bool is_encoded = strcmp(qd_xml_text(page, "EncodingType"), "url") == 0;
    for (const qd_xml *item = page->first_child; item; item = item->next) {
        const qd_xml *key = qd_xml_child(item, "Key");
        if (!key || strcmp(item->name, "Contents") != 0)
            continue;
        if (is_encoded)
            qd_s3_decode(key->text);
        QD_TRY(visit(context, key->text, strtoull(qd_xml_text(item, "Size"), NULL, 10), err));
    }
    return QD_OK;
}

qd_status qd_s3_list(qd_s3 *s3, const qd_s3_path *prefix, qd_s3_terms terms, qd_s3_visitor *visit, void *context,
                     qd_error *err)
{
    qd_s3_call call = {s3, prefix, .terms = terms};
    qd_status status;
    qd_status verdict = QD_OK;
    do {
        status = turn_page(&call, err);
        if (status == QD_OK)
            verdict = visit_page(call.result, visit, context, err);
    } while (status == QD_OK && verdict == QD_OK && strcmp(qd_xml_text(call.result, "IsTruncated"), "true") == 0);
    QD_TRY(qd_s3_call_end(&call, status, err));
    return verdict;
}
