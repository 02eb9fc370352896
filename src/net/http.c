#include "net/http.h"

#include <curl/curl.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/units.h"

enum {
    DEFAULT_CONNECT_S = 10,
    DEFAULT_STALL_S = 60,
    DEFAULT_MOST_BYTES = 1 << 20,
    BUFFER_BYTES = 256 << 10,
};

struct qd_http {
    qd_http_options options;
    CURL *curl;
    QD_LIST(char) kept; /* The last answer's body. */
    char detail[CURL_ERROR_SIZE];
};

/* One request and its answer. */
typedef struct exchange {
    qd_http *http;
    const qd_http_request *request;
    struct curl_slist *headers;
    uint64_t body_offset;
    curl_off_t moved_bytes;
    double moved_at_ms;
    qd_status status; /* Why a callback ended it, which libcurl cannot say. */
    qd_error *err;
} exchange;

void qd_http_configure(qd_http *http, const qd_http_options *options)
{
    http->options = *options;
    http->options.connect_s = options->connect_s > 0 ? options->connect_s : DEFAULT_CONNECT_S;
    http->options.stall_s = options->stall_s > 0 ? options->stall_s : DEFAULT_STALL_S;
}

qd_status qd_http_create(const qd_http_options *options, qd_http **http, qd_error *err)
{
    qd_http *self = QD_NEW(qd_http);
    if (self)
        self->curl = curl_easy_init();
    if (!self || !self->curl) {
        qd_free(self);
        return qd_fail_memory(err);
    }
    qd_http_configure(self, options);
    *http = self;
    return QD_OK;
}

void qd_http_destroy(qd_http *http)
{
    if (!http)
        return;
    curl_easy_cleanup(http->curl);
    qd_free(http->kept.items);
    qd_free(http);
}

/* libcurl's callbacks */

static size_t on_read(char *data, size_t item_bytes, size_t count, void *context)
{
    exchange *self = context;
    const qd_http_body *body = &self->request->body;
    size_t bytes = QD_MIN(item_bytes * count, body->bytes - self->body_offset);
    if (bytes > 0)
        self->status = body->read(body->source, self->body_offset, data, bytes, self->err);
    self->body_offset += bytes;
    return self->status == QD_OK ? bytes : CURL_READFUNC_ABORT;
}

/* When a kept connection turns out to have been closed, the request goes out again on a new one. */
static int on_seek(void *context, curl_off_t offset, int origin)
{
    exchange *self = context;
    if (origin != SEEK_SET || (uint64_t)offset > self->request->body.bytes)
        return CURL_SEEKFUNC_FAIL;
    self->body_offset = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

static long answer_status(const qd_http *http)
{
    long status = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static qd_status keep(exchange *self, const char *data, size_t bytes)
{
    qd_http *http = self->http;
    size_t most = self->request->most_bytes ? self->request->most_bytes : DEFAULT_MOST_BYTES;
    if (bytes > most - http->kept.count)
        return qd_fail(self->err, QD_TOO_LARGE, "the answer is larger than %s", qd_format_bytes(most).text);
    if (!qd_list_reserve(&http->kept, bytes + 1))
        return qd_fail_memory(self->err);
    memcpy(http->kept.items + http->kept.count, data, bytes);
    http->kept.count += bytes;
    http->kept.items[http->kept.count] = '\0';
    return QD_OK;
}

static size_t on_write(char *data, size_t item_bytes, size_t count, void *context)
{
    exchange *self = context;
    const qd_http_request *request = self->request;
    size_t bytes = item_bytes * count;
    if (request->sink && qd_http_is_success(answer_status(self->http)))
        self->status = request->sink(request->context, data, bytes, self->err);
    else
        self->status = keep(self, data, bytes);
    return self->status == QD_OK ? bytes : CURL_WRITEFUNC_ERROR;
}

/* libcurl's own test of a stall is for a speed, which a quiet stream of events does not reach. */
static int on_progress(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive;
    (void)to_send;
    exchange *self = context;
    const qd_http_options *options = &self->http->options;
    if (self->status != QD_OK)
        return 1;
    if (received + sent != self->moved_bytes) {
        self->moved_bytes = received + sent;
        self->moved_at_ms = qd_clock_ms();
    }
    if (options->is_cancelled && options->is_cancelled(options->context))
        self->status = qd_fail(self->err, QD_UNAVAILABLE, "the request was cancelled");
    else if (qd_clock_ms() - self->moved_at_ms > 1e3 * options->stall_s)
        self->status = qd_fail(self->err, QD_UNAVAILABLE, "the server was silent for %s",
                               qd_format_duration(options->stall_s).text);
    return self->status != QD_OK;
}

/* Requests. Only the options that are strings can be refused, since libcurl copies those. */

static bool configure_connection(qd_http *http)
{
    CURL *curl = http->curl;
    const qd_http_options *options = &http->options;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->detail);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_DISALLOW_USERNAME_IN_URL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)(1e3 * options->connect_s));
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, options->trusts_any_peer ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, options->trusts_any_peer ? 0L : 2L);
    if (options->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
        if (curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file) != CURLE_OK)
            return false;
    }
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_USERAGENT, "quantd/" QD_VERSION) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_PROXY, options->is_direct ? "" : NULL) == CURLE_OK;
}

