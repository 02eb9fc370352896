/* The table of routes, and finding a request's place in it. openapi.yaml describes the same routes. */
#ifndef QD_API_ROUTES_H
#define QD_API_ROUTES_H

#include "api/http/request.h"

typedef struct qd_route {
    const char *method;
    const char *pattern; /* A {placeholder} stands for one segment. */
    qd_handler *handle;
    qd_handler *admit; /* May refuse the request before its body is read; may be NULL. */
    qd_body_kind body;
    const char *query_keys; /* Those that it takes, as qd_words_have reads them; NULL for none. */
    bool is_public;         /* Needs no token. */
    bool is_probe;          /* Needs none either, and is answered even by a service that is full or stopping. */
    bool is_frequent;       /* Its successes are logged only at debug level. */
    bool is_for_monitoring; /* A worker has it too. */
} qd_route;

const qd_route *qd_routes(size_t *count);

/* Finds the request's route, and sets its parameters. HEAD counts as GET. */
qd_status qd_route_find(qd_request *request, const qd_route **route, qd_error *err);

/* Refuses a query key that the route does not take, or that has no value or two. */
qd_status qd_route_check_query(const qd_route *route, const qd_request *request, qd_error *err);

typedef struct qd_method_list {
    char text[64];
} qd_method_list;

/* "GET, DELETE": the methods that a path takes. */
qd_method_list qd_route_methods(const char *path);

#endif
