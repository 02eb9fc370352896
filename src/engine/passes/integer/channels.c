/* Before a depthwise convolution NNCF gives activations a scale for each channel, which is sound since no sum mixes
 * channels. If they share a zero point, they are codes of scale 1, divided before and multiplied after. */
#include "base/numbers.h"
#include "engine/passes/integer/operands.h"
#include "engine/passes/integer/steps.h"
#include "engine/passes/qdq.h"
#include "graph/attr.h"
#include "graph/pattern.h"
#include "ops/quantized/integer_product.h"

enum {
    PRODUCT = 1
};

typedef struct channel_coding {
    qd_value *scales;
    size_t channels;
    int rank;
    qd_dtype dtype;
    qd_coding steps; /* Of scale 1. */
} channel_coding;

static float scale_of(const channel_coding *coding, size_t channel)
{
    return ((const float *)coding->scales->constant.data)[channel];
}

static bool find_channel_coding(const qd_node *node, channel_coding *coding)
{
    const qd_tensor *scales = qd_value_constant(node->inputs[1]);
    const qd_tensor *zero_points = qd_value_constant(qd_node_input(node, 2));
    const qd_value *input = node->inputs[0];
    int64_t axis = qd_attr_int(node, "axis", 1);
    const qd_value *reals = qd_node_is(node, "QuantizeLinear") ? input : node->outputs[0];
    if (qd_value_constant(input) || input->rank < 3 || (axis != 1 && axis != 1 - input->rank) ||
        reals->dtype != QD_F32 || qd_attr_int(node, "block_size", 0) != 0 || !qd_dtype_is_8bit(qd_codes_dtype(node)))
        return false;
    if (!scales || scales->dtype != QD_F32 || scales->shape.rank != 1 || scales->shape.dims[0] < 2 ||
        (qd_node_input(node, 2) && !(zero_points && qd_shape_equal(&zero_points->shape, &scales->shape))))
        return false;

    int32_t zero_point = zero_points ? (int32_t)qd_tensor_int(zero_points, 0) : 0;
    *coding = (channel_coding){node->inputs[1], qd_tensor_count(scales), input->rank, qd_codes_dtype(node),
                               qd_coding_of(1, zero_point, qd_codes_dtype(node) == QD_I8)};
    for (size_t i = 0; i < coding->channels; i++)
        if (!isnormal(scale_of(coding, i)) || scale_of(coding, i) < 0 ||
            (zero_points && qd_tensor_int(zero_points, i) != zero_point))
            return false;
    return true;
}

static qd_value *build_zero_point(const qd_builder *b, const channel_coding *coding)
{
    uint8_t byte = (uint8_t)coding->steps.zero_point ^ coding->steps.flip;
    return qd_build_constant(b, "zero_point", coding->dtype, QD_SCALAR_SHAPE, &byte);
}

/* A QuantizeLinear or DequantizeLinear of scale 1. */
static qd_value *build_coder(const qd_builder *b, const char *op, qd_value *input, const channel_coding *coding)
{
    qd_value *one = qd_build_float(b, 1);
    if (input)
        input->rank = coding->rank;
    return QD_BUILD(b, op, input, one, build_zero_point(b, coding));
}

