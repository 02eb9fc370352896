#include "net/uri/transfer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "net/retry.h"
#include "net/s3/s3.h"
#include "net/uri/local.h"

enum {
    MAX_REDIRECTS = 5,
};

/* One call of this module. Within it, QD_UNAVAILABLE means that another try may help. */
typedef struct errand {
    const qd_transfer *transfer;
    const qd_uri *uri;
    const char *method;
    const char *const *headers;
    qd_http_body contents;
    qd_uri_sink sink; /* Zeroed unless it gets. */

    qd_http *http;
    bool has_begun; /* The sink, in this try. */
} errand;

static qd_status check_wanted(const errand *self, qd_error *err)
{
    bool is_cancelled = self->transfer->is_cancelled(self->transfer->context);
    return is_cancelled ? qd_fail(err, QD_UNAVAILABLE, "the transfer was cancelled") : QD_OK;
}

/* Files */

typedef struct spout {
    const errand *errand;
    qd_http_sink *append;
    void *context;
} spout;

static qd_status append_while_wanted(void *context, const char *data, size_t bytes, qd_error *err)
{
    const spout *self = context;
    QD_TRY(self->append(self->context, data, bytes, err));
    return check_wanted(self->errand, err);
}

static qd_status pour(const errand *self, qd_http_body source, qd_http_sink *append, void *context, qd_error *err)
{
    return qd_http_body_pour(source, append_while_wanted, &(spout){self, append, context}, err);
}

static qd_status get_file(const errand *self, qd_error *err)
{
    qd_region file;
    qd_status status = qd_local_open(self->transfer->policy, self->uri, &file, err);
    if (status == QD_OK)
        status = self->sink.begin(self->sink.context, file.bytes, err);
    if (status == QD_OK)
        status = pour(self, qd_http_body_of_region(&file), self->sink.append, self->sink.context, err);
    qd_region_close(&file);
    return status;
}

static qd_status append_to_draft(void *draft, const char *data, size_t bytes, qd_error *err)
{
    return qd_local_append(draft, data, bytes, err);
}

static qd_status write_draft(const errand *self, qd_local_draft *draft, qd_error *err)
{
    QD_TRY(qd_local_begin(draft, self->transfer->policy, self->uri, err));
    QD_TRY(pour(self, self->contents, append_to_draft, draft, err));
    QD_TRY(qd_local_sync(draft, err));
    QD_TRY(check_wanted(self, err));
    return qd_local_commit(draft, err);
}

static qd_status put_file(const errand *self, qd_error *err)
{
    qd_local_draft draft;
    qd_status status = write_draft(self, &draft, err);
    qd_local_deinit(&draft);
    return status;
}

/* HTTP */

static qd_status begin_answer(errand *self, qd_error *err)
{
    if (self->has_begun || !self->sink.begin)
        return QD_OK;
    self->has_begun = true;
    const char *length = qd_http_header(self->http, "Content-Length");
    return self->sink.begin(self->sink.context, length ? strtoull(length, NULL, 10) : 0, err);
}

static qd_status take_piece(void *context, const char *data, size_t bytes, qd_error *err)
{
    errand *self = context;
    QD_TRY(begin_answer(self, err));
    return self->sink.append ? self->sink.append(self->sink.context, data, bytes, err) : QD_OK;
}

static qd_status ask(errand *self, const qd_uri *place, int *http_status, qd_error *err)
{
    const qd_http_request request = {self->method,   place->text, self->headers,
                                     self->contents, take_piece,  .context = self};
    qd_http_answer answer = {0};
    qd_status status = qd_http_send(self->http, &request, &answer, err);
    *http_status = answer.status;
    bool has_only_a_long_error_page = status == QD_TOO_LARGE && !qd_http_is_success(answer.status);
    return has_only_a_long_error_page ? QD_OK : status;
}

/* Only 307 and 308 ask for a body to be sent again. The others would turn it into a GET, which delivers nothing. */
static bool is_followed(const errand *self, int http_status)
{
    return http_status == 307 || http_status == 308 || (self->sink.begin && http_status >= 301 && http_status <= 303);
}

static qd_status judge(errand *self, int http_status, qd_error *err)
{
    if (qd_http_is_success(http_status))
        return begin_answer(self, err); /* It may have had no body. */
    bool may_pass = http_status == 500 || qd_retry_may_help(http_status);
    return qd_fail(err, may_pass ? QD_UNAVAILABLE : QD_URI_FAILED, "the server answered %s with %d", self->method,
                   http_status);
}

static qd_status exchange(errand *self, qd_error *err)
{
    qd_uri place = *self->uri;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        int http_status;
        QD_TRY(ask(self, &place, &http_status, err));
        const char *location = is_followed(self, http_status) ? qd_http_header(self->http, "Location") : NULL;
        if (!location)
            return judge(self, http_status, err);
        const qd_uri from = place;
        QD_TRY_IN(qd_uri_policy_follow(self->transfer->policy, &from, location, &place, err), err, "it redirects");
    }
    return qd_fail(err, QD_URI_FAILED, "it redirects more than %d times", MAX_REDIRECTS);
}

