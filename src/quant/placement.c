/* An int8 layer's inputs are read as codes. Other runtimes have an integer kernel for a convolution only if its output
 * is codes too, so from there 8 bits are carried on through activations, pooling and residual sums. A matrix product's
 * output stays float, and with it the masks, residual streams and normalisations of transformers. */
#include "quant/placement.h"

#include "ops/registry.h"
#include "quant/rules.h"

typedef struct outlook {
    bool reaches_int8; /* Some int8 layer depends on the value, so rounding it early can save time. */
    bool is_exposed;   /* Its elements appear in an output of the model, and those are never rounded to 8 bits. */
    bool is_int8_conv; /* It is the output of one. */
} outlook;

typedef struct placer {
    const qd_config *config;
    qd_site *sites;
    outlook *outlooks;
} placer;

static bool is_clamp(const qd_node *node)
{
    return qd_node_is(node, "Relu") || qd_node_is(node, "Clip");
}

static bool passes_elements(const qd_node *node)
{
    return is_clamp(node) || qd_node_is(node, "Concat") || qd_node_is(node, "Split") ||
           qd_node_has_flags(node, QD_OP_KEEPS_SCALE);
}

static void look_ahead(const placer *place, const qd_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        place->outlooks[graph->outputs.items[i].value->id].is_exposed = true;
    for (const qd_node *node = graph->last; node; node = node->previous) {
        outlook ahead = {0};
        for (size_t slot = 0; slot < node->output_count; slot++) {
            const outlook *output = node->outputs[slot] ? &place->outlooks[node->outputs[slot]->id] : &ahead;
            ahead.reaches_int8 |= output->reaches_int8 && !qd_node_has_flags(node, QD_OP_READS_SHAPES_ONLY);
            ahead.is_exposed |= output->is_exposed && passes_elements(node);
        }
        for (size_t slot = 0; slot < node->input_count; slot++) {
            outlook *input = node->inputs[slot] ? &place->outlooks[node->inputs[slot]->id] : &ahead;
            input->reaches_int8 |= ahead.reaches_int8;
            input->is_exposed |= ahead.is_exposed;
        }
    }
}

static bool is_kept(const placer *place, const qd_node *node)
{
    const qd_layer_rule *rule = qd_rule_for(place->config, node);
    return rule && rule->precision == QD_PRECISION_KEEP;
}

static bool is_stored(const placer *place, const qd_value *value)
{
    return place->sites[value->id].storage == QD_STORED_AS_CODES;
}

static bool may_store(const placer *place, const qd_value *value)
{
    return place->outlooks[value->id].reaches_int8 && !place->outlooks[value->id].is_exposed;
}

/* A Relu or Clip is part of requantizing, so it is the value after it that is stored. */
static void store_result(const placer *place, const qd_value *value, bool is_image)
{
    const qd_node *reader = qd_value_sole_reader(value);
    if (is_clamp(reader) && reader->inputs[0] == value)
        value = reader->outputs[0];
    if (may_store(place, value)) {
        place->sites[value->id].storage = QD_STORED_AS_CODES;
        place->sites[value->id].is_image = is_image;
    }
}

static void carry(const placer *place, const qd_node *node)
{
    const qd_value *output = node->outputs[0];
    if (place->outlooks[output->id].is_int8_conv) {
        store_result(place, output, true);
        return;
    }
    if (!qd_node_input(node, 0) || !is_stored(place, node->inputs[0]) || is_kept(place, node))
        return;
    const qd_site *input = &place->sites[node->inputs[0]->id];
    if (qd_node_is(node, "Add") && is_stored(place, node->inputs[1])) {
        store_result(place, output, input->is_image);
    } else if (qd_node_has_flags(node, QD_OP_KEEPS_SCALE) && node->output_count == 1 && may_store(place, output)) {
        place->sites[output->id] = *input;
        place->sites[output->id].is_image &= qd_op_find(node->op)->channels_last != 0;
    }
}

static void mark_layer(const placer *place, const qd_layer *layer, const qd_node *node)
{
    for (size_t slot = 0; slot < qd_layer_coded_inputs(layer); slot++) {
        size_t id = node->inputs[slot]->id;
        place->sites[id].storage = QD_READ_AS_CODES;
        place->sites[id].is_image = layer->kind == QD_LAYER_CONV;
        place->sites[id].channels = layer->kind == QD_LAYER_DENSE ? layer->input : NULL;
        place->outlooks[id].reaches_int8 = true;
    }
    place->outlooks[layer->output_id].is_int8_conv =
        layer->kind == QD_LAYER_CONV && layer->precision == QD_PRECISION_INT8;
}

qd_status qd_placement_init(qd_placement *placement, const qd_graph *graph, const qd_plan *plan,
                            const qd_config *config, qd_error *err)
{
    size_t count = graph->values.count;
    placer place = {config, QD_NEW_ARRAY(qd_site, count), QD_NEW_ARRAY(outlook, count)};
    *placement = (qd_placement){place.sites, count};
    if (!place.sites || !place.outlooks) {
        qd_free(place.outlooks);
        return qd_fail_memory(err);
    }

    for (size_t id = 0; id < count; id++)
        place.sites[id].owner_id = id;
    for (size_t i = 0; i < plan->layers.count; i++)
        mark_layer(&place, &plan->layers.items[i], qd_layer_node(&plan->layers.items[i], graph));
    look_ahead(&place, graph);
    QD_EACH_NODE(node, graph)
        if (qd_node_output(node, 0))
            carry(&place, node);
    qd_free(place.outlooks);
    return QD_OK;
}

void qd_placement_deinit(qd_placement *placement)
{
    qd_free(placement->sites);
    *placement = (qd_placement){0};
}
