/* /v2: the Open Inference Protocol. */
#include <inttypes.h>
#include <unistd.h>

#include "api/folder/catalog.h"
#include "api/http/reply.h"
#include "api/inference/call.h"
#include "api/inference/datatype.h"
#include "api/resources/handlers.h"
#include "base/json.h"
#include "base/log.h"

#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"
#define MERGED_HEADER "Quantd-Merged-Requests"

enum {
    FIRST_PAUSE_MS = 10,
    LAST_PAUSE_MS = 5120, /* Together, about ten seconds. */
};

/* The model that a path stands for. */
typedef struct target {
    const char *name;       /* As the path has it. */
    int64_t version;        /* 0 if it has none, as under an id. */
    qd_placement placement; /* Zeroed unless it comes from the folder of --models. */
    qd_loaded_model *model;
} target;

typedef qd_status target_handler(qd_request *request, const target *served, qd_error *err);

static qd_status acquire_by_id(const qd_service *service, target *served, qd_error *err)
{
    qd_file_record file;
    QD_TRY(qd_store_resolve(service->store, QD_MODEL_FILE, served->name, &file, err));
    return qd_model_cache_acquire(service->models, &file.id, &served->model, err);
}

/* A stored name hides the folder's model with all its versions, so that the two never mix. */
static qd_status acquire_by_name(const qd_service *service, int64_t version, target *served, qd_error *err)
{
    qd_records *records = service->store->records;
    qd_name_record name;
    qd_status status = records->names->get(records, served->name, 0, &name, err);
    if (status == QD_NOT_FOUND && service->catalog) {
        QD_TRY(qd_catalog_acquire(service->catalog, served->name, version, &served->placement, &served->model, err));
        served->version = served->placement.version;
        return QD_OK;
    }
    QD_TRY(status);
    if (version != 0 && version != name.version)
        QD_TRY(records->names->get(records, served->name, version, &name, err));
    served->version = name.version;
    return qd_model_cache_acquire(service->models, &name.model, &served->model, err);
}

static qd_status acquire_target(const qd_request *request, target *served, qd_error *err)
{
    const char *asked = request->parameters[1];
    if (qd_is_digest(served->name)) {
        if (asked)
            return qd_fail(err, QD_NOT_FOUND, "an id has no versions: leave the version out, or use a name");
        return acquire_by_id(request->service, served, err);
    }
    int64_t version = 0;
    if (asked && (!qd_parse_whole(asked, &version) || version == 0))
        return qd_fail(err, QD_NOT_FOUND, "there is no version '%s': versions are 1, 2 and so on", asked);
    return acquire_by_name(request->service, version, served, err);
}

static qd_status try_with_target(qd_request *request, target_handler *handle, qd_error *err)
{
    target served = {.name = request->parameters[0]};
    QD_TRY(acquire_target(request, &served, err));
    qd_status status = handle(request, &served, err);
    qd_loaded_model_release(served.model);
    return status;
}

/* A request that others crowd out of memory waits with nothing in its hands, so that two never wait for each other. */
static qd_status with_target(qd_request *request, target_handler *handle, qd_error *err)
{
    for (unsigned pause_ms = FIRST_PAUSE_MS;; pause_ms *= 2) {
        qd_status status = try_with_target(request, handle, err);
        if (status != QD_QUEUE_FULL || pause_ms > LAST_PAUSE_MS || qd_request_should_end(request))
            return status;
        qd_log(QD_LOG_DEBUG, "waiting %u ms for memory: %s", pause_ms, err->message);
        usleep(pause_ms * 1000);
    }
}

/* Metadata */

static json_t *describe_ports(const qd_port *ports, size_t count)
{
    json_t *list = json_array();
    for (const qd_port *port = ports; port < ports + count; port++) {
        /* The protocol has no way to say that even the rank is free. */
        qd_shape shape = port->has_shape ? port->shape : QD_SHAPE(-1);
        json_t *dims = json_array();
        for (int axis = 0; axis < shape.rank; axis++)
            dims = qd_json_appended(dims, json_integer(shape.dims[axis]));
        list = qd_json_appended(list, json_pack("{s:o, s:s, s:o}", "name", qd_json_text(port->value->name), "datatype",
                                                qd_datatype_name(port->dtype), "shape", dims));
    }
    return list;
}

static void append_version(void *context, const qd_name_record *version)
{
    json_t **list = context;
    *list = qd_json_appended(*list, json_sprintf("%" PRId64, version->version));
}

static qd_status list_versions(qd_records *records, const target *served, json_t **list, qd_error *err)
{
    if (served->placement.version)
        return qd_layout_history(&served->placement, append_version, list, err);
    return served->version ? records->names->history(records, served->name, append_version, list, err) : QD_OK;
}

