#include "quant/emit.h"

#include "graph/attr.h"
#include "quant/emit_layer.h"
#include "quant/qoperator.h"
#include "quant/shields.h"

/* What has been made of one site, so that its readers share it. */
typedef struct made {
    qd_value *scale; /* Of a range's owner. */
    qd_value *zero_point;
    qd_value *restored; /* After QuantizeLinear and DequantizeLinear. */
    qd_node *dynamic_quantizer;
} made;

typedef struct emitter {
    qd_graph *model;
    const qd_placement *placement;
    made *made; /* One for each site. */
} emitter;

static made *made_of(const emitter *emit, const qd_site *site)
{
    return &emit->made[site - emit->placement->sites];
}

static qd_builder builder_after(const emitter *emit, const qd_site *site)
{
    return qd_builder_after(qd_graph_scope(emit->model, site->scope), qd_site_value(site, emit->model));
}

/* `value` after QuantizeLinear and DequantizeLinear with the site's range. */
static qd_value *round_trip(const emitter *emit, const qd_builder *b, const qd_site *site, qd_value *value)
{
    made *owner = made_of(emit, site->owner);
    if (!owner->scale) {
        uint8_t zero_point = (uint8_t)site->owner->coding.zero_point;
        owner->scale = qd_build_constant(b, "scale", QD_F32, QD_SCALAR_SHAPE, &site->owner->coding.scale);
        owner->zero_point = qd_build_constant(b, "zero_point", QD_U8, QD_SCALAR_SHAPE, &zero_point);
    }
    qd_value *codes = QD_BUILD(b, "QuantizeLinear", value, owner->scale, owner->zero_point);
    return QD_BUILD(b, "DequantizeLinear", codes, owner->scale, owner->zero_point);
}

static qd_value *restored_activation(const emitter *emit, const qd_site *site)
{
    made *own = made_of(emit, site);
    qd_builder b = builder_after(emit, site);
    if (!own->restored)
        own->restored = round_trip(emit, &b, site, qd_site_value(site, emit->model));
    return own->restored;
}

static void store_as_codes(const emitter *emit, const qd_site *site)
{
    qd_value *restored = restored_activation(emit, site);
    if (!restored || restored->producer->graph->arena.failed)
        return;
    const qd_node *quantizer = restored->producer->inputs[0]->producer;
    QD_EACH_USE(use, qd_site_value(site, emit->model))
        if (use->node != quantizer)
            qd_node_set_input(use->node, use->slot, restored);
}

static const qd_node *dynamic_quantizer(const emitter *emit, const qd_site *site)
{
    static const char *const roles[] = {"codes", "scale", "zero_point"};
    made *own = made_of(emit, site);
    if (own->dynamic_quantizer)
        return own->dynamic_quantizer;
    qd_builder b = builder_after(emit, site);
    own->dynamic_quantizer = qd_node_create(b.graph, "DynamicQuantizeLinear", 1, 3, b.before);
    qd_node_set_input(own->dynamic_quantizer, 0, qd_site_value(site, emit->model));
    for (size_t slot = 0; slot < 3; slot++)
        qd_node_set_output(own->dynamic_quantizer, slot, qd_build_value(&b, roles[slot]));
    return own->dynamic_quantizer;
}

static qd_status emit_layer(const emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    const qd_site *input = qd_site_of(emit->placement, node->graph, node->inputs[0]);
    if (layer->precision == QD_PRECISION_W8)
        qd_emit_w8(layer, node);
    else if (layer->precision == QD_PRECISION_INT8_DYNAMIC)
        qd_emit_dynamic(layer, node, dynamic_quantizer(emit, input));
    else if (layer->precision == QD_PRECISION_INT8 && layer->kind != QD_LAYER_ATTENTION)
        qd_emit_int8_weights(layer, node, input->owner->coding.scale);

    for (size_t slot = 0; slot < qd_layer_coded_inputs(layer); slot++)
        qd_node_set_input(node, slot,
                          restored_activation(emit, qd_site_of(emit->placement, node->graph, node->inputs[slot])));
    return qd_graph_status(emit->model, err);
}

