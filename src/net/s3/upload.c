#include "net/s3/upload.h"

#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "net/s3/address.h"
#include "net/s3/call.h"

enum {
    USUAL_PART_BYTES = 64 << 20,
    MOST_PARTS = 10000,
};

/* An abort follows a failure or a cancellation, and nobody wants to wait for it. */
static const qd_s3_terms abort_terms = {.patience_s = 1, .stall_s = 5};

uint64_t qd_s3_part_bytes(uint64_t object_bytes, uint64_t wished_bytes)
{
    return QD_MAX(wished_bytes ? wished_bytes : USUAL_PART_BYTES, qd_ceil_div(object_bytes, MOST_PARTS));
}

typedef struct upload {
    qd_s3_call *call;
    qd_http_body body;
    uint64_t part_offset;
    qd_arena arena;
    const char *query;      /* Names the upload, once it has begun. */
    QD_LIST(char) manifest; /* The XML that lists the parts. */
} upload;

static qd_status add_to_manifest(upload *self, const char *text, qd_error *err)
{
    if (!text || !qd_list_reserve(&self->manifest, strlen(text) + 1))
        return qd_fail_memory(err);
    memcpy(self->manifest.items + self->manifest.count, text, strlen(text) + 1);
    self->manifest.count += strlen(text);
    return QD_OK;
}

static qd_status begin(upload *self, qd_error *err)
{
    qd_s3_request request = {"POST", .query = "uploads=", .result = "InitiateMultipartUploadResult"};
    QD_TRY(qd_s3_call_send(self->call, &request, err));
    const char *id = qd_s3_encode(&self->arena, qd_xml_text(self->call->result, "UploadId"), "");
    QD_TRY(qd_arena_status(&self->arena, err));
    /* With an empty id, an abort could be taken for a deletion. */
    if (!id[0])
        return qd_fail(err, QD_URI_FAILED, "the server gave the upload no id");
    self->query = qd_arena_printf(&self->arena, "uploadId=%s", id);
    QD_TRY(qd_arena_status(&self->arena, err));
    return add_to_manifest(self, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">", err);
}

static qd_status read_part(void *context, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    const upload *self = context;
    return self->body.read(self->body.source, self->part_offset + offset, data, bytes, err);
}

static qd_status put_part(upload *self, int number, uint64_t bytes, qd_error *err)
{
    const char *query = qd_arena_printf(&self->arena, "partNumber=%d&%s", number, self->query);
    QD_TRY(qd_arena_status(&self->arena, err));
    QD_TRY(qd_s3_call_send(self->call, &(qd_s3_request){"PUT", .query = query, .body = {bytes, read_part, self}}, err));
    const char *tag = qd_http_header(self->call->http, "ETag");
    if (!tag || strpbrk(tag, "<&"))
        return qd_fail(err, QD_URI_FAILED, "the server gave part %d no proper ETag", number);
    return add_to_manifest(
        self, qd_arena_printf(&self->arena, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", number, tag),
        err);
}

static qd_status complete(upload *self, qd_error *err)
{
    QD_TRY(add_to_manifest(self, "</CompleteMultipartUpload>", err));
    qd_s3_request request = {
        .method = "POST",
        .query = self->query,
        .body = qd_http_body_of_text(self->manifest.items),
        .result = "CompleteMultipartUploadResult",
    };
    return qd_s3_call_send(self->call, &request, err);
}

static qd_status run(upload *self, qd_error *err)
{
    uint64_t part_bytes = qd_s3_part_bytes(self->body.bytes, self->call->terms.part_bytes);
    QD_TRY(begin(self, err));
    for (int number = 1; self->part_offset < self->body.bytes; number++) {
        QD_TRY(put_part(self, number, QD_MIN(part_bytes, self->body.bytes - self->part_offset), err));
        self->part_offset += part_bytes;
    }
    return complete(self, err);
}

/* Parts that are left behind cannot be seen, but are billed. */
static void abort_upload(const upload *self)
{
    qd_error err;
    qd_s3_call call = {self->call->s3, self->call->path, .terms = abort_terms};
    qd_status status = qd_s3_call_send(&call, &(qd_s3_request){"DELETE", .query = self->query}, &err);
    if (qd_s3_call_end(&call, qd_s3_call_met(&call, "NoSuchUpload") ? QD_OK : status, &err) != QD_OK)
        qd_log(QD_LOG_WARNING, "cannot remove the parts of a failed upload: %s", err.message);
}

static qd_status put_in_parts(qd_s3_call *call, qd_http_body body, qd_error *err)
{
    upload self = {.call = call, .body = body};
    qd_status status = run(&self, err);
    if (status != QD_OK && self.query)
        abort_upload(&self);
    qd_free(self.manifest.items);
    qd_arena_deinit(&self.arena);
    return status;
}

static qd_status put(qd_s3_call *call, qd_http_body body, qd_error *err)
{
    if (body.bytes <= qd_s3_part_bytes(body.bytes, call->terms.part_bytes))
        return qd_s3_call_send(call, &(qd_s3_request){"PUT", .body = body}, err);
    qd_status status = put_in_parts(call, body, err);
    /* The server has restarted; or it completed the upload, and its answer was lost. One cannot tell which. */
    return qd_s3_call_met(call, "NoSuchUpload") ? put_in_parts(call, body, err) : status;
}

qd_status qd_s3_put(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, qd_http_body body, qd_error *err)
{
    qd_s3_call call = {s3, path, .terms = terms};
    return qd_s3_call_end(&call, put(&call, body, err), err);
}

qd_status qd_s3_put_file(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, const char *file, qd_error *err)
{
    qd_region region;
    qd_status status = qd_region_open(file, file, &region, err);
    if (status == QD_OK)
        status = qd_s3_put(s3, path, terms, qd_http_body_of_region(&region), err);
    qd_region_close(&region);
    return status;
}
