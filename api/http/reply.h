/* Setting a request's reply. Each function but the header's replaces the reply that was there. */
#ifndef QD_API_HTTP_REPLY_H
#define QD_API_HTTP_REPLY_H

#include "api/http/request.h"

#define QD_JSON_TYPE "application/json"
#define QD_PROBLEM_TYPE "application/problem+json"
#define QD_BINARY_TYPE "application/octet-stream"

/* Takes over the bytes, even if it fails, as it does if they have. */
qd_status qd_reply_bytes(qd_request *request, unsigned http_status, const char *type, qd_bytes *bytes, qd_error *err);

/* Takes over the value. NULL, as from a constructor that ran out of memory, is a failure. */
qd_status qd_reply_json(qd_request *request, unsigned http_status, json_t *value, qd_error *err);

qd_status qd_reply_no_content(qd_request *request, qd_error *err);

/* A body of unknown length. `read` may block, and the request outlasts its calls. `release` is called once, even on
 * failure, and perhaps after the request has gone. */
qd_status qd_reply_stream(qd_request *request, const char *type, MHD_ContentReaderCallback read, void *context,
                          MHD_ContentReaderFreeCallback release, qd_error *err);

/* A stored model or dataset, sent straight from its file. */
qd_status qd_reply_file(qd_request *request, const qd_file_record *file, qd_error *err);

/* Adds a header to the reply that is there. */
qd_status qd_reply_header(qd_request *request, const char *name, qd_error *err, const char *format, ...)
    QD_PRINTF(4, 5);

/* RFC 9457's problem details or, under /v2, that protocol's own form. This is where codes become HTTP statuses. */
qd_status qd_reply_error(qd_request *request, const qd_error *cause, qd_error *err);

#endif
