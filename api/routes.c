#include "api/routes.h"

#include <stdio.h>
#include <string.h>

#include "api/resources/handlers.h"
#include "base/numbers.h"

static const qd_route routes[] = {
    {"POST", "/quantize", .handle = qd_quantize_post, .admit = qd_quantize_admit, .body = QD_JOB_BODY,
     .query_keys = "wait"},

    {"GET", "/jobs", .handle = qd_jobs_list, .query_keys = "state, tag, limit, cursor"},
    {"GET", "/jobs/{id}", .handle = qd_jobs_get, .query_keys = "wait"},
    {"DELETE", "/jobs/{id}", .handle = qd_jobs_delete},
    {"POST", "/jobs/{id}/cancel", .handle = qd_jobs_cancel},
    {"GET", "/jobs/{id}/events", .handle = qd_jobs_get_events},
    {"GET", "/jobs/{id}/model", .handle = qd_jobs_get_model},
    {"GET", "/jobs/{id}/report", .handle = qd_jobs_get_report},
    {"GET", "/jobs/{id}/report.html", .handle = qd_jobs_get_page},
    {"GET", "/callback-secret", .handle = qd_callback_secret_get},

    {"POST", "/models", .handle = qd_models_post, .admit = qd_files_admit, .body = QD_MODEL_BODY, .query_keys = "name"},
    {"GET", "/models", .handle = qd_models_list, .query_keys = "limit, cursor"},
    {"GET", "/models/{id}", .handle = qd_models_get},
    {"DELETE", "/models/{id}", .handle = qd_models_delete},
    {"GET", "/models/{id}/file", .handle = qd_models_get_file},

    {"POST", "/datasets", .handle = qd_datasets_post, .admit = qd_files_admit, .body = QD_DATASET_BODY},
    {"GET", "/datasets", .handle = qd_datasets_list, .query_keys = "limit, cursor"},
    {"GET", "/datasets/{id}", .handle = qd_datasets_get},
    {"DELETE", "/datasets/{id}", .handle = qd_datasets_delete},
    {"GET", "/datasets/{id}/file", .handle = qd_datasets_get_file},

    {"GET", "/names", .handle = qd_names_list, .query_keys = "limit, cursor"},
    {"GET", "/names/{name}", .handle = qd_names_get},
    {"PUT", "/names/{name}", .handle = qd_names_put, .body = QD_JSON_BODY},
    {"DELETE", "/names/{name}", .handle = qd_names_delete},

    {"GET", "/v2", .handle = qd_v2_get_server},
    {"GET", "/v2/health/live", .handle = qd_probes_live, .is_probe = true},
    {"GET", "/v2/health/ready", .handle = qd_probes_ready, .is_probe = true},
    {"GET", "/v2/models/{model}", .handle = qd_v2_get_model},
    {"GET", "/v2/models/{model}/ready", .handle = qd_v2_get_ready},
    {"POST", "/v2/models/{model}/infer", .handle = qd_v2_infer, .body = QD_TENSOR_BODY, .is_frequent = true},
    {"GET", "/v2/models/{model}/versions/{version}", .handle = qd_v2_get_model},
    {"GET", "/v2/models/{model}/versions/{version}/ready", .handle = qd_v2_get_ready},
    {"POST", "/v2/models/{model}/versions/{version}/infer", .handle = qd_v2_infer, .body = QD_TENSOR_BODY,
     .is_frequent = true},

    {"GET", "/healthz", .handle = qd_probes_live, .is_probe = true, .is_for_monitoring = true},
    {"GET", "/readyz", .handle = qd_probes_ready, .is_probe = true, .is_for_monitoring = true},
    {"GET", "/metrics", .handle = qd_metrics_get, .is_frequent = true, .is_for_monitoring = true},
    {"GET", "/openapi.yaml", .handle = qd_openapi_get},

    {"GET", "/", .handle = qd_console_get, .is_public = true},
    {"GET", "/console/{file}", .handle = qd_console_get, .is_public = true, .is_frequent = true},
};

