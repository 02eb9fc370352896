/* A request's body, read as it arrives: files go to the scratch folder, and the rest to memory, within bounds. */
#ifndef QD_API_HTTP_BODY_H
#define QD_API_HTTP_BODY_H

#include "api/http/multipart.h"
#include "base/bytes.h"
#include "store/scratch.h"

enum {
    QD_MAX_JSON_BYTES = 1 << 20,
    QD_MAX_TENSOR_BYTES = 256 << 20,
};

typedef enum qd_body_kind {
    QD_NO_BODY, /* One that comes all the same is dropped. */
    QD_JSON_BODY,
    QD_TENSOR_BODY,
    QD_MODEL_BODY,
    QD_DATASET_BODY,
    QD_JOB_BODY, /* A form with a job's inputs and config, or else JSON. */
} qd_body_kind;

/* Zeroed, it is an empty body of no kind. */
typedef struct qd_body {
    qd_body_kind kind;
    const qd_local_path *scratch;
    qd_bytes content; /* The body, or a form's config. */
    qd_upload *file;  /* The body, if it is a model or a dataset. */

    qd_multipart *form; /* NULL unless the body is a form. */
    qd_upload *inputs[QD_INPUT_COUNT];
    bool has_config;
    qd_upload *current; /* Where the bytes go now; NULL for `content`. */
} qd_body;

/* What a request's headers say of its body. */
typedef struct qd_body_headers {
    const char *content_type; /* May be NULL. */
    uint64_t length;          /* 0 if it is not known. */
} qd_body_headers;

/* The body must stay where it is, and be deinited even if this fails. */
qd_status qd_body_init(qd_body *body, qd_body_kind kind, qd_body_headers headers, const qd_local_path *scratch,
                       qd_error *err);
qd_status qd_body_feed(qd_body *body, const char *data, size_t bytes, qd_error *err);
qd_status qd_body_finish(qd_body *body, qd_error *err);

/* Whether all of it goes to `content`. */
static inline bool qd_body_is_in_memory(const qd_body *body)
{
    return body->kind != QD_NO_BODY && !body->file && !body->form;
}

/* Removes the files that the store has not taken, and zeroes the body. */
void qd_body_deinit(qd_body *body);

#endif
