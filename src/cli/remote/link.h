/* The way to a service: its address and token, its errors as our own, and waiting for it when it is away. */
#ifndef QD_CLI_REMOTE_LINK_H
#define QD_CLI_REMOTE_LINK_H

#include "base/arena.h"
#include "base/json.h"
#include "cli/bar.h"
#include "cli/remote/remote.h"
#include "net/retry.h"

enum {
    QD_MOST_JSON_BYTES = 64 << 20 /* Of a job or a report. */
};

typedef struct qd_link {
    char *url;           /* With no slash at its end. */
    char *authorization; /* The whole header, or NULL. */
    qd_arena arena;
    qd_http *http;
    qd_retry retry;
    qd_bar bar;
    bool sends_all;   /* Whether files are uploaded even if the service says that it has them. */
    bool must_finish; /* While it is set, an interrupt does not cut a try short. */
} qd_link;

/* Deinit it even on failure. It must not move. */
qd_status qd_link_init(qd_link *link, const qd_remote_options *options, qd_error *err);
void qd_link_deinit(qd_link *link);

typedef struct qd_link_call {
    const char *method;
    const char *path;
    const char *header; /* One more, or NULL. */
    qd_http_body body;
    qd_http_sink *sink;
    void *context;
} qd_link_call;

/* One try. A refusal fails with the service's own code and detail, and whatever may pass with QD_UNAVAILABLE.
 * Unless `object` is NULL it gets the answer, which the caller releases. */
qd_status qd_link_try(qd_link *link, const qd_link_call *call, json_t **object, qd_error *err);

/* Whether to try again after this outcome. If so it has waited; if it gives up, it adds that to the error. */
bool qd_link_recovers(qd_link *link, qd_status status, qd_error *err);

/* As many tries as it takes, for a call with no sink. */
qd_status qd_link_ask(qd_link *link, const qd_link_call *call, json_t **object, qd_error *err);

/* A line on standard error. */
void qd_link_tell(qd_link *link, const char *format, ...) QD_PRINTF(2, 3);

/* Fails as an object with a `code` and a `detail` says. */
qd_status qd_link_fail_as(const json_t *problem, qd_error *err);

#endif
