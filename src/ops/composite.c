#include "ops/composite.h"

#include <string.h>

#include "ops/call.h"
#include "ops/registry.h"

typedef struct expansion {
    qd_graph *graph;
    qd_tensor *tensors; /* By value id. */
    qd_value *result;
} expansion;

static void expansion_deinit(expansion *parts)
{
    for (size_t id = 0; parts->tensors && id < parts->graph->values.count; id++)
        qd_tensor_deinit(&parts->tensors[id]);
    qd_free(parts->tensors);
    qd_graph_destroy(parts->graph);
}

/* The call's node, in another graph, where its inputs are borrowed constants. */
static qd_node *build_twin(qd_graph *graph, const qd_call *call)
{
    qd_node *twin = qd_node_create(graph, call->node->op, call->node->input_count, 0, NULL);
    qd_attr_copy_all(twin, call->node);
    for (size_t slot = 0; slot < call->node->input_count; slot++) {
        const qd_tensor *input = call->inputs[slot];
        if (!input)
            continue;
        qd_value *value = qd_value_create(graph, "input");
        qd_value_set_constant(value, &(qd_tensor){input->dtype, input->shape, input->data, NULL});
        qd_node_set_input(twin, slot, value);
    }
    return twin;
}

static qd_status expand(const qd_call *call, expansion *parts, qd_error *err)
{
    const qd_composite *composite = call->op->variant;
    qd_graph *graph = parts->graph = qd_graph_create();
    if (!graph)
        return qd_fail_memory(err);
    qd_node *twin = build_twin(graph, call);
    QD_TRY(qd_graph_status(graph, err));
    parts->result = composite->expand(&(qd_builder){graph, NULL, "part"}, twin);
    qd_node_remove(twin);
    QD_TRY(qd_graph_status(graph, err));

    parts->tensors = QD_NEW_ARRAY(qd_tensor, graph->values.count);
    if (!parts->tensors)
        return qd_fail_memory(err);
    for (size_t id = 0; id < graph->values.count; id++) {
        parts->tensors[id] = graph->values.items[id]->constant;
        parts->tensors[id].buffer = NULL;
    }
    return QD_OK;
}

/* Without `computes`, it finds only the types and shapes. */
static qd_status evaluate(const qd_call *call, bool computes, expansion *parts, qd_error *err)
{
    QD_TRY(expand(call, parts, err));
    QD_EACH_NODE(node, parts->graph) {
        qd_call part;
        QD_TRY(qd_call_init(&part, qd_op_find(node->op), node, parts->tensors, &parts->graph->arena, err));
        part.threads = call->threads;
        QD_TRY(qd_call_infer(&part, err));
        if (computes || (part.op->flags & QD_OP_READS_SHAPES_ONLY))
            QD_TRY(qd_call_run_alone(&part, err));
    }
    return QD_OK;
}

qd_status qd_composite_infer(qd_call *call, qd_error *err)
{
    expansion parts = {0};
    qd_status status = evaluate(call, false, &parts, err);
    if (status == QD_OK)
        qd_call_set_output(call, 0, parts.tensors[parts.result->id].dtype, &parts.tensors[parts.result->id].shape);
    expansion_deinit(&parts);
    return status;
}

qd_status qd_composite_run(const qd_call *call, qd_error *err)
{
    expansion parts = {0};
    qd_status status = evaluate(call, true, &parts, err);
    if (status == QD_OK)
        memcpy(call->outputs[0]->data, parts.tensors[parts.result->id].data, qd_tensor_bytes(call->outputs[0]));
    expansion_deinit(&parts);
    return status;
}

void qd_expand_composites(qd_graph *graph)
{
    QD_EACH_NODE(node, graph) {
        const qd_op *op = qd_op_find(node->op);
        if (op->infer != qd_composite_infer || graph->arena.failed)
            continue;
        const qd_composite *composite = op->variant;
        qd_builder b = qd_builder_before(node);
        qd_value_supersede(node->outputs[0], composite->expand(&b, node));
    }
    qd_graph_prune(graph);
}
