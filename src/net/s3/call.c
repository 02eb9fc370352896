#include "net/s3/call.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "net/retry.h"
#include "net/s3/client.h"
#include "net/s3/refusal.h"
#include "net/s3/signature.h"

enum {
    MOST_XML_BYTES = 16 << 20, /* A page of a listing has 1,000 keys. */
};

/* One request, over all its tries. */
typedef struct sending {
    qd_s3_call *call;
    const qd_s3_request *request;
    qd_digest payload;
    qd_retry retry;
    bool is_hopeless; /* Whatever the status says, no other try may follow. */

    uint64_t delivered_bytes;
    qd_digest version;     /* Of the object that they came from: its ETag's hash. */
    bool is_receiving;     /* Whether this try has come to a body for the sink. */
    uint64_t repeat_bytes; /* How many of that body's next bytes the sink has had. */
} sending;

static qd_status check_cancelled(const qd_s3_terms *terms, qd_error *err)
{
    if (terms->is_cancelled && terms->is_cancelled(terms->context))
        return qd_fail(err, QD_UNAVAILABLE, "the request was cancelled");
    return QD_OK;
}

static qd_status read_unless_cancelled(void *context, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    const sending *self = context;
    const qd_http_body *body = &self->request->body;
    QD_TRY(check_cancelled(&self->call->terms, err));
    return body->read(body->source, offset, data, bytes, err);
}

/* Downloads */

static qd_status fail_changed(sending *self, qd_error *err)
{
    self->is_hopeless = true;
    return qd_fail(err, QD_UNAVAILABLE, "the object was replaced while it was being read");
}

static qd_status begin_body(sending *self, qd_error *err)
{
    qd_http *http = self->call->http;
    const char *tag = qd_http_header(http, "ETag");
    qd_digest version = qd_digest_bytes(tag ? tag : "", tag ? strlen(tag) : 0);
    if (self->delivered_bytes > 0 && strcmp(version.hex, self->version.hex) != 0)
        return fail_changed(self, err);
    self->version = version;
    self->is_receiving = true;

    /* A server is free to ignore the range, and send everything. */
    char start[48];
    snprintf(start, sizeof start, "bytes %" PRIu64 "-", self->delivered_bytes);
    const char *range = qd_http_header(http, "Content-Range");
    self->repeat_bytes = range ? 0 : self->delivered_bytes;
    if (range && strncmp(range, start, strlen(start)) != 0)
        return qd_fail(err, QD_URI_FAILED, "the server sent another part of the object than it was asked for");
    return QD_OK;
}

static qd_status deliver(void *context, const char *data, size_t bytes, qd_error *err)
{
    sending *self = context;
    if (!self->is_receiving)
        QD_TRY(begin_body(self, err));
    size_t repeated = QD_MIN(bytes, self->repeat_bytes);
    self->repeat_bytes -= repeated;
    if (repeated == bytes)
        return QD_OK;
    self->delivered_bytes += bytes - repeated;
    self->retry.failures = 0;
    qd_status status = self->request->sink(self->request->context, data + repeated, bytes - repeated, err);
    self->is_hopeless = status != QD_OK;
    return status;
}

/* One try */

static qd_status transmit(sending *self, const qd_s3_credentials *credentials, qd_http_answer *answer, qd_error *err)
{
    qd_s3_call *call = self->call;
    const qd_s3_request *request = self->request;
    const qd_s3_settings *settings = &call->s3->settings;
    qd_s3_signed facts = {
        .method = request->method,
        .query = request->query ? request->query : "",
        .payload = self->payload,
        .region = settings->region,
        .moment = time(NULL),
    };
    const char *key = request->is_for_bucket ? "" : call->path->key;
    QD_TRY(qd_s3_address_find(settings, call->path->bucket, key, &call->arena, &facts.address, err));

    const char *headers[1 + QD_S3_MOST_SIGNED_HEADERS + 1] = {0};
    size_t count = 0;
    if (self->delivered_bytes > 0)
        headers[count++] = qd_arena_printf(&call->arena, "Range: bytes=%" PRIu64 "-", self->delivered_bytes);
    const char *url = qd_arena_printf(&call->arena, "%s%s%s%s%s", facts.address.scheme, facts.address.host,
                                      facts.address.path, request->query ? "?" : "", facts.query);
    QD_TRY(qd_s3_sign(&facts, credentials, &call->arena, headers + count, err));

    qd_http_request message = {
        .method = request->method,
        .url = url,
        .keeps_dot_segments = true,
        .headers = headers,
        .body = request->body,
        .sink = request->sink ? deliver : NULL,
        .context = self,
        .most_bytes = MOST_XML_BYTES,
    };
    return qd_http_send(call->http, &message, answer, err);
}

