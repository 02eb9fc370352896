/* Reading an inference request. A tensor is allocated only once its elements are known to be in the body. */
#include <stdio.h>
#include <string.h>

#include "api/http/request.h"
#include "api/inference/arrays.h"
#include "api/inference/call.h"
#include "api/inference/datatype.h"
#include "base/json.h"

enum {
    MAX_JSON_BYTES = 32 << 20
};

/* The binary tensors that have not been read yet. */
typedef struct binary_tail {
    const char *data;
    size_t bytes;
} binary_tail;

/* The elements that are not in the tree. */
typedef struct sources {
    qd_text_arrays arrays;
    binary_tail tail;
} sources;

/* The request, an input and an output are each an object with optional `parameters`. Those may hold a client's own
 * notes, so unknown ones pass; but not the extensions that would change the meaning of the answer. */
static qd_status check_object(json_t *object, const char *what, const char *keys, qd_error *err)
{
    static const char *const extensions[] = {"classification", "sequence_id", "shared_memory_region", NULL};
    if (!json_is_object(object))
        return qd_fail(err, QD_INVALID_REQUEST, "%s must be an object", what);
    QD_TRY(qd_check_keys(object, what, keys, err));

    const json_t *parameters = json_object_get(object, "parameters");
    if (parameters && !json_is_object(parameters) && !json_is_null(parameters))
        return qd_fail(err, QD_INVALID_REQUEST, "the parameters of %s must be an object", what);
    for (const char *const *name = extensions; *name; name++)
        if (json_object_get(parameters, *name))
            return qd_fail(err, QD_UNSUPPORTED, "the parameter '%s' is not supported", *name);
    return QD_OK;
}

static const json_t *parameter(const json_t *object, const char *name)
{
    return json_object_get(json_object_get(object, "parameters"), name);
}

/* Leaves `*flag` as it is if the parameter is absent. */
static qd_status read_flag(const json_t *object, const char *name, bool *flag, qd_error *err)
{
    const json_t *value = parameter(object, name);
    if (value && !json_is_boolean(value))
        return qd_fail(err, QD_INVALID_REQUEST, "the parameter '%s' must be true or false", name);
    if (value)
        *flag = json_is_true(value);
    return QD_OK;
}

/* `noun` is "input" or "output". */
static qd_status find_port(const qd_port *ports, size_t count, const char *noun, const json_t *item, size_t *index,
                           qd_error *err)
{
    const char *name = json_string_value(json_object_get(item, "name"));
    if (!name)
        return qd_fail(err, QD_INVALID_REQUEST, "an %s has no 'name'", noun);
    for (*index = 0; *index < count; ++*index)
        if (strcmp(ports[*index].value->name, name) == 0)
            return QD_OK;

    char known[QD_MESSAGE_BYTES / 2] = "";
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s'%s'", i ? ", " : "", ports[i].value->name);
    }
    return qd_fail(err, QD_INVALID_DATA, "the model has no %s '%.100s'; it has: %s", noun, name, known);
}

/* Inputs */

static qd_status check_datatype(const json_t *input, qd_dtype dtype, qd_error *err)
{
    const char *given = json_string_value(json_object_get(input, "datatype"));
    if (given && strcmp(given, qd_datatype_name(dtype)) == 0)
        return QD_OK;
    return qd_fail(err, QD_INVALID_DATA, "its datatype is %.40s, but the model takes %s", given ? given : "missing",
                   qd_datatype_name(dtype));
}

static qd_status read_shape(const json_t *dims, qd_shape *shape, qd_error *err)
{
    if (!json_is_array(dims) || json_array_size(dims) > QD_MAX_RANK)
        return qd_fail(err, QD_INVALID_REQUEST, "its 'shape' must be an array of at most %d sizes", QD_MAX_RANK);
    *shape = (qd_shape){.rank = (int)json_array_size(dims)};
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *dim = json_array_get(dims, (size_t)axis);
        if (!json_is_integer(dim))
            return qd_fail(err, QD_INVALID_REQUEST, "its 'shape' must hold whole numbers");
        shape->dims[axis] = json_integer_value(dim);
    }
    return qd_shape_check(shape, QD_INVALID_DATA, err);
}

static qd_status check_booleans(const qd_tensor *tensor, qd_error *err)
{
    const uint8_t *elements = tensor->data;
    size_t count = qd_tensor_count(tensor);
    for (size_t i = 0; i < count; i++)
        if (elements[i] > 1)
            return qd_fail(err, QD_INVALID_DATA, "element %zu is %u, but a BOOL is 0 or 1", i, elements[i]);
    return QD_OK;
}