static qd_status reply_metadata(qd_request *request, const target *served, qd_error *err)
{
    json_t *versions = json_array();
    if (list_versions(request->service->store->records, served, &versions, err) != QD_OK) {
        json_decref(versions);
        return qd_error_failure(err);
    }
    const qd_graph *graph = qd_loaded_model_graph(served->model);
    json_t *metadata = json_pack("{s:s, s:o, s:s, s:o, s:o}", "name", served->name, "versions", versions, "platform",
                                 "onnx_onnxv1", "inputs", describe_ports(graph->inputs.items, graph->inputs.count),
                                 "outputs", describe_ports(graph->outputs.items, graph->outputs.count));
    return qd_reply_json(request, MHD_HTTP_OK, metadata, err);
}

static qd_status reply_ready(qd_request *request, const target *served, qd_error *err)
{
    return qd_reply_json(request, MHD_HTTP_OK, json_pack("{s:s, s:b}", "name", served->name, "ready", true), err);
}

/* Inference */

static qd_status split_body(const qd_request *request, qd_v2_call_body *body, qd_error *err)
{
    const qd_bytes *content = &request->body.content;
    const char *header = qd_request_header(request, JSON_LENGTH_HEADER);
    int64_t json_bytes = (int64_t)content->count;
    if (header && (!qd_parse_whole(header, &json_bytes) || json_bytes > (int64_t)content->count))
        return qd_fail(err, QD_INVALID_REQUEST, "%s is '%.40s', but must be a length within the body's %zu bytes",
                       JSON_LENGTH_HEADER, header, content->count);
    if (header && json_bytes == 0)
        return qd_fail(err, QD_UNSUPPORTED, "a bare tensor (%s: 0) is not supported: put JSON before it",
                       JSON_LENGTH_HEADER);
    *body = (qd_v2_call_body){.data = content->items, .bytes = content->count, .json_bytes = (size_t)json_bytes};
    return QD_OK;
}

typedef struct response {
    const qd_request *request;
    const target *served;
    const qd_v2_call *call;
    qd_bytes body;
    size_t json_bytes;
    size_t merged;
} response;

static qd_status write_response(void *context, const qd_tensor *outputs, size_t merged, qd_error *err)
{
    response *reply = context;
    const target *served = reply->served;
    reply->json_bytes = qd_v2_call_write_response(reply->call, served->name, served->version, outputs, &reply->body);
    reply->merged = merged;
    if (!reply->body.failed)
        return QD_OK;
    qd_bytes_deinit(&reply->body);
    return qd_fail(err, QD_OUT_OF_MEMORY, "out of memory for the answer");
}

static bool has_hung_up(void *reply)
{
    return qd_request_has_hung_up(((const response *)reply)->request);
}

static qd_status run_call(qd_request *request, const target *served, const qd_v2_call *call, qd_error *err)
{
    response reply = {.request = request, .served = served, .call = call};
    qd_errand errand = {
        .inputs = call->inputs,
        .answer = write_response,
        .is_abandoned = has_hung_up,
        .context = &reply,
        .err = err,
    };
    QD_TRY(qd_loaded_model_run(served->model, errand));

    bool is_binary = qd_v2_call_wants_binary(call);
    QD_TRY(qd_reply_bytes(request, MHD_HTTP_OK, is_binary ? QD_BINARY_TYPE : QD_JSON_TYPE, &reply.body, err));
    if (is_binary)
        QD_TRY(qd_reply_header(request, JSON_LENGTH_HEADER, err, "%zu", reply.json_bytes));
    return qd_reply_header(request, MERGED_HEADER, err, "%zu", reply.merged);
}

static qd_status reply_inference(qd_request *request, const target *served, qd_error *err)
{
    qd_v2_call_body body;
    QD_TRY(split_body(request, &body, err));
    qd_v2_call call;
    qd_status status = qd_v2_call_init(&call, qd_loaded_model_graph(served->model), body, err);
    if (status == QD_OK)
        status = run_call(request, served, &call, err);
    qd_v2_call_deinit(&call);
    return status;
}

qd_status qd_v2_get_server(qd_request *request, qd_error *err)
{
    json_t *metadata =
        json_pack("{s:s, s:s, s:[s]}", "name", "quantd", "version", QD_VERSION, "extensions", "binary_tensor_data");
    return qd_reply_json(request, MHD_HTTP_OK, metadata, err);
}

qd_status qd_v2_get_model(qd_request *request, qd_error *err)
{
    return with_target(request, reply_metadata, err);
}

qd_status qd_v2_get_ready(qd_request *request, qd_error *err)
{
    return with_target(request, reply_ready, err);
}

qd_status qd_v2_infer(qd_request *request, qd_error *err)
{
    return with_target(request, reply_inference, err);
}
