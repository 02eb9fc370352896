/* The names that a job's rules, report and result know nodes and tensors by. */
#include <string.h>

#include "base/json.h"
#include "graph/body.h"
#include "quant/prepare/prepare.h"

/* The name as a report spells it: the same pointer if it is UTF-8. ONNX's checker takes no other. */
static const char *repaired(qd_graph *graph, const char *name)
{
    json_t *text = qd_json_text(name);
    const char *spelled = json_string_value(text);
    if (spelled && strcmp(spelled, name) != 0)
        spelled = qd_arena_strdup(&graph->arena, spelled);
    else if (spelled)
        spelled = name;
    json_decref(text);
    graph->arena.failed |= !spelled;
    return spelled ? spelled : name;
}

/* The names of the model's inputs and outputs are its users' to change. */
static qd_status repair_names(qd_graph *graph, void *model, qd_error *err)
{
    graph->name = repaired(graph, graph->name);
    QD_EACH_NODE(node, graph)
        node->name = repaired(graph, node->name);
    for (size_t id = 0; id < graph->values.count; id++) {
        qd_value *value = graph->values.items[id];
        const char *name = repaired(graph, value->name);
        if (name != value->name && (graph != model || !(value->is_input || value->is_output)))
            qd_value_rename(graph, value, name);
    }
    return qd_graph_status(graph, err);
}

/* Maps a name to its one node, or to the map itself once a second has it. */
static qd_status note_owners(qd_graph *graph, void *owners, qd_error *err)
{
    QD_EACH_NODE(node, graph)
        if (!qd_map_put(owners, node->name, qd_map_get(owners, node->name) ? owners : node))
            return qd_fail_memory(err);
    return QD_OK;
}

static qd_status rename_nodes(qd_graph *graph, void *owners, qd_error *err)
{
    (void)err;
    QD_EACH_NODE(node, graph)
        if (qd_node_first_output(node) && (!node->name[0] || qd_map_get(owners, node->name) != node))
            node->name = qd_node_first_output(node)->name;
    return QD_OK;
}

qd_status qd_name_nodes(qd_graph *graph, qd_error *err)
{
    qd_map owners = {0};
    QD_TRY(qd_graph_walk(graph, repair_names, graph, err));
    qd_status status = qd_graph_walk(graph, note_owners, &owners, err);
    if (status == QD_OK)
        status = qd_graph_walk(graph, rename_nodes, &owners, err);
    qd_map_deinit(&owners);
    return status;
}
