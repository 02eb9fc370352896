/* Bytes on their way somewhere, which need never be in memory all at once. */
#ifndef QD_NET_BODY_H
#define QD_NET_BODY_H

#include "archive/region.h"
#include "base/digest.h"

struct qd_tar_view;

/* What a request carries; zero it for nothing. It is read as it is sent, perhaps twice, and never past its end. */
typedef struct qd_http_body {
    uint64_t bytes;
    qd_status (*read)(void *source, uint64_t offset, void *data, size_t bytes, qd_error *err);
    void *source;
} qd_http_body;

/* None copies its argument. */
qd_http_body qd_http_body_of_text(char *text);
qd_http_body qd_http_body_of_region(qd_region *region);
qd_http_body qd_http_body_of_tar(struct qd_tar_view *tar);

/* Takes the next piece. A failure ends the transfer. */
typedef qd_status qd_http_sink(void *context, const char *data, size_t bytes, qd_error *err);

/* Hands all of it to the sink, in order. */
qd_status qd_http_body_pour(qd_http_body body, qd_http_sink *sink, void *context, qd_error *err);

qd_status qd_http_body_digest(qd_http_body body, qd_digest *digest, qd_error *err);

#endif
