#include "quant/emit.h"

#include <math.h>

#include "graph/attr.h"
#include "graph/build.h"
#include "quant/rounding.h"
#include "quant/shields.h"

/* Weights in the result. */
typedef struct stored_weights {
    qd_value *codes;
    qd_value *scales;
    qd_value *zero_points; /* Made when first wanted, like `restored`. */
    qd_value *restored;
    int axis;
    bool pair_safe;
} stored_weights;

/* What has been made of one value of the float graph, so that its readers share it. */
typedef struct made {
    qd_value *scale; /* Of a range's owner. */
    qd_value *zero_point;
    qd_value *restored; /* After QuantizeLinear and DequantizeLinear. */
    qd_node *dynamic_quantizer;
    stored_weights weights;
} made;

typedef struct emitter {
    qd_threads *threads;
    qd_graph *graph;
    const qd_placement *placement;
    made *made; /* By value id. */
} emitter;

/* Activations. */

static const qd_coding *coding_of(const emitter *emit, const qd_value *value)
{
    return &emit->placement->sites[emit->placement->sites[value->id].owner_id].coding;
}

static qd_value *restored_activation(const emitter *emit, qd_value *value)
{
    made *own = &emit->made[value->id];
    made *owner = &emit->made[emit->placement->sites[value->id].owner_id];
    qd_builder b = qd_builder_after(emit->graph, value);
    if (!owner->scale) {
        uint8_t zero_point = (uint8_t)coding_of(emit, value)->zero_point;
        owner->scale = qd_build_constant(&b, "scale", QD_F32, QD_SCALAR_SHAPE, &coding_of(emit, value)->scale);
        owner->zero_point = qd_build_constant(&b, "zero_point", QD_U8, QD_SCALAR_SHAPE, &zero_point);
    }
    if (!own->restored) {
        qd_value *codes = QD_BUILD(&b, "QuantizeLinear", value, owner->scale, owner->zero_point);
        own->restored = QD_BUILD(&b, "DequantizeLinear", codes, owner->scale, owner->zero_point);
    }
    return own->restored;
}

static void store_as_codes(const emitter *emit, qd_value *value)
{
    qd_value *restored = restored_activation(emit, value);
    if (emit->graph->arena.failed)
        return;
    const qd_node *quantizer = restored->producer->inputs[0]->producer;
    QD_EACH_USE(use, value)
        if (use->node != quantizer)
            qd_node_set_input(use->node, use->slot, restored);
}

/* Weights. */

static bool can_share(const stored_weights *stored, const qd_weight_view *view, const qd_rounding *rounding)
{
    if (!stored->scales || stored->axis != view->axis || stored->pair_safe != rounding->pair_safe)
        return false;
    const float *scales = stored->scales->constant.data;
    for (size_t column = 0; rounding->least_scales && column < view->columns; column++)
        if (scales[column] < rounding->least_scales[column])
            return false;
    return true;
}

static qd_status store_weights(const emitter *emit, const qd_node *node, const qd_weight_view *view,
                               const qd_rounding *rounding, stored_weights **stored, qd_error *err)
{
    const qd_value *source = node->inputs[view->slot];
    *stored = &emit->made[source->id].weights;
    if (can_share(*stored, view, rounding))
        return QD_OK;

    qd_rounded_weights rounded;
    qd_status status = qd_round_weights(emit->threads, view, rounding, &rounded, err);
    if (status != QD_OK) {
        qd_tensor_deinit(&rounded.codes);
        qd_tensor_deinit(&rounded.scales);
        return status;
    }
    qd_builder b = {emit->graph, NULL, source->name};
    **stored = (stored_weights){.axis = view->axis, .pair_safe = rounding->pair_safe};
    (*stored)->codes = qd_build_tensor(&b, "codes", &rounded.codes);
    (*stored)->scales = qd_build_tensor(&b, "scales", &rounded.scales);
    return qd_graph_status(emit->graph, err);
}

/* Zero points of 0 could be left out, but ONNX Runtime's fusions want them written. */
static qd_value *zero_points_of(const qd_builder *b, stored_weights *stored)
{
    qd_shape shape = stored->scales->constant.shape;
    if (!stored->zero_points) {
        const void *zeros = qd_arena_alloc(&b->graph->arena, qd_shape_count(&shape), 1);
        stored->zero_points = zeros ? qd_build_constant(b, "zero_points", QD_I8, shape, zeros) : NULL;
    }
    return stored->zero_points;
}

static qd_value *dequantize_along(const qd_builder *b, qd_value *codes, qd_value *scales, qd_value *zero_points,
                                  int axis)
{
    qd_node *node = QD_BUILD_NODE(b, "DequantizeLinear", codes, scales, zero_points);
    qd_attr_set_int(node, "axis", axis);
    return qd_node_output(node, 0);
}

