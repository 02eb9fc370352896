/* Deciding, before anything runs, whether the engine can run a graph. */
#include <stdio.h>
#include <string.h>

#include "engine/ahead_of_time.h"
#include "engine/binding.h"
#include "onnx/upgrade.h"
#include "ops/registry.h"

bool qd_engine_supports(const qd_node *node)
{
    /* Raising the opset turns these two into their successors. */
    if (qd_node_is(node, "Upsample"))
        return qd_op_is_public("Resize");
    if (qd_node_is(node, "Scatter"))
        return qd_op_is_public("ScatterElements");
    return qd_op_is_public(node->op);
}

/* Names every missing operator at once, so that one submission shows the whole gap. */
static qd_status check_operators_exist(const qd_graph *graph, qd_error *err)
{
    char names[QD_MESSAGE_BYTES / 2] = "";
    qd_map seen = {0};
    qd_node *first = NULL;
    QD_EACH_NODE(node, graph) {
        if (qd_engine_supports(node) || qd_map_get(&seen, node->op))
            continue;
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", first ? ", " : "", node->op);
        first = first ? first : node;
        if (!qd_map_put(&seen, node->op, node))
            break;
    }
    qd_map_deinit(&seen);
    if (!first)
        return QD_OK;
    return qd_fail(err, QD_UNSUPPORTED,
                   "the model uses operators that quantd does not support: %s (first at node '%s')", names,
                   qd_node_label(first));
}

static qd_status upgrade_and_check(qd_graph *graph, qd_error *err)
{
    QD_TRY(qd_onnx_upgrade(graph, QD_NEWEST_OPSET, err));
    QD_EACH_NODE(node, graph) {
        const qd_op *op = qd_op_find(node->op);
        if (!op)
            return qd_fail(err, QD_UNSUPPORTED, "node '%s': quantd does not support %s", qd_node_label(node), node->op);
        QD_TRY_IN(qd_op_check(op, node, err), err, "node '%s' (%s)", qd_node_label(node), node->op);
    }
    qd_graph_prune(graph);
    return QD_OK;
}

qd_status qd_checked_copy(const qd_graph *graph, bool allows_internal, qd_graph **copy, qd_error *err)
{
    if (!allows_internal)
        QD_TRY(check_operators_exist(graph, err));
    QD_TRY(qd_graph_clone(graph, copy, err));
    qd_status status = upgrade_and_check(*copy, err);
    if (status != QD_OK)
        qd_graph_destroy(*copy);
    return status;
}

qd_status qd_engine_check(const qd_graph *graph, qd_error *err)
{
    qd_graph *copy;
    QD_TRY(qd_checked_copy(graph, false, &copy, err));
    qd_status status = qd_annotate(copy, err);
    qd_graph_destroy(copy);
    return status;
}

qd_status qd_engine_check_inputs(const qd_graph *graph, const qd_tensor *inputs, qd_error *err)
{
    qd_program *program;
    qd_binding *binding = NULL;
    QD_TRY(qd_program_sketch(graph, &program, err));
    qd_status status = qd_binding_create(program, inputs, NULL, &binding, err);
    qd_binding_destroy(binding);
    qd_program_destroy(program);
    return status;
}
