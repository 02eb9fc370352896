#include "graph/body.h"

#include <string.h>

#include "graph/attr.h"

qd_graph *qd_node_body(const qd_node *node, const char *name)
{
    const qd_attr *attr = qd_attr_find(node, name);
    return attr && attr->kind == QD_ATTR_GRAPH ? attr->graph : NULL;
}

const qd_attr *qd_next_body(const qd_attr *attr)
{
    while (attr && attr->kind != QD_ATTR_GRAPH)
        attr = attr->next;
    return attr;
}

qd_status qd_graph_walk(qd_graph *graph, qd_graph_visitor *visit, void *context, qd_error *err)
{
    QD_TRY(visit(graph, context, err));
    QD_EACH_NODE(node, graph)
        QD_EACH_BODY(attr, node)
            QD_TRY_IN(qd_graph_walk(attr->graph, visit, context, err), err, "%s of node '%s'", attr->name,
                      qd_node_label(node));
    return QD_OK;
}

static qd_status sort_one(qd_graph *graph, void *context, qd_error *err)
{
    (void)context;
    return qd_graph_sort(graph, err);
}

qd_status qd_graph_sort_all(qd_graph *graph, qd_error *err)
{
    return qd_graph_walk(graph, sort_one, NULL, err);
}

static size_t number_from(qd_graph *graph, size_t next)
{
    graph->scope = next++;
    QD_EACH_NODE(node, graph)
        QD_EACH_BODY(attr, node)
            next = number_from(attr->graph, next);
    return next;
}

size_t qd_graph_number_scopes(qd_graph *model)
{
    return number_from(model, 0);
}

qd_graph *qd_graph_scope(const qd_graph *model, size_t scope)
{
    qd_graph *found = model->scope == scope ? (qd_graph *)model : NULL;
    for (size_t i = 0; !found && i < model->bodies.count; i++)
        found = qd_graph_scope(model->bodies.items[i], scope);
    return found;
}

/* The body's input for an input slot of its node that holds a capture. */
static qd_port *capture_port(const qd_node *node, size_t slot, const qd_graph *body)
{
    return &body->inputs.items[body->inputs.count - (node->input_count - slot)];
}

static bool is_read_inside(const qd_node *node, size_t slot)
{
    QD_EACH_BODY(attr, node) {
        const qd_value *inner = capture_port(node, slot, attr->graph)->value;
        if (inner->uses || inner->is_output)
            return true;
    }
    return false;
}

/* Inside, the capture becomes whatever constant it is outside: none, if it is dropped for being unread. */
static void remove_capture(qd_node *node, size_t slot)
{
    size_t later = node->input_count - slot - 1;
    QD_EACH_BODY(attr, node) {
        qd_port *port = capture_port(node, slot, attr->graph);
        qd_tensor constant = qd_tensor_share(&node->inputs[slot]->constant);
        port->value->is_input = false;
        qd_value_set_constant(port->value, &constant);
        memmove(port, port + 1, later * sizeof *port);
        attr->graph->inputs.count--;
    }
    for (size_t i = slot; i < node->input_count; i++)
        qd_node_set_input(node, i, qd_node_input(node, i + 1));
    node->input_count--;
    node->capture_count--;
}

void qd_graph_settle_captures(qd_graph *graph)
{
    QD_EACH_NODE(node, graph)
        for (size_t slot = node->input_count; slot-- > qd_node_operand_count(node);)
            if (qd_value_constant(node->inputs[slot]) || !is_read_inside(node, slot))
                remove_capture(node, slot);
}