static void read_restored_weights(qd_node *node, size_t slot, stored_weights *stored)
{
    qd_builder b = {node->graph, node, node->inputs[slot]->name};
    if (!stored->restored)
        stored->restored =
            dequantize_along(&b, stored->codes, stored->scales, zero_points_of(&b, stored), stored->axis);
    qd_node_set_input(node, slot, stored->restored);
}

/* Layers. */

static qd_status emit_w8(const emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    stored_weights *stored;
    QD_TRY(store_weights(emit, node, &view, &(qd_rounding){0}, &stored, err));
    if (layer->kind != QD_LAYER_EMBEDDING) {
        read_restored_weights(node, view.slot, stored);
        return QD_OK;
    }

    /* Only the rows that are looked up are restored. */
    qd_builder b = qd_builder_before(node);
    qd_value *indices = node->inputs[1];
    qd_node *rows = QD_BUILD_NODE(&b, "Cast", QD_BUILD(&b, "Gather", stored->codes, indices));
    qd_attr_set_int(rows, "to", QD_F32);
    qd_value *scales = QD_BUILD(&b, "Gather", stored->scales, indices);
    scales = QD_BUILD(&b, "Unsqueeze", scales, qd_build_ints(&b, (int64_t[]){-1}, 1));
    qd_value_supersede(node->outputs[0], QD_BUILD(&b, "Mul", qd_node_output(rows, 0), scales));
    return QD_OK;
}

/* The bias, if it is one that integer kernels add to their sums; else NULL. */
static const float *foldable_bias(const qd_node *node, size_t columns)
{
    const qd_tensor *bias = qd_value_constant(qd_node_input(node, 2));
    if (!bias || bias->dtype != QD_F32 || bias->shape.rank < 1 || qd_tensor_count(bias) != columns ||
        (size_t)bias->shape.dims[bias->shape.rank - 1] != columns || !qd_tensor_is_finite(bias))
        return NULL;
    return qd_attr_float(node, "alpha", 1) == 1 && qd_attr_float(node, "beta", 1) == 1 ? bias->data : NULL;
}

static qd_status emit_bias(qd_node *node, const float *bias, float input_scale, const qd_tensor *weight_scales,
                           qd_error *err)
{
    qd_builder b = {node->graph, node, node->inputs[2]->name};
    size_t count = qd_tensor_count(weight_scales);
    int32_t *codes = QD_ARENA_NEW(&b.graph->arena, int32_t, count);
    float *scales = QD_ARENA_NEW(&b.graph->arena, float, count);
    QD_TRY(qd_graph_status(b.graph, err));
    for (size_t i = 0; i < count; i++) {
        scales[i] = input_scale * ((const float *)weight_scales->data)[i];
        codes[i] = (int32_t)lrint((double)bias[i] / scales[i]);
    }
    qd_value *code_value = qd_build_constant(&b, "codes", QD_I32, weight_scales->shape, codes);
    qd_value *scale_value = qd_build_constant(&b, "scales", QD_F32, weight_scales->shape, scales);
    qd_node_set_input(node, 2, dequantize_along(&b, code_value, scale_value, NULL, 0));
    return QD_OK;
}

static qd_status emit_int8_weights(const emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    float input_scale = coding_of(emit, node->inputs[0])->scale;
    const float *bias = foldable_bias(node, view.columns);

    /* A bias must fit in int32 beside the sums. Where it would not, the weights are so small beside it that they can
     * take a coarser scale. */
    float *least_scales = QD_ARENA_NEW(&emit->graph->arena, float, view.columns);
    QD_TRY(qd_graph_status(emit->graph, err));
    for (size_t column = 0; bias && column < view.columns; column++)
        least_scales[column] = fabsf(bias[column]) / input_scale / 0x1p30F;

    /* Depthwise kernels add no pairs in 16 bits. */
    bool is_depthwise = view.depth == 1 && view.groups == view.columns;
    stored_weights *stored;
    QD_TRY(store_weights(emit, node, &view, &(qd_rounding){!is_depthwise, least_scales, layer->input}, &stored, err));
    read_restored_weights(node, view.slot, stored);
    return bias ? emit_bias(node, bias, input_scale, &stored->scales->constant, err) : QD_OK;
}

static qd_status emit_int8(const emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    if (layer->kind != QD_LAYER_ATTENTION)
        QD_TRY(emit_int8_weights(emit, layer, node, err));
    for (size_t slot = 0; slot < qd_layer_coded_inputs(layer); slot++)
        qd_node_set_input(node, slot, restored_activation(emit, node->inputs[slot]));
    return QD_OK;
}

static qd_node *dynamic_quantizer(const emitter *emit, qd_value *value)
{
    made *own = &emit->made[value->id];
    if (!own->dynamic_quantizer) {
        static const char *const roles[] = {"codes", "scale", "zero_point"};
        qd_builder b = qd_builder_after(emit->graph, value);
        own->dynamic_quantizer = qd_node_create(emit->graph, "DynamicQuantizeLinear", 1, 3, b.before);
        qd_node_set_input(own->dynamic_quantizer, 0, value);
        for (size_t slot = 0; slot < 3; slot++)
            qd_node_set_output(own->dynamic_quantizer, slot, qd_build_value(&b, roles[slot]));
    }
    return own->dynamic_quantizer;
}

