#include "base/numbers.h"
#include "engine/passes/passes.h"
#include "graph/build.h"
#include "ops/registry.h"

#define TO_LAST "quantd:ChannelsLast"
#define TO_FIRST "quantd:ChannelsFirst"

/* The value with its channels last: from where it was that way already, if there is such a place. */
static qd_value *channels_last(qd_graph *graph, qd_value *value)
{
    if (!value)
        return NULL;
    const qd_node *undone = qd_value_made_by(value, TO_FIRST);
    if (undone)
        return undone->inputs[0];
    QD_EACH_USE(use, value)
        if (qd_node_is(use->node, TO_LAST))
            return use->node->outputs[0];
    qd_builder b = qd_builder_after(graph, value);
    return QD_BUILD(&b, TO_LAST, value);
}

/* The node now computes channels-last, so its readers get the result changed back. */
static void restore_output(qd_node *node, int rank)
{
    qd_value *output = node->outputs[0];
    qd_builder b = qd_builder_after(node->graph, output);
    qd_node *restore = QD_BUILD_NODE(&b, TO_FIRST, output);
    if (!restore)
        return;
    qd_value *inner = restore->outputs[0];
    qd_value_supersede(output, inner);
    qd_node_set_input(restore, 0, inner);
    output->rank = rank;
}

static void wrap(qd_node *node, unsigned slots)
{
    int rank = node->outputs[0]->rank;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        if (!(slots & QD_SLOT(slot)))
            continue;
        rank = QD_MAX(rank, node->inputs[slot]->rank);
        qd_node_set_input(node, slot, channels_last(node->graph, node->inputs[slot]));
    }
    restore_output(node, rank);
}

static bool is_lone_constant(const qd_value *value)
{
    const qd_tensor *constant = qd_value_constant(value);
    return constant && qd_tensor_count(constant) == 1;
}

static bool ignores_layout(const qd_node *node)
{
    if (qd_node_is(node, "QuantizeLinear") || qd_node_is(node, "DequantizeLinear"))
        return is_lone_constant(node->inputs[1]) || node->inputs[1]->rank == 0;
    return qd_node_has_flags(node, QD_OP_ELEMENTWISE);
}

/* The rank of the node's result if an input of that rank was just changed back, and all ranks are known; else -1. */
static int rank_to_carry(const qd_node *node)
{
    int restored = -1;
    int highest = -1;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const qd_value *input = node->inputs[slot];
        if (!input)
            continue;
        if (input->rank < 0)
            return -1;
        highest = QD_MAX(highest, input->rank);
        if (qd_value_made_by(input, TO_FIRST))
            restored = QD_MAX(restored, input->rank);
    }
    return restored == highest ? restored : -1;
}

static void carry_through(qd_node *node, int rank)
{
    static const int64_t leading_axes[QD_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    qd_builder b = qd_builder_before(node);
    for (size_t slot = 0; slot < node->input_count; slot++) {
        qd_value *input = node->inputs[slot];
        if (!input || input->rank == 0 || is_lone_constant(input))
            continue;
        if (input->rank < rank)
            input = QD_BUILD(&b, "Unsqueeze", input, qd_build_ints(&b, leading_axes, (size_t)(rank - input->rank)));
        qd_node_set_input(node, slot, channels_last(node->graph, input));
    }
    restore_output(node, rank);
}

void qd_wrap_channels_last(qd_graph *graph)
{
    QD_EACH_NODE(node, graph) {
        unsigned slots = qd_op_find(node->op)->channels_last;
        if (slots && !graph->arena.failed)
            wrap(node, slots);
    }
}

void qd_propagate_channels_last(qd_graph *graph)
{
    qd_wrap_channels_last(graph);
    QD_EACH_NODE(node, graph) {
        const qd_node *undone = qd_node_is(node, TO_LAST) ? qd_value_made_by(node->inputs[0], TO_FIRST) : NULL;
        if (undone)
            qd_value_redirect(node->outputs[0], undone->inputs[0]);
        else if (!graph->arena.failed && rank_to_carry(node) >= 0 && ignores_layout(node))
            carry_through(node, rank_to_carry(node));
    }
    qd_graph_prune(graph);
}