/* Tries, of files and of HTTP */

static qd_status try_once(errand *self, qd_error *err)
{
    QD_TRY(check_wanted(self, err));
    self->has_begun = false;
    if (qd_uri_is_http(self->uri))
        return exchange(self, err);
    return self->sink.begin ? get_file(self, err) : put_file(self, err);
}

static qd_status persist(errand *self, qd_error *err)
{
    qd_retry retry = {.patience_s = self->transfer->patience_s};
    for (;;) {
        qd_status status = try_once(self, err);
        if (status != QD_UNAVAILABLE)
            return status;
        QD_TRY(check_wanted(self, err));
        double pause_s;
        if (!qd_retry_next(&retry, self->http, &pause_s))
            break;
        qd_retry_pause(pause_s, self->transfer->is_cancelled, self->transfer->context);
    }
    if (retry.failures > 1)
        qd_error_prefix(err, "gave up after %d tries", retry.failures);
    err->status = QD_URI_FAILED;
    return QD_URI_FAILED;
}

static qd_status run_with_retries(errand self, qd_error *err)
{
    const qd_transfer *transfer = self.transfer;
    const char *ca_file = getenv("SSL_CERT_FILE");
    const qd_http_options options = {
        .ca_file = ca_file && ca_file[0] ? ca_file : NULL,
        .is_cancelled = transfer->is_cancelled,
        .context = transfer->context,
    };
    QD_TRY(qd_http_create(&options, &self.http, err));
    qd_status status = persist(&self, err);
    qd_http_destroy(self.http);
    if (status != QD_OK)
        qd_error_prefix(err, "%s", qd_uri_label_of(self.uri).text);
    return status;
}

/* S3, whose client tries again by itself, and names the object in its messages */

static qd_status find_object(const qd_uri *uri, qd_s3_path *object, qd_error *err)
{
    char key[PATH_MAX];
    char url[2 * PATH_MAX];
    QD_TRY(qd_uri_decode_path(uri, key, err));
    snprintf(url, sizeof url, "%.*s%s", (int)QD_MIN(uri->path_at, PATH_MAX), uri->text, key);
    QD_TRY(qd_s3_path_parse(url, object, err));
    return object->key[0] ? QD_OK : qd_fail(err, QD_URI_FAILED, "%s is a bucket: name an object in it", url);
}

static qd_status move_object(const errand *self, qd_s3 *s3, const qd_s3_path *object, qd_error *err)
{
    const qd_transfer *transfer = self->transfer;
    const qd_s3_terms terms = {transfer->patience_s, .is_cancelled = transfer->is_cancelled,
                               .context = transfer->context};
    QD_TRY(check_wanted(self, err));
    if (!self->sink.begin)
        return qd_s3_put(s3, object, terms, self->contents, err);
    uint64_t bytes;
    QD_TRY(qd_s3_head(s3, object, terms, &bytes, err));
    QD_TRY(self->sink.begin(self->sink.context, bytes, err));
    return qd_s3_get(s3, object, terms, self->sink.append, self->sink.context, err);
}

static qd_status run_on_s3(const errand *self, qd_error *err)
{
    qd_s3_path object;
    QD_TRY(find_object(self->uri, &object, err));
    qd_s3 *s3;
    qd_status status = qd_s3_create(&s3, err);
    if (status == QD_OK) {
        status = move_object(self, s3, &object, err);
        qd_s3_destroy(s3);
    }
    if (status == QD_UNAVAILABLE)
        QD_TRY(check_wanted(self, err));
    if (status != QD_UNAVAILABLE && status != QD_NOT_FOUND && status != QD_INVALID_CONFIG)
        return status;
    err->status = QD_URI_FAILED;
    return QD_URI_FAILED;
}

/* Errands */

static qd_status run(errand self, qd_error *err)
{
    QD_TRY(qd_uri_policy_check(self.transfer->policy, self.uri, err));
    return self.uri->scheme == QD_SCHEME_S3 ? run_on_s3(&self, err) : run_with_retries(self, err);
}

qd_status qd_uri_get(const qd_transfer *transfer, const qd_uri *uri, qd_uri_sink sink, qd_error *err)
{
    return run((errand){transfer, uri, "GET", .sink = sink}, err);
}

qd_status qd_uri_put(const qd_transfer *transfer, const qd_uri *uri, qd_http_body contents, qd_error *err)
{
    return run((errand){transfer, uri, "PUT", .contents = contents}, err);
}

qd_status qd_uri_post(const qd_transfer *transfer, const qd_uri *uri, const char *const *headers, qd_http_body contents,
                      qd_error *err)
{
    if (!qd_uri_is_http(uri))
        return qd_fail(err, QD_URI_FAILED, "only http and https can be posted to");
    return run((errand){transfer, uri, "POST", headers, .contents = contents}, err);
}
