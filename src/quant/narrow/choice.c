/* A node gets the type that is asked for, if it can have it. But some have nothing to gain, and stay float32 if all
 * their readers do: those that only move float32 numbers, and those that work on codes, where a Cast would keep
 * runtimes from fusing them. */
#include "quant/narrow/choice.h"

#include "quant/config/rules.h"
#include "quant/narrow/casts.h"
#include "quant/narrow/float_ops.h"

/* Of the node that makes a value. */
typedef struct leaning {
    bool is_on_codes; /* It depends on nothing but dequantized activations, through no layer but a convolution. */
    bool is_indifferent;
} leaning;

qd_dtype qd_chosen_type(const qd_typing *typing, const qd_node *node)
{
    const qd_value *output = qd_node_first_output(node);
    return output ? typing->types[output->id] : QD_UNTYPED;
}

qd_dtype qd_chosen_input_type(const qd_typing *typing, const qd_node *node, size_t slot)
{
    const qd_float_op *op = qd_float_op_of(node);
    bool is_narrow = op && qd_input_has_op_type(op, node, slot) && qd_chosen_type(typing, node) != QD_UNTYPED;
    return is_narrow ? qd_chosen_type(typing, node) : QD_F32;
}

static qd_dtype type_by_rule(const qd_typing *typing, const qd_node *node)
{
    const qd_layer_rule *rule = qd_rule_for(typing->config, node);
    if (rule && rule->precision == QD_PRECISION_KEEP)
        return qd_source_type(typing->narrowing, node);
    return rule ? qd_precision_float_type(rule->precision) : QD_UNTYPED;
}

static qd_dtype wanted_type(const qd_typing *typing, const qd_node *node)
{
    const qd_value *output = qd_node_first_output(node);
    const qd_layer *layer = typing->profiles[output->id].layer;
    bool is_from_quantizing = !qd_site_of(typing->placement, node->graph, output);
    if (is_from_quantizing || (layer && qd_precision_quantizes(layer->precision)))
        return QD_F32;
    if (type_by_rule(typing, node) != QD_UNTYPED)
        return type_by_rule(typing, node);
    if (layer && layer->float_type != QD_UNTYPED)
        return layer->float_type;
    return typing->config->rest != QD_UNTYPED ? typing->config->rest : qd_source_type(typing->narrowing, node);
}

static leaning leaning_of(const qd_typing *typing, const qd_node *node, const leaning *leanings)
{
    const qd_layer *layer = typing->profiles[qd_node_first_output(node)->id].layer;
    if (layer)
        return (leaning){qd_precision_is_calibrated(layer->precision) && qd_is_convolution(layer->kind), false};
    if (qd_node_is(node, "DequantizeLinear"))
        return (leaning){.is_on_codes = true};
    const qd_float_op *op = qd_float_op_of(node);
    if (!op)
        return (leaning){0};
    bool is_on_codes = true;
    bool moves_float32 = op->effect == QD_MOVES;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const qd_value *input = node->inputs[slot];
        if (!qd_input_has_op_type(op, node, slot))
            continue;
        if (qd_value_constant(input)) {
            moves_float32 &= qd_tensor_count(&input->constant) <= 1;
            continue;
        }
        const qd_value *maker = input->producer ? qd_node_first_output(input->producer) : input;
        is_on_codes &= leanings[maker->id].is_on_codes;
        moves_float32 &= typing->types[maker->id] == QD_UNTYPED || leanings[maker->id].is_indifferent;
    }
    return (leaning){is_on_codes, (is_on_codes || moves_float32) && type_by_rule(typing, node) == QD_UNTYPED};
}

/* The type in which all the readers of a node's outputs want them; QD_UNTYPED if they differ. */
static qd_dtype type_of_readers(const qd_typing *typing, const qd_node *node)
{
    unsigned wanted = 0;
    qd_dtype last = QD_F32;
    for (size_t slot = 0; slot < node->output_count; slot++) {
        if (!node->outputs[slot])
            continue;
        wanted |= node->outputs[slot]->is_output ? 1U << QD_F32 : 0;
        QD_EACH_USE(use, node->outputs[slot]) {
            if (qd_reads_any_type(use->node))
                continue;
            last = qd_chosen_input_type(typing, use->node, use->slot);
            wanted |= 1U << last;
        }
    }
    return (wanted & ~(1U << last)) == 0 ? last : QD_UNTYPED;
}

/* It is too early to tell for a Cast. */
static void choose_by_wish(const qd_typing *typing, const qd_node *node, leaning *leanings)
{
    size_t id = qd_node_first_output(node)->id;
    qd_dtype dtype = wanted_type(typing, node);
    if (qd_dtype_is_narrow(dtype) && !qd_node_is(node, "Cast") && qd_can_narrow(node, dtype, typing->profiles))
        typing->types[id] = dtype;
    leanings[id] = leaning_of(typing, node, leanings);
}

static void choose_by_readers(const qd_typing *typing, const qd_node *node, const leaning *leanings)
{
    size_t id = qd_node_first_output(node)->id;
    qd_dtype dtype = type_of_readers(typing, node);
    if (qd_node_is(node, "Cast") && qd_dtype_is_narrow(dtype) && qd_can_narrow(node, dtype, typing->profiles))
        typing->types[id] = dtype;
    else if (leanings[id].is_indifferent && dtype == QD_F32)
        typing->types[id] = QD_UNTYPED;
}

qd_status qd_choose_float_types(const qd_typing *typing, const qd_graph *graph, qd_error *err)
{
    leaning *leanings = QD_NEW_ARRAY(leaning, graph->values.count);
    if (!leanings)
        return qd_fail_memory(err);
    QD_EACH_NODE(node, graph)
        if (qd_node_first_output(node))
            choose_by_wish(typing, node, leanings);
    for (const qd_node *node = graph->last; node; node = node->previous)
        if (qd_node_first_output(node))
            choose_by_readers(typing, node, leanings);
    qd_free(leanings);
    return QD_OK;
}