static qd_status read_binary(const json_t *size, binary_tail *tail, qd_dtype dtype, const qd_shape *shape,
                             qd_tensor *tensor, qd_error *err)
{
    size_t bytes = qd_shape_count(shape) * qd_dtype_bytes(dtype);
    if (!json_is_integer(size) || json_integer_value(size) != (json_int_t)bytes)
        return qd_fail(err, QD_INVALID_DATA, "its binary_data_size must be %zu for %s of shape %s", bytes,
                       qd_datatype_name(dtype), qd_shape_format(shape).text);
    if (bytes > tail->bytes)
        return qd_fail(err, QD_INVALID_DATA, "it takes %zu bytes, but only %zu are left in the body", bytes,
                       tail->bytes);
    QD_TRY(qd_tensor_init(tensor, dtype, shape, err));
    memcpy(tensor->data, tail->data, bytes);
    tail->data += bytes;
    tail->bytes -= bytes;
    return dtype == QD_BOOL ? check_booleans(tensor, err) : QD_OK;
}

/* Here and below, the parser has bounded the depth. */
static size_t count_elements(const json_t *data)
{
    if (!json_is_array(data))
        return 1;
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(data); i++)
        count += count_elements(json_array_get(data, i));
    return count;
}

/* On false, `*next` is the element that does not fit. */
static bool fill_elements(const json_t *data, qd_tensor *tensor, size_t *next)
{
    if (!json_is_array(data)) {
        bool fits = qd_element_from_json(tensor, *next, data);
        *next += fits;
        return fits;
    }
    for (size_t i = 0; i < json_array_size(data); i++)
        if (!fill_elements(json_array_get(data, i), tensor, next))
            return false;
    return true;
}

/* `text` stands for `data` unless it is NULL. */
static qd_status read_json(const json_t *data, const qd_text_array *text, qd_dtype dtype, const qd_shape *shape,
                           qd_tensor *tensor, qd_error *err)
{
    size_t count = text ? text->count : count_elements(data);
    if (count != qd_shape_count(shape))
        return qd_fail(err, QD_INVALID_DATA, "its data has %zu elements, but the shape %s has %zu", count,
                       qd_shape_format(shape).text, qd_shape_count(shape));
    QD_TRY(qd_tensor_init(tensor, dtype, shape, err));
    size_t next = 0;
    if (!(text ? qd_text_array_fill(text, tensor, &next) : fill_elements(data, tensor, &next)))
        return qd_fail(err, QD_INVALID_DATA, "element %zu is not a value that %s can hold", next,
                       qd_datatype_name(dtype));
    return QD_OK;
}

static qd_status read_tensor(const json_t *input, const qd_text_array *text, qd_dtype dtype, binary_tail *tail,
                             qd_tensor *tensor, qd_error *err)
{
    if (tensor->dtype != QD_UNTYPED)
        return qd_fail(err, QD_INVALID_REQUEST, "it is given twice");
    QD_TRY(check_datatype(input, dtype, err));
    qd_shape shape;
    QD_TRY(read_shape(json_object_get(input, "shape"), &shape, err));

    const json_t *data = json_object_get(input, "data");
    const json_t *size = parameter(input, "binary_data_size");
    if (!data == !size)
        return qd_fail(err, QD_INVALID_REQUEST, "it needs either 'data' or the parameter 'binary_data_size'");
    return data ? read_json(data, text, dtype, &shape, tensor, err)
                : read_binary(size, tail, dtype, &shape, tensor, err);
}

static qd_status read_inputs(qd_v2_call *call, const json_t *inputs, sources *from, qd_error *err)
{
    const qd_port *ports = call->graph->inputs.items;
    size_t count = call->graph->inputs.count;
    if (!json_is_array(inputs))
        return qd_fail(err, QD_INVALID_REQUEST, "the request needs 'inputs', an array");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        json_t *input = json_array_get(inputs, i);
        QD_TRY(check_object(input, "an input", "name, shape, datatype, parameters, data", err));
        size_t at;
        QD_TRY(find_port(ports, count, "input", input, &at, err));
        const qd_text_array *text = qd_text_arrays_find(&from->arrays, i);
        QD_TRY_IN(read_tensor(input, text, ports[at].dtype, &from->tail, &call->inputs[at], err), err, "input '%s'",
                  ports[at].value->name);
    }

    for (size_t at = 0; at < count; at++)
        if (call->inputs[at].dtype == QD_UNTYPED)
            return qd_fail(err, QD_INVALID_DATA, "the request lacks the input '%s'", ports[at].value->name);
    if (from->tail.bytes > 0)
        return qd_fail(err, QD_INVALID_REQUEST, "the body has %zu bytes after its last tensor", from->tail.bytes);
    return QD_OK;
}