/* The scales, shaped to broadcast along axis 1. */
static qd_value *build_spread_scales(const qd_builder *b, const channel_coding *coding)
{
    qd_shape shape = {.rank = coding->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 1 ? (int64_t)coding->channels : 1;
    return qd_build_constant(b, "scales", QD_F32, shape, coding->scales->constant.data);
}

static qd_value *lower_depthwise(const qd_builder *b, const qd_match *match)
{
    const qd_node *conv = match->nodes[0];
    const qd_node *left = qd_value_made_by(conv->inputs[0], "DequantizeLinear");
    const qd_node *right = qd_second_dequantizer(conv);
    const qd_tensor *weights = right ? qd_value_constant(right->inputs[0]) : NULL;
    channel_coding coding;
    if (!left || !weights || !find_channel_coding(left, &coding) || weights->shape.rank != coding.rank ||
        weights->shape.dims[0] != (int64_t)coding.channels || weights->shape.dims[1] != 1 ||
        qd_attr_int(conv, "group", 1) != (int64_t)coding.channels || right->inputs[1]->rank > 1)
        return NULL;

    qd_value *roles[QD_PRODUCT_ROLES] = {
        [QD_A] = left->inputs[0],
        [QD_B] = right->inputs[0],
        [QD_B_ZERO_POINT] = qd_node_input(right, 2),
        [QD_BIAS] = qd_node_input(conv, 2),
    };
    roles[QD_A_SCALE] = qd_build_float(b, 1);
    roles[QD_A_ZERO_POINT] = build_zero_point(b, &coding);
    roles[QD_B_SCALE] = QD_BUILD(b, "Mul", right->inputs[1], coding.scales);
    qd_node *product = qd_build_node(b, "quantd:IntegerConv", roles, QD_PRODUCT_ROLES);
    qd_attr_copy_all(product, conv);
    if (product)
        product->name = b->stem;
    return qd_node_output(product, 0);
}

/* The bounds in steps; false unless they come to the same codes in every channel. */
static bool clamp_in_steps(const channel_coding *coding, qd_range *bounds)
{
    qd_coding first = {0};
    for (size_t i = 0; i < coding->channels; i++) {
        qd_coding own = coding->steps;
        own.scale = scale_of(coding, i);
        own = qd_coding_clamped(own, bounds->low, bounds->high);
        first = i == 0 ? own : first;
        if (own.low != first.low || own.high != first.high)
            return false;
    }
    *bounds = (qd_range){(float)(first.low - first.zero_point), (float)(first.high - first.zero_point)};
    return true;
}

static qd_value *divide_in_product(const qd_builder *b, const qd_match *match)
{
    const qd_node *conv = match->values[PRODUCT]->producer;
    const qd_shape *weights = &conv->inputs[QD_B]->constant.shape;
    channel_coding coding;
    qd_range bounds = {-INFINITY, INFINITY};
    if (b->graph->arena.failed || !find_channel_coding(match->nodes[0], &coding) || weights->rank < 3 ||
        weights->dims[0] != (int64_t)coding.channels || conv->inputs[QD_B_SCALE]->rank > 1 ||
        (match->nodes[1] != conv && !qd_constant_clamp(match->nodes[1], &bounds)) || !clamp_in_steps(&coding, &bounds))
        return NULL;

    qd_value *scales = QD_BUILD(b, "Div", conv->inputs[QD_B_SCALE], coding.scales);
    qd_value *bias = qd_node_input(conv, QD_BIAS) ? QD_BUILD(b, "Div", conv->inputs[QD_BIAS], coding.scales) : NULL;
    qd_node *divided = qd_build_copy(b, conv);
    qd_node_set_input(divided, QD_B_SCALE, scales);
    qd_node_set_input(divided, QD_BIAS, bias);
    qd_value *low = qd_build_float(b, bounds.low);
    qd_value *steps = QD_BUILD(b, "Clip", qd_node_output(divided, 0), low, qd_build_float(b, bounds.high));
    return build_coder(b, "QuantizeLinear", steps, &coding);
}

/* These two are no less work, but they leave operators that need no change of layout and have vector kernels. */

static qd_value *split_quantize(const qd_builder *b, const qd_match *match)
{
    channel_coding coding;
    if (!find_channel_coding(match->nodes[0], &coding))
        return NULL;
    qd_value *steps = QD_BUILD(b, "Div", match->nodes[0]->inputs[0], build_spread_scales(b, &coding));
    return build_coder(b, "QuantizeLinear", steps, &coding);
}

static qd_value *split_dequantize(const qd_builder *b, const qd_match *match)
{
    channel_coding coding;
    if (!find_channel_coding(match->nodes[0], &coding))
        return NULL;
    qd_value *steps = build_coder(b, "DequantizeLinear", match->nodes[0]->inputs[0], &coding);
    if (steps)
        steps->rank = coding.rank;
    return QD_BUILD(b, "Mul", steps, build_spread_scales(b, &coding));
}

#define CONV QD_OP_AS(PRODUCT, "quantd:IntegerConv", QD_ETC)

static const qd_rule into_products[] = {
    {QD_OP("Conv", QD_ETC), lower_depthwise},
    {QD_QUANTIZED(CONV), divide_in_product},
    {QD_QUANTIZED(QD_OP("Relu", CONV)), divide_in_product},
    {QD_QUANTIZED(QD_OP("Clip", CONV, QD_ETC)), divide_in_product},
};

static const qd_rule the_rest[] = {
    {QD_OP("QuantizeLinear", QD_ETC), split_quantize},
    {QD_OP("DequantizeLinear", QD_ETC), split_dequantize},
};

void qd_lower_channel_scales(qd_graph *graph)
{
    qd_rewrite(graph, into_products, QD_COUNT(into_products));
    qd_rewrite(graph, the_rest, QD_COUNT(the_rest));
}
