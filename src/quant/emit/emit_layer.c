#include "quant/emit/emit_layer.h"

#include <math.h>

#include "graph/attr.h"

static qd_value *build_shared(const qd_builder *b, const char *role, const qd_tensor *tensor)
{
    qd_tensor shared = qd_tensor_share(tensor);
    return qd_build_tensor(b, role, &shared);
}

static qd_builder weights_builder(qd_node *node, size_t slot)
{
    return (qd_builder){node->graph, node, node->inputs[slot]->name};
}

/* The codes as the node reads them. Zero points of 0 could be left out, but ONNX Runtime's fusions want them. */
static qd_coded_value build_weights(qd_node *node, const qd_weight_view *view, const qd_rounded_weights *rounded)
{
    qd_builder b = weights_builder(node, view->slot);
    qd_coded_value weights = {build_shared(&b, "codes", &rounded->codes), NULL, NULL};
    if (view->is_tied)
        weights.codes = QD_BUILD(&b, "Transpose", weights.codes);
    weights.scale = build_shared(&b, "scales", &rounded->scales);
    const void *zeros = qd_arena_alloc(&b.graph->arena, view->columns, 1);
    weights.zero_point =
        zeros ? qd_build_constant(&b, "zero_points", rounded->codes.dtype, rounded->scales.shape, zeros) : NULL;
    return weights;
}

static void read_dequantized(qd_node *node, size_t slot, qd_coded_value coded, int axis)
{
    qd_builder b = weights_builder(node, slot);
    qd_node *dequantize = QD_BUILD_NODE(&b, "DequantizeLinear", coded.codes, coded.scale, coded.zero_point);
    qd_attr_set_int(dequantize, "axis", axis);
    qd_node_set_input(node, slot, qd_node_output(dequantize, 0));
}

static void restore_weights(const qd_layer *layer, qd_node *node)
{
    qd_weight_view views[QD_MOST_WEIGHTS];
    size_t count = qd_layer_all_weights(node, layer->kind, views);
    for (size_t i = 0; i < count; i++) {
        int axis = views[i].is_tied ? 1 - views[i].axis : views[i].axis;
        read_dequantized(node, views[i].slot, build_weights(node, &views[i], &layer->rounded[i]), axis);
    }
}

void qd_emit_dequantized_weights(const qd_layer *layer, qd_node *node)
{
    restore_weights(layer, node);
    if (layer->rounded[0].bias.dtype == QD_UNTYPED)
        return;
    qd_builder b = weights_builder(node, 2);
    qd_node_set_input(node, 2, build_shared(&b, "corrected", &layer->rounded[0].bias));
}

/* Only the rows that are looked up are restored. They can have any rank, so their scales go into a Mul, and a narrow
 * table's DequantizeLinear merely spares it a Cast. */
static void emit_table(const qd_layer *layer, qd_node *gather)
{
    const qd_rounded_weights *rounded = &layer->rounded[0];
    qd_builder table = weights_builder(gather, 0);
    qd_builder b = qd_builder_before(gather);
    qd_value *indices = gather->inputs[1];
    qd_value *rows = QD_BUILD(&b, "Gather", build_shared(&table, "codes", &rounded->codes), indices);
    qd_value *scales = QD_BUILD(&b, "Gather", build_shared(&table, "scales", &rounded->scales), indices);
    scales = QD_BUILD(&b, "Unsqueeze", scales, qd_build_ints(&b, (int64_t[]){-1}, 1));
    if (layer->scale_type == QD_F32)
        rows = qd_build_scaled_sums(&b, rows, scales);
    else
        rows = QD_BUILD(&b, "Mul", QD_BUILD(&b, "DequantizeLinear", rows, qd_build_float(&b, 1)), scales);
    qd_value_supersede(gather->outputs[0], rows);
}

/* ONNX Runtime turns a DequantizeLinear and its product into one that rounds the activations too. That is fast, but a
 * layer that was raised from int8 for its accuracy must keep it. Spelled like this, the weights are restored at load.
 */
static void emit_restored_at_load(const qd_layer *layer, qd_node *node)
{
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    qd_builder b = weights_builder(node, view.slot);
    qd_coded_value weights = build_weights(node, &view, &layer->rounded[0]);
    if (qd_attr_int(node, "transB", 0))
        weights.scale = QD_BUILD(&b, "Unsqueeze", weights.scale, qd_build_ints(&b, (int64_t[]){1}, 1));
    qd_node_set_input(node, view.slot, qd_build_scaled_sums(&b, weights.codes, weights.scale));
}

