/* The requests of one operation: each is signed, sent, and sent again while that may help. */
#ifndef QD_NET_S3_CALL_H
#define QD_NET_S3_CALL_H

#include "net/s3/s3.h"
#include "net/s3/xml.h"

/* Set the first three members and zero the rest to start. */
typedef struct qd_s3_call {
    qd_s3 *s3;
    const qd_s3_path *path;
    qd_s3_terms terms;

    /* Of the last request. They last until the next. */
    qd_http *http;
    int status;           /* 0 if no answer came. */
    const qd_xml *result; /* The element that was asked for. */
    const qd_xml *fault;  /* The element Error, or NULL. */
    qd_arena arena;
} qd_s3_call;

typedef struct qd_s3_request {
    const char *method;
    bool is_for_bucket;
    const char *query; /* As in qd_s3_signed; or NULL. */
    qd_http_body body;
    const char *result; /* If set, the outermost element of a good answer. */
    qd_http_sink *sink; /* If set, as for qd_s3_get. */
    void *context;
} qd_s3_request;

/* Fails unless the server has done what was asked. */
qd_status qd_s3_call_send(qd_s3_call *call, const qd_s3_request *request, qd_error *err);

/* Whether the last answer was the error with this code. */
bool qd_s3_call_met(const qd_s3_call *call, const char *code);

/* Takes the operation's status and passes it on, with the URL before the message. */
qd_status qd_s3_call_end(qd_s3_call *call, qd_status status, qd_error *err);

#endif
