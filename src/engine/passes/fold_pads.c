#include <string.h>

#include "engine/passes/conv_folds.h"
#include "engine/passes/qdq.h"
#include "graph/attr.h"
#include "ops/nn/window_shape.h"

enum {
    PADS = 1,
    PAD_VALUE,
    PAD_AXES,
    LARGEST_PAD = 1 << 16,
};

static bool pads_with_zeros(const qd_node *pad)
{
    const qd_tensor *value = qd_value_constant(qd_node_input(pad, PAD_VALUE));
    if (qd_node_input(pad, PAD_VALUE) && !(value && qd_tensor_count(value) == 1 && qd_tensor_number(value, 0) == 0))
        return false;
    return strcmp(qd_attr_string(pad, "mode", "constant"), "constant") == 0;
}

/* Adds the Pad's amounts to a list like a Conv's 'pads'. False if it crops, or pads the batch or the channels. */
static bool add_amounts(const qd_node *pad, int rank, int64_t *sums)
{
    const qd_tensor *amounts = qd_value_constant(pad->inputs[PADS]);
    const qd_tensor *axes = qd_value_constant(qd_node_input(pad, PAD_AXES));
    size_t count = axes ? qd_tensor_count(axes) : (size_t)rank;
    if (!amounts || (qd_node_input(pad, PAD_AXES) && !axes) || qd_tensor_count(amounts) != 2 * count)
        return false;
    bool is_seen[2][QD_MAX_RANK] = {0};
    for (size_t i = 0; i < 2 * count; i++) {
        bool is_after = i >= count;
        int64_t axis = axes ? qd_tensor_int(axes, i % count) : (int64_t)(i % count);
        int64_t amount = qd_tensor_int(amounts, i);
        axis += axis < 0 ? rank : 0;
        if (axis < 0 || axis >= rank || is_seen[is_after][axis] || amount < 0 || amount > (axis < 2 ? 0 : LARGEST_PAD))
            return false;
        is_seen[is_after][axis] = true;
        if (axis >= 2)
            sums[(is_after ? rank - 2 : 0) + axis - 2] += amount;
    }
    return true;
}

/* False if they depend on the size of the input. */
static bool read_own_pads(const qd_node *conv, size_t count, int64_t *pads)
{
    size_t given;
    const int64_t *own = qd_attr_ints(conv, "pads", &given);
    if (qd_window_pads_as(conv, "SAME_UPPER") || qd_window_pads_as(conv, "SAME_LOWER") || (given > 0 && given != count))
        return false;
    if (given > 0 && !qd_window_pads_as(conv, "VALID"))
        memcpy(pads, own, count * sizeof *pads);
    return true;
}

/* What goes into a pair that makes `value`, or else `value` itself. Zero comes through such a pair unchanged. */
static qd_value *before_quantization(qd_value *value)
{
    qd_coding read_as;
    qd_coding made_as;
    if (!qd_constant_coding(value->producer, "DequantizeLinear", &read_as))
        return value;
    const qd_node *quantize = value->producer->inputs[0]->producer;
    bool is_pair = qd_constant_coding(quantize, "QuantizeLinear", &made_as) && qd_is_same_coding(&made_as, &read_as);
    return is_pair ? quantize->inputs[0] : value;
}

/* A copy, since others may still read the original. */
static qd_value *repeat_on(const qd_builder *b, const qd_node *node, qd_value *input)
{
    qd_node *copy = QD_BUILD_NODE(b, node->op, input, node->inputs[1], qd_node_input(node, 2));
    if (!copy)
        return NULL;
    qd_attr_copy_all(copy, node);
    copy->outputs[0]->dtype = node->outputs[0]->dtype;
    copy->outputs[0]->rank = node->outputs[0]->rank;
    return copy->outputs[0];
}

static void fold_into(qd_node *conv)
{
    qd_value *padded = before_quantization(conv->inputs[0]);
    const qd_node *pad = qd_value_made_by(padded, "Pad");
    int rank = conv->inputs[1]->rank;
    if (!pad || rank < 3 || !pads_with_zeros(pad))
        return;
    int64_t pads[2 * QD_MAX_RANK] = {0};
    size_t count = 2 * (size_t)(rank - 2);
    if (!read_own_pads(conv, count, pads) || !add_amounts(pad, rank, pads))
        return;

    qd_value *input = pad->inputs[0];
    if (padded != conv->inputs[0]) {
        qd_builder b = qd_builder_before(conv);
        const qd_node *dequantize = conv->inputs[0]->producer;
        input = repeat_on(&b, dequantize->inputs[0]->producer, input);
        input = repeat_on(&b, dequantize, input);
    }
    if (!input)
        return;
    qd_node_set_input(conv, 0, input);
    qd_attr_remove(conv, "auto_pad");
    qd_attr_set_ints(conv, "pads", pads, count);
}

void qd_fold_pads(qd_graph *graph)
{
    QD_EACH_NODE(node, graph)
        if (qd_node_is(node, "Conv") && !graph->arena.failed)
            fold_into(node);
    qd_graph_prune(graph);
}