/* Outputs */

static qd_status want(qd_v2_call *call, qd_wanted_output output, qd_error *err)
{
    for (size_t i = 0; i < call->outputs.count; i++)
        if (call->outputs.items[i].index == output.index)
            return qd_fail(err, QD_INVALID_REQUEST, "the output '%s' is asked for twice",
                           call->graph->outputs.items[output.index].value->name);
    return qd_list_push(&call->outputs, output) ? QD_OK : qd_fail_memory(err);
}

static qd_status read_outputs(qd_v2_call *call, const json_t *request, qd_error *err)
{
    const qd_graph *graph = call->graph;
    bool binary = false;
    QD_TRY(read_flag(request, "binary_data_output", &binary, err));
    const json_t *outputs = json_object_get(request, "outputs");
    if (outputs && !json_is_array(outputs) && !json_is_null(outputs))
        return qd_fail(err, QD_INVALID_REQUEST, "'outputs' must be an array");

    for (size_t i = 0; i < json_array_size(outputs); i++) {
        json_t *output = json_array_get(outputs, i);
        qd_wanted_output wanted = {.binary = binary};
        QD_TRY(check_object(output, "an output", "name, parameters", err));
        QD_TRY(find_port(graph->outputs.items, graph->outputs.count, "output", output, &wanted.index, err));
        QD_TRY(read_flag(output, "binary_data", &wanted.binary, err));
        QD_TRY(want(call, wanted, err));
    }
    if (json_array_size(outputs) == 0)
        for (size_t index = 0; index < graph->outputs.count; index++)
            QD_TRY(want(call, (qd_wanted_output){index, binary}, err));
    return QD_OK;
}

static qd_status read_request(qd_v2_call *call, json_t *request, sources *from, qd_error *err)
{
    /* Some clients repeat the path's model name in the body. */
    QD_TRY(check_object(request, "the request", "id, parameters, inputs, outputs, model_name", err));
    json_t *id = json_object_get(request, "id");
    if (id && !json_is_string(id) && !json_is_null(id))
        return qd_fail(err, QD_INVALID_REQUEST, "'id' must be a string");
    call->id = json_is_string(id) ? json_incref(id) : NULL;
    QD_TRY(read_outputs(call, request, err));
    return read_inputs(call, json_object_get(request, "inputs"), from, err);
}

/* A tree takes many times the room of its text, so only so much is parsed into one. After a failure that is the whole
 * text, where it may be, so that the error has the line and column that the client sent. */
static qd_status parse(qd_v2_call_body body, qd_text_arrays *arrays, json_t **request, qd_error *err)
{
    QD_TRY(qd_text_arrays_init(arrays, body.data, body.json_bytes, err));
    const qd_bytes *rest = &arrays->rest;
    if (rest->count > QD_MAX_JSON_BYTES)
        return qd_fail(err, QD_INVALID_REQUEST,
                       "over %d MiB of the JSON is not valid 'data', which holds only finite numbers and booleans: "
                       "send NaN and infinities in binary",
                       QD_MAX_JSON_BYTES >> 20);
    qd_status status = qd_json_parse_object(rest->items, rest->count, "the request", QD_INVALID_REQUEST, request, err);
    if (status == QD_OK || body.json_bytes > QD_MAX_JSON_BYTES)
        return status;
    return qd_json_parse_object(body.data, body.json_bytes, "the request", QD_INVALID_REQUEST, request, err);
}

qd_status qd_v2_call_init(qd_v2_call *call, const qd_graph *graph, qd_v2_call_body body, qd_error *err)
{
    *call = (qd_v2_call){.graph = graph, .inputs = QD_NEW_ARRAY(qd_tensor, graph->inputs.count)};
    if (!call->inputs)
        return qd_fail_memory(err);
    if (body.json_bytes > MAX_JSON_BYTES)
        return qd_fail(err, QD_TOO_LARGE, "the JSON is over %d MiB: send the tensors in binary", MAX_JSON_BYTES >> 20);

    json_t *request = NULL;
    sources from = {.tail = {body.data + body.json_bytes, body.bytes - body.json_bytes}};
    qd_status status = parse(body, &from.arrays, &request, err);
    if (status == QD_OK)
        status = read_request(call, request, &from, err);
    json_decref(request);
    qd_text_arrays_deinit(&from.arrays);
    return status;
}

void qd_v2_call_deinit(qd_v2_call *call)
{
    for (size_t i = 0; call->inputs && i < call->graph->inputs.count; i++)
        qd_tensor_deinit(&call->inputs[i]);
    qd_free(call->inputs);
    qd_free(call->outputs.items);
    json_decref(call->id);
    *call = (qd_v2_call){0};
}
