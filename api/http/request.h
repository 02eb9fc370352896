/* A request, as a handler sees it. Each connection has a thread of its own, so a handler may take its time. */
#ifndef QD_API_HTTP_REQUEST_H
#define QD_API_HTTP_REQUEST_H

#include <microhttpd.h>
#include <stdatomic.h>

#include "api/checker.h"
#include "api/http/body.h"
#include "api/inference/cache.h"
#include "base/arena.h"
#include "worker/pool.h"

/* What all requests share. */
typedef struct qd_service {
    qd_store *store;
    qd_pool *pool;
    size_t max_queue;
    size_t max_upload;
    const qd_uri_policy *uris;
    bool has_secret_file;
    qd_model_cache *models; /* NULL in a worker. */
    qd_checker checker;
    struct qd_catalog *catalog; /* NULL without --models. */
    struct qd_traffic *traffic;
    atomic_bool stopping;
} qd_service;

enum {
    QD_MAX_PATH_PARAMETERS = 2
};

typedef struct qd_request {
    qd_service *service;
    struct MHD_Connection *connection;
    const char *method;
    const char *path;
    const char *parameters[QD_MAX_PATH_PARAMETERS]; /* What stood for the route's {placeholders}; else NULL. */
    qd_body body;
    bool is_late;   /* Its body came too slowly. */
    qd_arena arena; /* Lasts as long as the request. */

    struct MHD_Response *response; /* Set through reply.h. */
    unsigned http_status;
    uint64_t response_bytes;   /* Of its body; 0 for a stream. */
    const char *response_body; /* NULL unless it is in memory. */
} qd_request;

/* Sets the reply, or fails, and then the error is the reply. */
typedef qd_status qd_handler(qd_request *request, qd_error *err);

/* Both give NULL for what is absent. */
const char *qd_request_header(const qd_request *request, const char *name);
const char *qd_request_query(const qd_request *request, const char *key);

/* Safe from any thread while the request is being handled. */
bool qd_request_has_hung_up(const qd_request *request);

int qd_socket_of(struct MHD_Connection *connection);

/* Whether the service is stopping or the client has hung up. */
bool qd_request_should_end(const qd_request *request);

/* Reads a number that is written in digits alone. */
bool qd_parse_whole(const char *text, int64_t *number);

/* Here and below, `words` is a list with ", " between its items, as it would be shown to a user. */
bool qd_words_have(const char *words, const char *word);

/* Refuses any other key of a JSON object, calling the object `what`. */
qd_status qd_check_keys(json_t *object, const char *what, const char *words, qd_error *err);

/* Parses the body as an object with only those keys. The caller releases it. */
qd_status qd_request_json(const qd_request *request, const char *words, json_t **object, qd_error *err);

/* Whether it is for the inference protocol, whose errors have a form of their own. */
bool qd_request_is_v2(const qd_request *request);

#endif