static qd_status tidy(qd_graph *graph, void *context, qd_error *err)
{
    (void)context;
    qd_graph_prune(graph);
    return qd_graph_sort(graph, err);
}

static qd_status emit_all(const emitter *emit, const qd_plan *plan, const qd_config *config, qd_error *err)
{
    for (size_t i = 0; i < plan->layers.count; i++)
        QD_TRY(emit_layer(emit, &plan->layers.items[i], qd_layer_node(&plan->layers.items[i], emit->model), err));
    QD_TRY(qd_shield_float_layers(emit->model, plan, emit->placement, err));
    for (size_t i = 0; i < emit->placement->count; i++)
        if (emit->placement->sites[i].storage == QD_STORED_AS_CODES)
            store_as_codes(emit, &emit->placement->sites[i]);
    if (config->format == QD_FORMAT_QDQ)
        qd_shield_integer_products(emit->model, plan);
    QD_TRY(qd_graph_walk(emit->model, tidy, NULL, err));
    return config->format == QD_FORMAT_QOPERATOR ? qd_convert_to_qoperators(emit->model, err) : QD_OK;
}

qd_status qd_emit(qd_graph *model, const qd_plan *plan, const qd_placement *placement, const qd_config *config,
                  qd_error *err)
{
    emitter emit = {model, placement, QD_NEW_ARRAY(made, placement->count)};
    qd_status status = emit.made ? emit_all(&emit, plan, config, err) : qd_fail_memory(err);
    qd_free(emit.made);
    return status;
}

/* The rounding of a convolution's output is the convolution's doing, unless another layer would round it anyway. */
static qd_value *rounded_like(const emitter *emit, const qd_site *site, qd_value *value)
{
    if (site->storage != QD_STORED_AS_CODES || site->is_layer_input)
        return value;
    qd_builder b = qd_builder_after(qd_graph_scope(emit->model, site->scope), value);
    return round_trip(emit, &b, site, value);
}

static qd_status emit_twin(const emitter *emit, const qd_layer *layer, qd_value **output, qd_error *err)
{
    const qd_value *original = qd_layer_output(layer, emit->model);
    const qd_node *node = original->producer;
    qd_builder b = qd_builder_after(node->graph, original);
    qd_node *twin = qd_node_create(node->graph, node->op, node->input_count, node->output_count, b.before);
    qd_attr_copy_all(twin, node);
    for (size_t slot = 0; slot < node->input_count; slot++)
        qd_node_set_input(twin, slot, node->inputs[slot]);
    for (size_t slot = 0; slot < node->output_count; slot++)
        qd_node_set_output(twin, slot, node->outputs[slot] ? qd_build_value(&b, "twin") : NULL);
    QD_TRY(qd_graph_status(node->graph, err));
    *output = qd_node_first_output(twin);
    QD_TRY(emit_layer(emit, layer, twin, err));
    if (layer->precision == QD_PRECISION_INT8)
        *output = rounded_like(emit, qd_site_of(emit->placement, node->graph, original), *output);
    return qd_graph_status(node->graph, err);
}

qd_status qd_emit_twins(qd_graph *model, const qd_plan *plan, const qd_placement *placement, qd_value **twins,
                        qd_error *err)
{
    emitter emit = {model, placement, QD_NEW_ARRAY(made, placement->count)};
    qd_status status = emit.made ? QD_OK : qd_fail_memory(err);
    for (size_t i = 0; status == QD_OK && i < plan->layers.count; i++) {
        twins[i] = NULL;
        if (plan->layers.items[i].precision != QD_PRECISION_KEEP)
            status = emit_twin(&emit, &plan->layers.items[i], &twins[i], err);
    }
    qd_free(emit.made);
    return status;
}
