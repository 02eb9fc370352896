/* Reading from, writing to and posting to URIs. Each call asks the policy, and asks again at each redirect.
 *
 * A refusal is QD_FORBIDDEN, being cancelled is QD_UNAVAILABLE, and whatever is wrong with the other side is
 * QD_URI_FAILED. No message quotes a query, or the body of an answer. https trusts the system's authorities, or those
 * in $SSL_CERT_FILE. Safe from any thread, and may take long. */
#ifndef QD_NET_URI_TRANSFER_H
#define QD_NET_URI_TRANSFER_H

#include "net/http.h"
#include "net/uri/policy.h"

typedef struct qd_transfer {
    const qd_uri_policy *policy;
    double patience_s;                   /* For how long to try again after what may pass; 0 for one try. */
    bool (*is_cancelled)(void *context); /* Asked about once a second or more, and before a file gets its name. */
    void *context;
} qd_transfer;

/* A failure of either function ends the transfer, and is what that returns. */
typedef struct qd_uri_sink {
    /* Before the bytes of each try, which replace any that came earlier. `bytes` is 0 if their number is not known. */
    qd_status (*begin)(void *context, uint64_t bytes, qd_error *err);
    qd_http_sink *append;
    void *context;
} qd_uri_sink;

qd_status qd_uri_get(const qd_transfer *transfer, const qd_uri *uri, qd_uri_sink sink, qd_error *err);

/* A file or an object appears whole or not at all. An http server is told the length, by which it can do the same. */
qd_status qd_uri_put(const qd_transfer *transfer, const qd_uri *uri, qd_http_body contents, qd_error *err);

/* Only for http and https. `headers` is as in qd_http_request. */
qd_status qd_uri_post(const qd_transfer *transfer, const qd_uri *uri, const char *const *headers, qd_http_body contents,
                      qd_error *err);

#endif
