/* Topological order, by a depth-first walk with its own stack: a chain of nodes can be deeper than C's. */
#include "graph/graph.h"

typedef enum mark {
    UNSEEN,
    OPEN,
    PLACED,
} mark;

typedef struct frame {
    qd_node *node;
    size_t next_slot;
} frame;

typedef struct sorter {
    mark *marks; /* By value id; a node's mark is that of its outputs. */
    QD_LIST(frame) stack;
} sorter;

static qd_status check_defined(const qd_value *value, qd_error *err)
{
    if (value->producer || value->is_input || qd_value_constant(value))
        return QD_OK;
    return qd_fail(err, QD_INVALID_MODEL, "tensor '%s' is not an input, a weight or the output of a node", value->name);
}

static void mark_outputs(sorter *sort, const qd_node *node, mark state)
{
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot])
            sort->marks[node->outputs[slot]->id] = state;
}

static qd_status open_node(sorter *sort, qd_node *node, qd_error *err)
{
    mark_outputs(sort, node, OPEN);
    return qd_list_push(&sort->stack, (frame){node, 0}) ? QD_OK : qd_fail_memory(err);
}

static qd_status visit_input(sorter *sort, const qd_node *node, const qd_value *input, qd_error *err)
{
    QD_TRY_IN(check_defined(input, err), err, "node '%s' (%s)", qd_node_label(node), node->op);
    if (!input->producer || sort->marks[input->id] == PLACED)
        return QD_OK;
    if (sort->marks[input->id] == OPEN)
        return qd_fail(err, QD_INVALID_MODEL, "the graph has a cycle through tensor '%s'", input->name);
    return open_node(sort, input->producer, err);
}

/* Moves whatever `root` needs, and is not yet placed, to just before it. */
static qd_status place(sorter *sort, qd_node *root, qd_error *err)
{
    QD_TRY(open_node(sort, root, err));
    while (sort->stack.count > 0) {
        frame *top = &sort->stack.items[sort->stack.count - 1];
        if (top->next_slot == top->node->input_count) {
            mark_outputs(sort, top->node, PLACED);
            qd_node_move(top->node, root);
            sort->stack.count--;
            continue;
        }
        const qd_value *input = top->node->inputs[top->next_slot++];
        if (input)
            QD_TRY(visit_input(sort, top->node, input, err));
    }
    return QD_OK;
}

qd_status qd_graph_sort(qd_graph *graph, qd_error *err)
{
    QD_TRY(qd_graph_status(graph, err));
    for (size_t i = 0; i < graph->outputs.count; i++)
        QD_TRY_IN(check_defined(graph->outputs.items[i].value, err), err, "the graph's output");

    sorter sort = {.marks = QD_NEW_ARRAY(mark, graph->values.count)};
    qd_status status = sort.marks ? QD_OK : qd_fail_memory(err);
    for (qd_node *node = graph->first; node && status == QD_OK; node = node->next)
        status = place(&sort, node, err);
    qd_free(sort.stack.items);
    qd_free(sort.marks);
    return status;
}
