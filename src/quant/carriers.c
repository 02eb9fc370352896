#include "quant/carriers.h"

#include <string.h>

#include "graph/attr.h"
#include "graph/pattern.h"
#include "ops/registry.h"

#define IS_ANY_OF(node, ...) qd_node_is_among(node, QD_OPS(__VA_ARGS__))

static bool has_text(const qd_node *node, const char *attribute, const char *fallback, const char *text)
{
    return strcmp(qd_attr_string(node, attribute, fallback), text) == 0;
}

/* Every range holds 0, so padding with it needs no new code. */
static bool moves_elements(const qd_node *node)
{
    float fill;
    if (qd_node_is(node, "Pad"))
        return !qd_node_input(node, 2) || (qd_value_is_number(node->inputs[2], &fill) && fill == 0);
    if (qd_node_is(node, "Resize"))
        return has_text(node, "mode", "nearest", "nearest") &&
               !has_text(node, "coordinate_transformation_mode", "", "tf_crop_and_resize");
    return qd_node_is(node, "Split") || (qd_node_has_flags(node, QD_OP_KEEPS_SCALE) && node->output_count == 1);
}

qd_carrier qd_carrier_of(const qd_node *node)
{
    if (moves_elements(node))
        return QD_CARRIES_SAME_CODES;
    if (IS_ANY_OF(node, "Concat", "AveragePool", "GlobalAveragePool") && !qd_is_fragile_pool(node))
        return QD_CARRIES_NEW_CODES;
    if (qd_node_is(node, "Add"))
        return QD_CARRIES_SUMS;
    if (qd_node_is(node, "Mul"))
        return QD_CARRIES_PRODUCTS;
    /* None of these is so steep as to make much of a rounding error, as Exp or Reciprocal could. */
    if (IS_ANY_OF(node, "Relu", "Clip", "LeakyRelu", "Elu", "Selu", "Celu", "Sigmoid", "Tanh", "HardSigmoid",
                  "HardSwish", "Swish", "Gelu", "Erf", "Mish", "Softplus", "Softsign", "Sub", "Neg"))
        return QD_CARRIES_FUNCTION;
    return qd_node_is(node, "Div") && qd_value_constant(node->inputs[1]) ? QD_CARRIES_FUNCTION : QD_CARRIES_NOTHING;
}

bool qd_is_clamp(const qd_node *node)
{
    return IS_ANY_OF(node, "Relu", "Clip");
}

bool qd_passes_elements(const qd_node *node)
{
    return qd_is_clamp(node) || qd_node_is(node, "Concat") || moves_elements(node);
}

bool qd_keeps_channels(const qd_node *node)
{
    return IS_ANY_OF(node, "MaxPool", "GlobalMaxPool", "Resize", "Pad", "Split", "Slice");
}

bool qd_reads_shapes_only(const qd_node *node)
{
    return qd_node_has_flags(node, QD_OP_READS_SHAPES_ONLY);
}

bool qd_is_fragile_pool(const qd_node *node)
{
    return qd_node_is(node, "AveragePool") && (qd_attr_find(node, "dilations") || qd_attr_int(node, "ceil_mode", 0));
}

bool qd_only_reshapes(const qd_node *node)
{
    return IS_ANY_OF(node, "Reshape", "Flatten", "Squeeze", "Unsqueeze");
}

static bool pads_channels(const qd_node *pad)
{
    const qd_tensor *amounts = qd_value_constant(qd_node_input(pad, 1));
    size_t rank = amounts ? qd_tensor_count(amounts) / 2 : 0;
    return rank < 2 || qd_node_input(pad, 3) || qd_tensor_int(amounts, 1) != 0 || qd_tensor_int(amounts, rank + 1) != 0;
}

bool qd_averages_space(const qd_node *node)
{
    if (!qd_node_is(node, "ReduceMean"))
        return qd_node_is(node, "GlobalAveragePool");
    size_t count;
    const int64_t *listed = qd_attr_ints(node, "axes", &count);
    const qd_tensor *given = qd_value_constant(qd_node_input(node, 1));
    int rank = node->inputs[0]->rank;
    count = given ? qd_tensor_count(given) : count;
    for (size_t i = 0; i < count; i++) {
        int64_t axis = given ? qd_tensor_int(given, i) : listed[i];
        if ((axis < 0 ? axis + rank : axis) < 2)
            return false;
    }
    return rank > 2 && count == (size_t)rank - 2;
}

bool qd_passes_channel_scales(const qd_node *node)
{
    if (qd_node_is(node, "Pad"))
        return moves_elements(node) && !pads_channels(node);
    if (qd_node_is(node, "Resize"))
        return !has_text(node, "coordinate_transformation_mode", "", "tf_crop_and_resize");
    if (qd_node_is(node, "MaxPool"))
        return node->output_count == 1;
    return qd_averages_space(node) || IS_ANY_OF(node, "Relu", "LeakyRelu", "PRelu", "AveragePool", "GlobalMaxPool");
}
