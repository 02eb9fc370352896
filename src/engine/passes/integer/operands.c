#include "engine/passes/integer/operands.h"

#include "engine/passes/qdq.h"
#include "graph/attr.h"

static qd_node *dequantizer_of(const qd_value *value)
{
    qd_node *node = qd_value_made_by(value, "DequantizeLinear");
    if (!node || !qd_dtype_is_8bit(qd_codes_dtype(node)) || node->inputs[1]->dtype != QD_F32)
        return NULL;
    int64_t asked = qd_attr_int(node, "output_dtype", QD_UNTYPED);
    return qd_attr_int(node, "block_size", 0) == 0 && (asked == QD_UNTYPED || asked == QD_F32) ? node : NULL;
}

static bool has_one_scale(const qd_node *dequantizer)
{
    const qd_tensor *scale = qd_value_constant(dequantizer->inputs[1]);
    return scale ? qd_tensor_count(scale) == 1 : dequantizer->inputs[1]->rank == 0;
}

static int64_t column_axis(const qd_node *product, const qd_value *weights)
{
    if (qd_node_is(product, "ConvTranspose")) {
        /* Where each group is one filter of one channel, its first axis counts the filters too. */
        const qd_shape *shape = &weights->constant.shape;
        return !(shape->rank > 1 && shape->dims[0] == qd_attr_int(product, "group", 1) && shape->dims[1] == 1);
    }
    return qd_node_is(product, "Conv") || qd_attr_int(product, "transB", 0) ? 0 : weights->rank - 1;
}

static bool scales_by_column(const qd_node *dequantizer, const qd_node *product)
{
    int rank = dequantizer->inputs[0]->rank;
    int64_t axis = qd_attr_int(dequantizer, "axis", 1);
    return rank >= 2 && (axis < 0 ? axis + rank : axis) == column_axis(product, dequantizer->inputs[0]);
}

const qd_node *qd_first_dequantizer(const qd_node *product)
{
    const qd_node *node = dequantizer_of(product->inputs[0]);
    return node && has_one_scale(node) ? node : NULL;
}

const qd_node *qd_second_dequantizer(const qd_node *product)
{
    const qd_node *node = dequantizer_of(product->inputs[1]);
    return node && (has_one_scale(node) || scales_by_column(node, product)) ? node : NULL;
}

qd_node *qd_build_copy(const qd_builder *builder, const qd_node *node)
{
    qd_node *copy = qd_build_node(builder, node->op, node->inputs, node->input_count);
    qd_attr_copy_all(copy, node);
    if (copy)
        copy->name = node->name;
    return copy;
}
