#include "quant/prepare.h"

#include "engine/ahead_of_time.h"
#include "onnx/upgrade.h"

enum {
    PER_CHANNEL_OPSET = 13
};

qd_status qd_name_nodes(qd_graph *graph, qd_error *err)
{
    /* Maps a name to its one node, or to the graph once a second has it. */
    qd_map owners = {0};
    bool is_complete = true;
    QD_EACH_NODE(node, graph)
        is_complete =
            is_complete && qd_map_put(&owners, node->name, qd_map_get(&owners, node->name) ? (void *)graph : node);
    QD_EACH_NODE(node, graph)
        if (qd_node_output(node, 0) && (!node->name[0] || qd_map_get(&owners, node->name) != node))
            node->name = node->outputs[0]->name;
    qd_map_deinit(&owners);
    return is_complete ? QD_OK : qd_fail_memory(err);
}

qd_status qd_prepare(qd_graph *graph, qd_error *err)
{
    /* Known ranks let an old Softmax keep its plain form. */
    QD_TRY(qd_annotate(graph, err));
    QD_TRY(qd_onnx_upgrade(graph, PER_CHANNEL_OPSET, err));
    QD_TRY(qd_fold_constants(graph, QD_FOLD_KEEPING_CODES, err));
    qd_simplify(graph);
    QD_TRY(qd_fold_batch_norms(graph, err));
    return qd_annotate(graph, err);
}
