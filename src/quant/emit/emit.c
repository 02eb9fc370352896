#include "quant/emit/emit.h"

#include <math.h>

#include "graph/attr.h"
#include "graph/residence.h"
#include "quant/config/target.h"
#include "quant/emit/activations.h"
#include "quant/emit/emit_boxes.h"
#include "quant/emit/emit_groups.h"
#include "quant/emit/emit_layer.h"
#include "quant/emit/operands.h"
#include "quant/emit/qoperator.h"
#include "quant/emit/shields.h"
#include "quant/narrow/casts.h"
#include "quant/narrow/float_ops.h"
#include "quant/narrow/narrowing.h"

typedef struct emitter {
    qd_graph *model;
    const qd_placement *placement;
    const qd_target_rules *target;
    qd_result_format format;
    qd_activations activations;
    qd_operands operands;
} emitter;

/* Finish it even on failure. */
static qd_status start(emitter *emit, qd_graph *model, const qd_plan *plan, const qd_placement *placement,
                       qd_result_format format, qd_error *err)
{
    *emit = (emitter){.model = model, .placement = placement, .target = qd_rules_of(plan->target), .format = format};
    emit->operands = (qd_operands){placement, emit->target, .format = format};
    return qd_activations_init(&emit->activations, model, plan, placement, err);
}

static void finish(emitter *emit)
{
    qd_activations_deinit(&emit->activations);
    qd_free(emit->operands.made.items);
}

static const qd_site *input_site(const emitter *emit, const qd_node *node, size_t slot)
{
    return qd_site_of(emit->placement, node->graph, node->inputs[slot]);
}

/* With as much room again for the sums that it is added to. */
static bool bias_fits_int32(const qd_layer *layer, const qd_node *node, float input_scale)
{
    const qd_tensor *bias = qd_layer_bias(node, layer->kind);
    const qd_tensor *scales = &layer->rounded[0].scales;
    for (size_t i = 0; bias && i < qd_tensor_count(bias); i++) {
        float scale = input_scale * ((const float *)scales->data)[i % qd_tensor_count(scales)];
        if (!isnormal(scale) || fabs(qd_tensor_number(bias, i)) / scale > 0x1p30)
            return false;
    }
    return true;
}

static void emit_calibrated(const emitter *emit, const qd_layer *layer, qd_node *node)
{
    float input_scale = qd_activation_scale(&emit->activations, input_site(emit, node, 0), layer->precision);
    for (size_t slot = 0; slot < qd_layer_coded_inputs(layer); slot++)
        qd_node_set_input(node, slot,
                          qd_restored_activation(&emit->activations, input_site(emit, node, slot), layer->precision));
    if (layer->kind == QD_LAYER_ATTENTION || node->graph->arena.failed)
        return;
    /* An int8 layer's weights were given scales that leave room for its bias. But the product of two narrow scales,
     * which the bias would need for its own, has twice the digits that the type holds, and mostly underflows. */
    bool overflows = layer->precision == QD_PRECISION_W8A16 && !bias_fits_int32(layer, node, input_scale);
    bool is_inexact = layer->scale_type != QD_F32 && qd_layer_bias(node, layer->kind);
    if (overflows || is_inexact || emit->target->has_float_biases)
        qd_emit_dequantized_weights(layer, node);
    else
        qd_emit_int8_weights(layer, node, input_scale);
    if ((overflows || is_inexact) && emit->target->needs_shields)
        qd_shield_float_bias(node);
}

static qd_status emit_variant(emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    QD_TRY(qd_round_operands(&emit->operands, layer, node, err));
    if (layer->precision == QD_PRECISION_BLOCKS)
        qd_emit_boxes(layer, node, emit->target);
    else
        qd_emit_dequantized_weights(layer, node);
    return qd_graph_status(emit->model, err);
}

static qd_status rewrite_layer(emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    if (qd_precision_has_variants(layer->precision))
        return emit_variant(emit, layer, node, err);
    if (qd_layer_is_grouped(layer))
        return qd_emit_groups(layer, node, emit->target, emit->format, err);
    if (layer->precision == QD_PRECISION_W8 && emit->target->has_bare_weights)
        qd_emit_dequantized_weights(layer, node);
    else if (layer->precision == QD_PRECISION_W8)
        qd_emit_w8(layer, node);
    else if (layer->precision == QD_PRECISION_INT8_DYNAMIC)
        qd_emit_dynamic(layer, node, qd_dynamic_input_of(&emit->activations, input_site(emit, node, 0)));
    else if (qd_precision_is_calibrated(layer->precision))
        emit_calibrated(emit, layer, node);
    return qd_graph_status(emit->model, err);
}

static qd_status emit_layer(emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    size_t first_new_id = node->graph->values.count;
    QD_TRY(rewrite_layer(emit, layer, node, err));
    return qd_graph_stash_constants(node->graph, first_new_id, err);
}

/* A tied matrix is restored first, and transposed after that. */
static void transpose_restored_weights(qd_node *dequantize)
{
    const qd_node *transpose = qd_value_made_by(dequantize->inputs[0], "Transpose");
    if (!transpose || transpose->attrs || !qd_value_constant(transpose->inputs[0]) || transpose->inputs[0]->rank != 2)
        return;
    qd_node_set_input(dequantize, 0, transpose->inputs[0]);
    qd_attr_set_int(dequantize, "axis", qd_attr_int(dequantize, "axis", 1) % 2 == 0);
    qd_builder b = qd_builder_after(dequantize->graph, dequantize->outputs[0]);
    qd_value_redirect(dequantize->outputs[0], QD_BUILD(&b, "Transpose", dequantize->outputs[0]));
}