const qd_route *qd_routes(size_t *count)
{
    *count = QD_COUNT(routes);
    return routes;
}

typedef struct segment {
    const char *start;
    size_t bytes;
} segment;

/* Moves past the next "/TEXT". The text is empty at the end. */
static segment take_segment(const char **path)
{
    const char *start = *path + (**path == '/');
    *path = start + strcspn(start, "/");
    return (segment){start, (size_t)(*path - start)};
}

/* One slash at the end of the path makes no difference. */
static bool matches(const char *pattern, const char *path, segment parameters[QD_MAX_PATH_PARAMETERS])
{
    size_t count = 0;
    while (*pattern) {
        segment wanted = take_segment(&pattern);
        segment found = take_segment(&path);
        if (wanted.start[0] == '{' && found.bytes > 0)
            parameters[count++] = found;
        else if (found.bytes != wanted.bytes || memcmp(found.start, wanted.start, found.bytes) != 0)
            return false;
    }
    return !*path || strcmp(path, "/") == 0;
}

qd_method_list qd_route_methods(const char *path)
{
    qd_method_list list = {""};
    for (size_t i = 0; i < QD_COUNT(routes); i++) {
        segment parameters[QD_MAX_PATH_PARAMETERS];
        size_t used = strlen(list.text);
        if (matches(routes[i].pattern, path, parameters))
            snprintf(list.text + used, sizeof list.text - used, "%s%s", used ? ", " : "", routes[i].method);
    }
    return list;
}

static qd_status refuse(const qd_request *request, qd_error *err)
{
    qd_method_list allowed = qd_route_methods(request->path);
    if (allowed.text[0])
        return qd_fail(err, QD_METHOD_NOT_ALLOWED, "this route does not take %.20s; it takes: %s", request->method,
                       allowed.text);
    return qd_fail(err, QD_NOT_FOUND, "there is no route %.200s: /openapi.yaml lists the routes", request->path);
}

qd_status qd_route_find(qd_request *request, const qd_route **route, qd_error *err)
{
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    for (size_t i = 0; i < QD_COUNT(routes); i++) {
        segment parameters[QD_MAX_PATH_PARAMETERS] = {{0}};
        if (strcmp(routes[i].method, method) != 0 || !matches(routes[i].pattern, request->path, parameters))
            continue;
        for (size_t j = 0; j < QD_MAX_PATH_PARAMETERS && parameters[j].start; j++)
            request->parameters[j] = qd_arena_copy(&request->arena, parameters[j].start, parameters[j].bytes);
        *route = &routes[i];
        return qd_arena_status(&request->arena, err);
    }
    return refuse(request, err);
}

typedef struct query_check {
    const char *keys;
    const qd_request *request;
    qd_status status;
    qd_error *err;
} query_check;

static enum MHD_Result check_pair(void *context, enum MHD_ValueKind kind, const char *key, const char *value)
{
    (void)kind;
    query_check *check = context;
    if (!key[0] && !value)
        return MHD_YES; /* From a stray '&'. */
    if (!qd_words_have(check->keys, key))
        check->status = qd_fail(check->err, QD_INVALID_REQUEST, "unknown query key '%.100s'; this route takes: %s", key,
                                check->keys[0] ? check->keys : "none");
    else if (!value)
        check->status = qd_fail(check->err, QD_INVALID_REQUEST, "the query key '%s' needs a value", key);
    else if (qd_request_query(check->request, key) != value)
        check->status = qd_fail(check->err, QD_INVALID_REQUEST, "the query has the key '%s' twice", key);
    return check->status == QD_OK ? MHD_YES : MHD_NO;
}

qd_status qd_route_check_query(const qd_route *route, const qd_request *request, qd_error *err)
{
    query_check check = {.keys = route->query_keys ? route->query_keys : "", .request = request, .err = err};
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, check_pair, &check);
    return check.status;
}
