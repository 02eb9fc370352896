/* An HTTP client. It speaks only http and https, follows no redirect, repeats nothing, and keeps its connections open
 * between requests. No message quotes a header, or more of a URL than its host and port, so none holds a credential.
 * A client serves one thread at a time. */
#ifndef QD_NET_HTTP_H
#define QD_NET_HTTP_H

#include <stdbool.h>

#include "net/body.h"

typedef struct qd_http qd_http;

/* What it points to outlasts the client. */
typedef struct qd_http_options {
    double connect_s;     /* How long connecting may take; 0 for 10 seconds. */
    double stall_s;       /* How long no byte may move in either direction; 0 for a minute. */
    const char *ca_file;  /* The authorities to trust in place of the system's; or NULL. */
    bool is_direct;       /* Whether to pass over the proxies that the environment names. */
    bool trusts_any_peer; /* Only for asking this very machine, with nothing secret. */
    /* May be NULL. Asked at least once a second, and after any signal. */
    bool (*is_cancelled)(void *context);
    void *context;
} qd_http_options;

qd_status qd_http_create(const qd_http_options *options, qd_http **http, qd_error *err);
void qd_http_destroy(qd_http *http);

/* Gives it other options for its next requests. */
void qd_http_configure(qd_http *http, const qd_http_options *options);

/* Whether the text starts with http:// or https://, and something that may be a host. */
bool qd_http_is_url(const char *text);

typedef struct qd_http_request {
    const char *method;
    const char *url;            /* With a scheme, and with no user or password. */
    const char *const *headers; /* "Name: value" each, up to a NULL; or NULL. */
    qd_http_body body;
    /* If set, it gets the body of a 2xx answer, and its failure is what qd_http_send returns. Any other body is kept in
     * memory, up to `most_bytes` (0 for 1 MiB). */
    qd_http_sink *sink;
    void *context;
    size_t most_bytes;
    bool keeps_dot_segments; /* Whether /./ and /../ in the path are sent, instead of being resolved. */
} qd_http_request;

typedef struct qd_http_answer {
    int status;
    const char *body; /* With a NUL after it. It lasts until the client's next request. */
    size_t bytes;
} qd_http_answer;

/* Succeeds if an answer came whole, whatever its status. Where trying again may help (no connection, a stall, an answer
 * cut short), and on being cancelled, it fails with QD_UNAVAILABLE. A bad URL or an untrusted peer is QD_URI_FAILED. */
qd_status qd_http_send(qd_http *http, const qd_http_request *request, qd_http_answer *answer, qd_error *err);

/* Of the last answer, or in a sink of the one that is coming; NULL if it has none such. The text lasts until the next
 * call on the client. */
const char *qd_http_header(qd_http *http, const char *name);

static inline bool qd_http_is_success(long status)
{
    return status >= 200 && status < 300;
}

#endif