static qd_status judge(sending *self, const qd_http_answer *answer, const qd_s3_credentials *credentials, qd_error *err)
{
    qd_s3_call *call = self->call;
    const char *wanted = self->request->result;
    const qd_xml *document;
    QD_TRY(qd_xml_parse(answer->body, answer->bytes, &call->arena, &document, err));
    call->status = answer->status;
    call->result = wanted ? qd_xml_child(document, wanted) : NULL;
    call->fault = qd_xml_child(document, "Error");

    if (self->delivered_bytes > 0 && qd_s3_call_met(call, "InvalidRange"))
        return fail_changed(self, err);
    /* A server that takes long says 200 first, and only then how it went. */
    if (call->fault || !qd_http_is_success(answer->status))
        return qd_s3_explain_refusal(call, credentials, err);
    if (wanted && !call->result)
        return qd_fail(err, QD_UNAVAILABLE, "the answer of %s is cut short, or not S3's", call->s3->settings.endpoint);
    bool is_short = self->is_receiving ? self->repeat_bytes > 0 : self->delivered_bytes > 0;
    return is_short ? fail_changed(self, err) : QD_OK;
}

static qd_status try_once(sending *self, qd_error *err)
{
    qd_s3_call *call = self->call;
    qd_arena_deinit(&call->arena);
    *call = (qd_s3_call){call->s3, call->path, call->terms, .http = call->http};
    self->is_receiving = false;
    qd_http_options options = {
        .connect_s = call->terms.stall_s,
        .stall_s = call->terms.stall_s,
        .ca_file = call->s3->settings.ca_file,
        .is_cancelled = call->terms.is_cancelled,
        .context = call->terms.context,
    };
    qd_http_configure(call->http, &options);

    qd_s3_credentials credentials;
    qd_http_answer answer;
    QD_TRY(check_cancelled(&call->terms, err));
    QD_TRY(qd_s3_keyring_get(&call->s3->keyring, options, &credentials, err));
    QD_TRY(transmit(self, &credentials, &answer, err));
    return judge(self, &answer, &credentials, err);
}

/* All tries */

static bool may_try_again(sending *self, double *pause_s)
{
    if (self->is_hopeless || qd_s3_call_met(self->call, "NoSuchUpload"))
        return false;
    return qd_retry_next(&self->retry, self->call->http, pause_s) &&
           self->retry.failures < self->call->s3->settings.most_attempts;
}

qd_status qd_s3_call_send(qd_s3_call *call, const qd_s3_request *request, qd_error *err)
{
    /* Without a key, the request would be about the whole bucket. */
    if (!request->is_for_bucket && !call->path->key[0])
        return qd_fail(err, QD_INVALID_REQUEST, "the URL names a bucket, and no object in it");
    if (!call->http)
        QD_TRY(qd_s3_borrow_http(call->s3, &call->http, err));
    sending self = {.call = call, .request = request, .retry.patience_s = call->terms.patience_s};
    QD_TRY(qd_http_body_digest((qd_http_body){request->body.bytes, read_unless_cancelled, &self}, &self.payload, err));
    for (;;) {
        qd_status status = try_once(&self, err);
        if (qd_s3_call_met(call, "ExpiredToken") && qd_s3_keyring_discard(&call->s3->keyring))
            status = try_once(&self, err);
        double pause_s;
        if (status != QD_UNAVAILABLE || !may_try_again(&self, &pause_s))
            return status;
        qd_retry_pause(pause_s, call->terms.is_cancelled, call->terms.context);
        QD_TRY(check_cancelled(&call->terms, err));
    }
}

bool qd_s3_call_met(const qd_s3_call *call, const char *code)
{
    return strcmp(qd_xml_text(call->fault, "Code"), code) == 0;
}

qd_status qd_s3_call_end(qd_s3_call *call, qd_status status, qd_error *err)
{
    if (call->http)
        qd_s3_return_http(call->s3, call->http);
    qd_arena_deinit(&call->arena);
    if (status != QD_OK)
        qd_error_prefix(err, "s3://%s/%.200s", call->path->bucket, call->path->key);
    return status;
}