static qd_value *transposed_if(const qd_builder *b, qd_value *matrix, const qd_node *gemm, const char *attribute)
{
    return qd_attr_int(gemm, attribute, 0) ? QD_BUILD(b, "Transpose", matrix) : matrix;
}

static qd_status emit_dynamic(const emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    stored_weights *stored;
    QD_TRY(store_weights(emit, node, &view, &(qd_rounding){.pair_safe = true, .input = layer->input}, &stored, err));

    qd_builder b = qd_builder_before(node);
    const qd_node *input = dynamic_quantizer(emit, node->inputs[0]);
    qd_value *left = transposed_if(&b, qd_node_output(input, 0), node, "transA");
    qd_value *right = transposed_if(&b, stored->codes, node, "transB");
    qd_value *sums = QD_BUILD(&b, "MatMulInteger", left, right, qd_node_output(input, 2), zero_points_of(&b, stored));
    qd_node *widened = QD_BUILD_NODE(&b, "Cast", sums);
    qd_attr_set_int(widened, "to", QD_F32);
    qd_value *scales = qd_build_times(&b, stored->scales, qd_attr_float(node, "alpha", 1));
    scales = QD_BUILD(&b, "Mul", qd_node_output(input, 1), scales);
    qd_value *result = QD_BUILD(&b, "Mul", qd_node_output(widened, 0), scales);
    if (qd_node_input(node, 2) && qd_attr_float(node, "beta", 1) != 0)
        result = QD_BUILD(&b, "Add", result, qd_build_times(&b, node->inputs[2], qd_attr_float(node, "beta", 1)));
    qd_value_supersede(node->outputs[0], result);
    return QD_OK;
}

static qd_status emit_layer(const emitter *emit, const qd_layer *layer, qd_node *node, qd_error *err)
{
    if (layer->precision == QD_PRECISION_INT8)
        QD_TRY(emit_int8(emit, layer, node, err));
    else if (layer->precision == QD_PRECISION_INT8_DYNAMIC)
        QD_TRY(emit_dynamic(emit, layer, node, err));
    else if (layer->precision == QD_PRECISION_W8)
        QD_TRY(emit_w8(emit, layer, node, err));
    return qd_graph_status(emit->graph, err);
}

static qd_status emit_all(const emitter *emit, const qd_plan *plan, qd_error *err)
{
    for (size_t i = 0; i < plan->layers.count; i++) {
        const qd_layer *layer = &plan->layers.items[i];
        QD_TRY(emit_layer(emit, layer, qd_layer_node(layer, emit->graph), err));
    }
    qd_shield_float_layers(emit->graph, plan, emit->placement);
    for (size_t id = 0; id < emit->placement->count; id++)
        if (emit->placement->sites[id].storage == QD_STORED_AS_CODES)
            store_as_codes(emit, emit->graph->values.items[id]);
    qd_shield_integer_products(emit->graph, plan);
    qd_graph_prune(emit->graph);
    return qd_graph_sort(emit->graph, err);
}

qd_status qd_emit(qd_threads *threads, qd_graph *graph, const qd_plan *plan, const qd_placement *placement,
                  qd_error *err)
{
    emitter emit = {threads, graph, placement, QD_NEW_ARRAY(made, graph->values.count)};
    qd_status status = emit.made ? emit_all(&emit, plan, err) : qd_fail_memory(err);
    qd_free(emit.made);
    return status;
}

static qd_status emit_twin(const emitter *emit, const qd_layer *layer, qd_value **output, qd_error *err)
{
    const qd_node *node = qd_layer_node(layer, emit->graph);
    qd_builder b = qd_builder_after(emit->graph, node->outputs[0]);
    qd_node *twin = qd_build_node(&b, node->op, node->inputs, node->input_count);
    qd_attr_copy_all(twin, node);
    QD_TRY(qd_graph_status(emit->graph, err));
    *output = twin->outputs[0];
    return emit_layer(emit, layer, twin, err);
}

qd_status qd_emit_twins(qd_threads *threads, qd_graph *graph, const qd_plan *plan, const qd_placement *placement,
                        qd_value **twins, qd_error *err)
{
    emitter emit = {threads, graph, placement, QD_NEW_ARRAY(made, graph->values.count)};
    qd_status status = emit.made ? QD_OK : qd_fail_memory(err);
    for (size_t i = 0; status == QD_OK && i < plan->layers.count; i++) {
        twins[i] = NULL;
        if (plan->layers.items[i].precision != QD_PRECISION_KEEP)
            status = emit_twin(&emit, &plan->layers.items[i], &twins[i], err);
    }
    qd_free(emit.made);
    return status;
}