static qd_status bare_weights(qd_graph *graph, void *context, qd_error *err)
{
    (void)context;
    QD_EACH_NODE(node, graph)
        if (qd_node_is(node, "DequantizeLinear"))
            transpose_restored_weights(node);
    return qd_graph_status(graph, err);
}

static qd_status tidy(qd_graph *graph, void *context, qd_error *err)
{
    (void)context;
    qd_graph_prune(graph);
    return qd_graph_sort(graph, err);
}

/* A tie is recognised by the matrix having another reader. So each gets one that lasts until the graph is pruned. */
static void preserve_ties(qd_graph *model, const qd_plan *plan)
{
    for (const qd_layer *layer = plan->layers.items; layer < plan->layers.items + plan->layers.count; layer++) {
        qd_node *node = qd_layer_node(layer, model);
        qd_weight_view view = qd_layer_weights(node, layer->kind);
        qd_builder b = qd_builder_before(node);
        if (view.is_tied)
            QD_BUILD_NODE(&b, "Identity", node->inputs[view.slot]->producer->inputs[0]);
    }
}

static void store_sites(const emitter *emit)
{
    for (const qd_site *site = emit->placement->sites; site < emit->placement->sites + emit->placement->count; site++) {
        if (site->storage == QD_STORED_AS_CODES && emit->target->carries_codes)
            qd_share_codes_with_sums(&emit->activations, site);
        else if (site->storage == QD_STORED_AS_CODES)
            qd_store_as_codes(&emit->activations, site);
    }
}

static qd_status quantize(emitter *emit, const qd_plan *plan, qd_error *err)
{
    preserve_ties(emit->model, plan);
    QD_TRY(qd_graph_status(emit->model, err));
    for (size_t i = 0; i < plan->layers.count; i++)
        QD_TRY(emit_layer(emit, &plan->layers.items[i], qd_layer_node(&plan->layers.items[i], emit->model), err));
    if (emit->target->has_bare_weights)
        QD_TRY(qd_graph_walk(emit->model, bare_weights, NULL, err));
    if (emit->target->needs_shields)
        QD_TRY(qd_shield_float_layers(emit->model, plan, emit->placement, err));
    store_sites(emit);
    if (emit->target->needs_shields && emit->format == QD_FORMAT_QDQ)
        qd_shield_integer_products(emit->model, plan);
    QD_TRY(qd_graph_walk(emit->model, tidy, NULL, err));
    return qd_finish_groups(emit->model, plan, emit->format, err);
}

qd_status qd_emit(qd_graph *model, const qd_plan *plan, const qd_placement *placement, const qd_config *config,
                  qd_error *err)
{
    emitter emit;
    qd_status status = start(&emit, model, plan, placement, config->format, err);
    if (status == QD_OK)
        status = quantize(&emit, plan, err);
    finish(&emit);
    QD_TRY(status);
    if (plan->narrowing) {
        QD_TRY(qd_narrow(model, plan, placement, config, err));
        QD_TRY(qd_graph_walk(model, tidy, NULL, err));
    }
    return config->format == QD_FORMAT_QOPERATOR ? qd_convert_to_qoperators(model, err) : QD_OK;
}

/* The rounding of a convolution's output is the convolution's doing, unless another layer would round it anyway. */
static qd_value *rounded_like(const emitter *emit, const qd_layer *layer, const qd_site *site, qd_value *value)
{
    if (site->storage != QD_STORED_AS_CODES || site->is_layer_input || emit->target->carries_codes)
        return value;
    return qd_round_trip(&emit->activations, site, layer->precision, value);
}

static qd_value *narrow_twin(qd_node *twin, qd_dtype dtype)
{
    for (size_t slot = 0; slot < twin->input_count; slot++)
        if (qd_input_has_op_type(qd_float_op_of(twin), twin, slot))
            qd_node_set_input(twin, slot, qd_cast_after(twin->graph, twin->inputs[slot], dtype));
    return qd_cast_after(twin->graph, qd_node_first_output(twin), QD_F32);
}

static qd_status emit_twin(emitter *emit, const qd_layer *layer, qd_value **output, qd_error *err)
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
    if (qd_precision_is_calibrated(layer->precision))
        *output = rounded_like(emit, layer, qd_site_of(emit->placement, node->graph, original), *output);
    else if (!qd_precision_quantizes(layer->precision))
        *output = narrow_twin(twin, qd_precision_float_type(layer->precision));
    return qd_graph_status(node->graph, err);
}

qd_status qd_emit_twins(qd_graph *model, const qd_plan *plan, const qd_placement *placement, qd_value **twins,
                        qd_error *err)
{
    emitter emit;
    /* All formats give the same values, and this one has the fewest nodes to compile. */
    qd_status status = start(&emit, model, plan, placement, QD_FORMAT_BFP_OPS, err);
    for (size_t i = 0; status == QD_OK && i < plan->layers.count; i++) {
        twins[i] = NULL;
        if (plan->layers.items[i].precision != QD_PRECISION_KEEP)
            status = emit_twin(&emit, &plan->layers.items[i], &twins[i], err);
    }
    finish(&emit);
    return status;
}
