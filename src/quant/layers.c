#include "quant/layers.h"

#include "graph/attr.h"
#include "ops/registry.h"

enum {
    /* A narrower table gains nothing over its scales; and a small constant on the left is a formula, not a layer. */
    LEAST_TABLE_SIDE = 8,
    /* Scaling, masking and guards against NaN may lie between a product and its Softmax. */
    MOST_STEPS_TO_SOFTMAX = 6,
};

static const qd_tensor *weights_in(const qd_node *node, size_t slot)
{
    const qd_tensor *tensor = qd_value_constant(qd_node_input(node, slot));
    return tensor && tensor->dtype == QD_F32 && qd_tensor_count(tensor) > 0 ? tensor : NULL;
}

static bool is_table(const qd_tensor *tensor)
{
    return tensor && tensor->shape.rank == 2 && tensor->shape.dims[1] >= LEAST_TABLE_SIDE;
}

static bool has_filters(const qd_node *conv)
{
    const qd_tensor *weights = weights_in(conv, 1);
    int64_t groups = qd_attr_int(conv, "group", 1);
    return weights && weights->shape.rank >= 3 && groups > 0 && weights->shape.dims[0] % groups == 0;
}

static bool passes_scores(const qd_node *node)
{
    return qd_node_has_flags(node, QD_OP_ELEMENTWISE) || qd_node_has_flags(node, QD_OP_KEEPS_SCALE);
}

static bool leads_to_softmax(const qd_value *value, int steps)
{
    QD_EACH_USE(use, value) {
        if (qd_node_is(use->node, "Softmax"))
            return true;
        if (steps > 0 && passes_scores(use->node) && leads_to_softmax(use->node->outputs[0], steps - 1))
            return true;
    }
    return false;
}

static bool comes_from_softmax(const qd_value *value, int steps)
{
    const qd_node *node = value ? value->producer : NULL;
    if (!node)
        return false;
    for (size_t slot = 0; steps > 0 && passes_scores(node) && slot < node->input_count; slot++)
        if (comes_from_softmax(node->inputs[slot], steps - 1))
            return true;
    return qd_node_is(node, "Softmax");
}

static bool is_attention(const qd_node *node)
{
    for (size_t slot = 0; slot < 2; slot++)
        if (qd_value_constant(node->inputs[slot]) || qd_value_made_by(node->inputs[slot], "DequantizeLinear"))
            return false;
    return leads_to_softmax(node->outputs[0], MOST_STEPS_TO_SOFTMAX) ||
           comes_from_softmax(node->inputs[0], MOST_STEPS_TO_SOFTMAX);
}

static qd_layer_kind kind_of_product(const qd_node *node)
{
    const qd_tensor *left = weights_in(node, 0);
    const qd_tensor *right = weights_in(node, 1);
    if (right && right->shape.rank >= 2)
        return right->shape.rank == 2 && !left ? QD_LAYER_DENSE : QD_LAYER_OTHER;
    if (is_table(left) && left->shape.dims[0] >= LEAST_TABLE_SIDE)
        return QD_LAYER_OTHER;
    return qd_node_is(node, "MatMul") && is_attention(node) ? QD_LAYER_ATTENTION : QD_NOT_A_LAYER;
}

qd_layer_kind qd_layer_kind_of(const qd_node *node)
{
    if (qd_node_is(node, "MatMul") || qd_node_is(node, "Gemm"))
        return kind_of_product(node);
    if (qd_node_is(node, "Conv") && has_filters(node))
        return QD_LAYER_CONV;
    int64_t axis = qd_attr_int(node, "axis", 0);
    if (qd_node_is(node, "Gather") && is_table(weights_in(node, 0)) && (axis == 0 || axis == -2))
        return QD_LAYER_EMBEDDING;
    return QD_NOT_A_LAYER;
}

qd_weight_view qd_layer_weights(const qd_node *node, qd_layer_kind kind)
{
    const qd_tensor *right = weights_in(node, 1);
    bool is_right = kind != QD_LAYER_EMBEDDING && right && right->shape.rank >= 2;
    const qd_tensor *tensor = &node->inputs[is_right]->constant;
    const qd_shape *shape = &tensor->shape;
    bool columns_lead =
        is_right ? kind == QD_LAYER_CONV || qd_attr_int(node, "transB", 0) : !qd_attr_int(node, "transA", 0);

    qd_weight_view view = {
        .slot = is_right, .tensor = tensor, .axis = columns_lead ? 0 : shape->rank - 1, .tap_stride = 1};
    view.columns = (size_t)shape->dims[view.axis];
    view.groups = (size_t)qd_attr_int(node, "group", 1);
    view.taps = columns_lead ? qd_shape_product(shape, 2, shape->rank) : 1;
    view.depth = columns_lead ? (size_t)shape->dims[1] : qd_shape_product(shape, 0, view.axis);
    view.column_stride = columns_lead ? view.depth * view.taps : 1;
    view.depth_stride = columns_lead ? view.taps : view.columns;
    return view;
}
