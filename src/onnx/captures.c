#include "onnx/captures.h"

#include "graph/body.h"

enum {
    /* A capture takes a port in every body between its readers and its graph, and in each one's siblings. */
    MAX_CAPTURE_PORTS = 1 << 19
};

typedef struct captures {
    QD_LIST(qd_value *) outer; /* In the order of their first mention. */
    qd_map by_name;
} captures;

/* NULL unless the nearest definition of the name is a constant. */
static const qd_tensor *find_constant(const qd_scope *scope, const char *name)
{
    for (; scope; scope = scope->outer) {
        const qd_value *value = qd_graph_find(scope->graph, name);
        if (qd_value_is_defined(value))
            return qd_value_constant(value);
    }
    return NULL;
}

static qd_status add_capture(captures *found, qd_graph *graph, const char *name, qd_error *err)
{
    if (qd_map_get(&found->by_name, name))
        return QD_OK;
    qd_value *outer = qd_graph_find(graph, name);
    if (!outer)
        outer = qd_value_create(graph, name);
    if (!outer || !qd_list_push(&found->outer, outer) || !qd_map_put(&found->by_name, outer->name, outer))
        return qd_fail_memory(err);
    return QD_OK;
}

static qd_status find_captures(qd_graph *body, const qd_scope *scope, captures *found, qd_error *err)
{
    for (size_t i = 0; i < body->values.count; i++) {
        qd_value *value = body->values.items[i];
        if (qd_value_is_defined(value))
            continue;
        const qd_tensor *constant = find_constant(scope, value->name);
        if (constant) {
            qd_tensor shared = qd_tensor_share(constant);
            qd_value_set_constant(value, &shared);
        } else {
            QD_TRY(add_capture(found, scope->graph, value->name, err));
        }
    }
    return QD_OK;
}

static qd_status add_ports(qd_graph *body, const captures *found, size_t *port_count, qd_error *err)
{
    *port_count += found->outer.count;
    if (*port_count > MAX_CAPTURE_PORTS)
        return qd_fail(err, QD_UNSUPPORTED, "the model's subgraphs read outer tensors in more than %d places",
                       MAX_CAPTURE_PORTS);
    for (size_t i = 0; i < found->outer.count; i++) {
        const char *name = found->outer.items[i]->name;
        qd_value *value = qd_graph_find(body, name);
        /* Only a sibling reads it, and here the name may mean something else. */
        if (!value || qd_value_is_defined(value))
            value = qd_value_create(body, name);
        qd_graph_add_input(body, &(qd_port){.value = value});
    }
    return qd_graph_sort(body, err);
}

static qd_status close_bodies(qd_node *node, const qd_scope *scope, captures *found, size_t *port_count, qd_error *err)
{
    QD_EACH_BODY(attr, node)
        QD_TRY(find_captures(attr->graph, scope, found, err));
    QD_EACH_BODY(attr, node)
        QD_TRY_IN(add_ports(attr->graph, found, port_count, err), err, "attribute '%s'", attr->name);

    /* Last first, so that the node's inputs grow once. */
    size_t operand_count = node->input_count;
    for (size_t i = found->outer.count; i-- > 0;)
        qd_node_set_input(node, operand_count + i, found->outer.items[i]);
    node->capture_count = node->input_count - operand_count;
    return qd_arena_status(&node->graph->arena, err);
}

qd_status qd_close_bodies(qd_node *node, const qd_scope *scope, size_t *port_count, qd_error *err)
{
    captures found = {0};
    qd_status status = close_bodies(node, scope, &found, port_count, err);
    qd_free(found.outer.items);
    qd_map_deinit(&found.by_name);
    return status;
}