bool qd_was_raised_to_w8(const qd_layer *layer)
{
    return layer->precision == QD_PRECISION_W8 && layer->kind == QD_LAYER_DENSE &&
           layer->fitted_as == QD_PRECISION_INT8;
}

void qd_emit_w8(const qd_layer *layer, qd_node *node)
{
    if (layer->kind == QD_LAYER_EMBEDDING)
        emit_table(layer, node);
    else if (qd_was_raised_to_w8(layer) && layer->scale_type == QD_F32)
        emit_restored_at_load(layer, node);
    else
        qd_emit_dequantized_weights(layer, node);
}

static void emit_bias(qd_node *node, const qd_tensor *bias, float input_scale, const qd_tensor *weight_scales)
{
    qd_builder b = weights_builder(node, 2);
    size_t count = qd_tensor_count(bias);
    int32_t *codes = QD_ARENA_NEW(&b.graph->arena, int32_t, count);
    float *scales = QD_ARENA_NEW(&b.graph->arena, float, count);
    if (!codes || !scales)
        return;
    for (size_t i = 0; i < count; i++) {
        scales[i] = input_scale * ((const float *)weight_scales->data)[i % qd_tensor_count(weight_scales)];
        double steps = (double)((const float *)bias->data)[i] / scales[i];
        codes[i] = (int32_t)lrint(fmin(fmax(steps, -INT32_MAX), INT32_MAX));
    }
    qd_coded_value coded = {qd_build_constant(&b, "codes", QD_I32, QD_SHAPE((int64_t)count), codes), NULL, NULL};
    coded.scale = qd_build_constant(&b, "scales", QD_F32, QD_SHAPE((int64_t)count), scales);
    read_dequantized(node, 2, coded, 0);
}

void qd_emit_int8_weights(const qd_layer *layer, qd_node *node, float input_scale)
{
    const qd_tensor *corrected = &layer->rounded[0].bias;
    const qd_tensor *bias = corrected->dtype == QD_UNTYPED ? qd_layer_bias(node, layer->kind) : corrected;
    restore_weights(layer, node);
    if (bias)
        emit_bias(node, bias, input_scale, &layer->rounded[0].scales);
}

qd_value *qd_build_scaled_sums(const qd_builder *b, qd_value *sums, qd_value *scales)
{
    return QD_BUILD(b, "Mul", qd_build_cast(b, sums, QD_F32), scales);
}

qd_value *qd_build_operand(const qd_builder *b, qd_value *matrix, const qd_node *product, const char *attribute)
{
    return qd_attr_int(product, attribute, 0) ? QD_BUILD(b, "Transpose", matrix) : matrix;
}

qd_value *qd_build_plus_bias(const qd_builder *b, qd_value *sums, const qd_node *product)
{
    float beta = qd_attr_float(product, "beta", 1);
    if (!qd_node_input(product, 2) || beta == 0)
        return sums;
    return QD_BUILD(b, "Add", sums, qd_build_times(b, product->inputs[2], beta));
}

static qd_value *build_unbiased_product(const qd_builder *b, const qd_node *product, qd_coded_value left,
                                        qd_coded_value right)
{
    left.codes = qd_build_operand(b, left.codes, product, "transA");
    right.codes = qd_build_operand(b, right.codes, product, "transB");
    qd_value *sums = QD_BUILD(b, "MatMulInteger", left.codes, right.codes, left.zero_point, right.zero_point);
    qd_value *scales = qd_build_times(b, right.scale, qd_attr_float(product, "alpha", 1));
    return qd_build_scaled_sums(b, sums, QD_BUILD(b, "Mul", left.scale, scales));
}

qd_value *qd_build_integer_product(const qd_builder *b, const qd_node *product, qd_coded_value left,
                                   qd_coded_value right)
{
    return qd_build_plus_bias(b, build_unbiased_product(b, product, left, right), product);
}

void qd_emit_dynamic(const qd_layer *layer, qd_node *node, qd_dynamic_input input)
{
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    qd_coded_value weights = build_weights(node, &view, &layer->rounded[0]);
    const qd_node *quantizer = input.quantizer;
    qd_coded_value rows = {qd_node_output(quantizer, 0), qd_node_output(quantizer, 1), qd_node_output(quantizer, 2)};
    qd_builder b = qd_builder_before(node);
    qd_value *product = build_unbiased_product(&b, node, rows, weights);
    if (input.row_peaks)
        product = QD_BUILD(&b, "Mul", product, input.row_peaks);
    qd_value_supersede(node->outputs[0], qd_build_plus_bias(&b, product, node));
}
