/* A streaming reader of multipart/form-data (RFC 7578). It holds no more than one piece of the body at a time.
 * libmicrohttpd has one too, but it gives no cause for a failure, takes whatever follows `boundary=` for the boundary,
 * and does not say where a part begins, so a part that is sent twice cannot be told from one. */
#ifndef QD_API_HTTP_MULTIPART_H
#define QD_API_HTTP_MULTIPART_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef struct qd_multipart qd_multipart;

typedef struct qd_part_listener {
    qd_status (*on_part)(void *context, const char *name, qd_error *err);
    qd_status (*on_content)(void *context, const char *data, size_t bytes, qd_error *err); /* Of the latest part. */
    void *context;
} qd_part_listener;

/* Whether a Content-Type, which may be NULL, is that of a form. */
bool qd_is_multipart(const char *content_type);

qd_status qd_multipart_create(const char *content_type, qd_part_listener listener, qd_multipart **reader,
                              qd_error *err);
void qd_multipart_destroy(qd_multipart *reader);

/* The body may be cut into pieces anywhere. After a failure, the reader is only fit to be destroyed. */
qd_status qd_multipart_feed(qd_multipart *reader, const char *data, size_t bytes, qd_error *err);

/* Fails unless the closing boundary has come. */
qd_status qd_multipart_finish(const qd_multipart *reader, qd_error *err);

#endif
