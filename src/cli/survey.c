#include "cli/survey.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "cli/output.h"
#include "engine/engine.h"
#include "graph/body.h"

/* What a model has at every depth. */
typedef struct contents {
    QD_LIST(const qd_node *) nodes;
    QD_LIST(const qd_tensor *) constants;
} contents;

static bool gather(const qd_graph *graph, contents *all)
{
    bool complete = true;
    for (size_t i = 0; i < graph->values.count; i++)
        if (qd_value_constant(graph->values.items[i]))
            complete &= qd_list_push(&all->constants, &graph->values.items[i]->constant);
    for (const qd_node *node = graph->first; node; node = node->next) {
        complete &= qd_list_push(&all->nodes, node);
        QD_EACH_BODY(attr, node)
            complete &= gather(attr->graph, all);
    }
    return complete;
}

/* Ports and opsets */

/* A free dimension is its name, or null. */
static json_t *survey_shape(const qd_shape *shape, const char *const *dim_names)
{
    json_t *dims = json_array();
    for (int axis = 0; axis < shape->rank; axis++) {
        bool is_free = dim_names && shape->dims[axis] < 0;
        dims = qd_json_appended(dims, is_free ? qd_json_text(dim_names[axis]) : json_integer(shape->dims[axis]));
    }
    return dims;
}

static json_t *survey_tensor(const qd_value *value, qd_dtype dtype, json_t *shape)
{
    return json_pack("{s:o, s:s, s:o}", "name", qd_json_text(value->name), "type", qd_dtype_name(dtype), "shape",
                     shape);
}

static json_t *survey_ports(const qd_port *ports, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *shape = ports[i].has_shape ? survey_shape(&ports[i].shape, ports[i].dim_names) : json_null();
        list = qd_json_appended(list, survey_tensor(ports[i].value, ports[i].dtype, shape));
    }
    return list;
}

static json_t *survey_opset(const char *domain, int64_t version)
{
    return json_pack("{s:o, s:I}", "domain", qd_json_text(domain), "version", (json_int_t)version);
}

static json_t *survey_opsets(const qd_graph *graph)
{
    json_t *list = qd_json_appended(json_array(), survey_opset("ai.onnx", graph->opset));
    for (size_t i = 0; i < graph->other_opsets.count; i++) {
        const qd_opset *opset = &graph->other_opsets.items[i];
        list = qd_json_appended(list, survey_opset(opset->domain, opset->version));
    }
    return list;
}

/* Layers */

static bool is_one_of(const qd_node *node, const char *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (qd_node_is(node, ops[i]))
            return true;
    return false;
}

/* The stored tensor of two or more dimensions that a value is, or is another form of; else NULL. */
static const qd_value *weight_behind(const qd_value *value)
{
    static const char *const disguises[] = {"DequantizeLinear", "Cast", "Identity", "Transpose"};
    while (value && is_one_of(value->producer, disguises, QD_COUNT(disguises)))
        value = qd_node_input(value->producer, 0);
    const qd_tensor *tensor = qd_value_constant(value);
    return tensor && tensor->shape.rank >= 2 ? value : NULL;
}

/* NULL unless the node is a layer with a weight. */
static const qd_value *weight_of(const qd_node *node)
{
    static const char *const layer_ops[] = {"Conv",   "ConvTranspose", "ConvInteger",   "QLinearConv",
                                            "Gemm",   "MatMul",        "MatMulInteger", "QLinearMatMul",
                                            "Gather", "LSTM",          "GRU",           "RNN"};
    if (!is_one_of(node, layer_ops, QD_COUNT(layer_ops)))
        return NULL;
    size_t slots = qd_node_is(node, "Gather") ? 1 : node->input_count;
    for (size_t slot = 0; slot < slots; slot++) {
        const qd_value *weight = weight_behind(qd_node_input(node, slot));
        if (weight)
            return weight;
    }
    return NULL;
}

static json_t *survey_layers(const contents *all)
{
    json_t *list = json_array();
    for (size_t i = 0; i < all->nodes.count; i++) {
        const qd_node *node = all->nodes.items[i];
        const qd_value *weight = weight_of(node);
        if (!weight)
            continue;
        const qd_tensor *tensor = &weight->constant;
        json_t *described = survey_tensor(weight, tensor->dtype, survey_shape(&tensor->shape, NULL));
        list = qd_json_appended(list, json_pack("{s:o, s:o, s:o, s:I}", "name", qd_json_text(qd_node_label(node)), "op",
                                                qd_json_text(node->op), "weight", described, "bytes",
                                                (json_int_t)qd_tensor_bytes(tensor)));
    }
    return list;
}

static int by_elements(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)(*(const qd_tensor *const *)a)->data;
    uintptr_t second = (uintptr_t)(*(const qd_tensor *const *)b)->data;
    return (first > second) - (first < second);
}

/* A weight that several graphs read counts once. */
static size_t constant_bytes(contents *all)
{
    if (all->constants.count > 1)
        qsort(all->constants.items, all->constants.count, sizeof(const qd_tensor *), by_elements);
    size_t bytes = 0;
    const void *counted = NULL;
    for (size_t i = 0; i < all->constants.count; i++) {
        const qd_tensor *tensor = all->constants.items[i];
        if (tensor->data == counted || qd_tensor_bytes(tensor) == 0)
            continue;
        bytes += qd_tensor_bytes(tensor);
        counted = tensor->data;
    }
    return bytes;
}

/* Operators */

static int by_operator(const void *a, const void *b)
{
    return strcmp((*(const qd_node *const *)a)->op, (*(const qd_node *const *)b)->op);
}

/* It leaves the nodes in another order. */
static void survey_operators(const qd_graph *graph, contents *all, json_t **operators, json_t **unsupported)
{
    const qd_node **nodes = all->nodes.items;
    size_t count = all->nodes.count;
    if (count > 1)
        qsort(nodes, count, sizeof(const qd_node *), by_operator);

    *operators = json_array();
    *unsupported = json_array();
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *op = nodes[first]->op;
        while (end < count && qd_node_is(nodes[end], op))
            end++;
        *operators = qd_json_appended(
            *operators, json_pack("{s:o, s:I}", "op", qd_json_text(op), "nodes", (json_int_t)(end - first)));
        if (!qd_engine_supports(graph, op))
            *unsupported = qd_json_appended(*unsupported, qd_json_text(op));
    }
}

static json_t *survey_model(const qd_graph *graph, contents *all)
{
    json_t *layers = survey_layers(all);
    json_t *operators;
    json_t *unsupported;
    survey_operators(graph, all, &operators, &unsupported);
    qd_error problem;
    bool runs = qd_engine_check(graph, &problem) == QD_OK;
    /* clang-format off */
    return json_pack("{s:I, s:o, s:o, s:o, s:I, s:o, s:o, s:o, s:o}",
                     "ir_version", (json_int_t)graph->ir_version,
                     "opsets", survey_opsets(graph),
                     "inputs", survey_ports(graph->inputs.items, graph->inputs.count),
                     "outputs", survey_ports(graph->outputs.items, graph->outputs.count),
                     "weight_bytes", (json_int_t)constant_bytes(all),
                     "layers", layers,
                     "operators", operators,
                     "unsupported", unsupported,
                     "problem", qd_json_text(runs ? NULL : problem.message));
    /* clang-format on */
}

json_t *qd_survey(const qd_graph *graph)
{
    contents all = {0};
    json_t *survey = gather(graph, &all) ? survey_model(graph, &all) : NULL;
    qd_free(all.nodes.items);
    qd_free(all.constants.items);
    return survey;
}