static void configure_callbacks(exchange *self)
{
    CURL *curl = self->http->curl;
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read);
    curl_easy_setopt(curl, CURLOPT_READDATA, self);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, self);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_write);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, self);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, self);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

static bool configure_request(exchange *self)
{
    CURL *curl = self->http->curl;
    const qd_http_request *request = self->request;
    /* Proxies refuse a POST or PUT that does not state its length, even if that is 0. */
    if (request->body.read || strcmp(request->method, "POST") == 0 || strcmp(request->method, "PUT") == 0) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body.bytes);
    }
    if (strcmp(request->method, "HEAD") == 0)
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, request->keeps_dot_segments ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, self->headers);
    return curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_URL, request->url) == CURLE_OK;
}

static qd_status list_headers(exchange *self)
{
    for (const char *const *header = self->request->headers; header && *header; header++) {
        if (strpbrk(*header, "\r\n"))
            return qd_fail(self->err, QD_INVALID_REQUEST, "the header '%.*s' has a line break",
                           (int)strcspn(*header, ":\r\n"), *header);
        struct curl_slist *longer = curl_slist_append(self->headers, *header);
        if (!longer)
            return qd_fail_memory(self->err);
        self->headers = longer;
    }
    return QD_OK;
}

static qd_status status_of(CURLcode code)
{
    switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return QD_UNAVAILABLE;
    case CURLE_OUT_OF_MEMORY:
        return QD_OUT_OF_MEMORY;
    default:
        return QD_URI_FAILED;
    }
}

static qd_status explain(const qd_http *http, CURLcode code, qd_error *err)
{
    /* libcurl quotes a proxy that it cannot use in full, with its password. */
    bool is_fit = http->detail[0] && !strchr(http->detail, '@');
    return qd_fail(err, status_of(code), "%s", is_fit ? http->detail : curl_easy_strerror(code));
}

static qd_status perform(exchange *self)
{
    qd_http *http = self->http;
    QD_TRY(list_headers(self));
    curl_easy_reset(http->curl);
    configure_callbacks(self);
    if (!configure_connection(http) || !configure_request(self))
        return qd_fail_memory(self->err);
    CURLcode code = curl_easy_perform(http->curl);
    /* Closing a connection may call this later, when the exchange is gone. */
    curl_easy_setopt(http->curl, CURLOPT_NOPROGRESS, 1L);
    QD_TRY(self->status);
    return code == CURLE_OK ? QD_OK : explain(http, code, self->err);
}

static bool has_host_after(const char *text, const char *scheme)
{
    return strncasecmp(text, scheme, strlen(scheme)) == 0 && strcspn(text + strlen(scheme), "/?#") > 0;
}

bool qd_http_is_url(const char *text)
{
    return has_host_after(text, "http://") || has_host_after(text, "https://");
}

qd_status qd_http_send(qd_http *http, const qd_http_request *request, qd_http_answer *answer, qd_error *err)
{
    /* libcurl would guess a scheme that is missing. */
    if (!qd_http_is_url(request->url))
        return qd_fail(err, QD_URI_FAILED, "the URL must start with http:// or https://");
    http->kept.count = 0;
    exchange self = {.http = http, .request = request, .moved_at_ms = qd_clock_ms(), .err = err};
    qd_status status = perform(&self);
    curl_slist_free_all(self.headers);
    *answer = (qd_http_answer){(int)answer_status(http), http->kept.count ? http->kept.items : "", http->kept.count};
    return status;
}

const char *qd_http_header(qd_http *http, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(http->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : NULL;
}
