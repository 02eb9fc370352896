/* Matrix products and convolutions of quantized operands. */
#include "base/numbers.h"
#include "engine/passes/integer/operands.h"
#include "engine/passes/integer/steps.h"
#include "engine/passes/qdq.h"
#include "graph/attr.h"
#include "graph/pattern.h"
#include "ops/quantized/integer_product.h"

#define MATMUL "quantd:IntegerMatMul"
#define CONV "quantd:IntegerConv"
#define CONV_TRANSPOSE "quantd:IntegerConvTranspose"

enum {
    PRODUCT = 1,
    CAST,
    A_SCALE,
    B_SCALE,
    BIAS,
};

static qd_node *build_product(const qd_builder *b, const char *op, qd_value *const roles[QD_PRODUCT_ROLES])
{
    qd_node *product = qd_build_node(b, op, roles, QD_PRODUCT_ROLES);
    if (product)
        product->name = b->stem;
    return product;
}

/* Gemm's options become nodes of their own, which are folded or absorbed in the usual cases. */
static qd_value *lower_gemm(const qd_builder *b, const qd_node *gemm, qd_value *roles[QD_PRODUCT_ROLES])
{
    if (qd_attr_int(gemm, "transA", 0)) {
        if (roles[QD_A]->rank != 2)
            return NULL;
        roles[QD_A] = QD_BUILD(b, "Transpose", roles[QD_A]);
    }
    if (qd_attr_int(gemm, "transB", 0))
        roles[QD_B] = QD_BUILD(b, "Transpose", roles[QD_B]);
    roles[QD_A_SCALE] = qd_build_times(b, roles[QD_A_SCALE], qd_attr_float(gemm, "alpha", 1));
    qd_value *product = qd_node_output(build_product(b, MATMUL, roles), 0);
    qd_value *addend = qd_node_input(gemm, 2);
    float beta = qd_attr_float(gemm, "beta", 1);
    return addend && beta != 0 ? QD_BUILD(b, "Add", product, qd_build_times(b, addend, beta)) : product;
}

static qd_value *lower_product(const qd_builder *b, const qd_match *match)
{
    const qd_node *node = match->nodes[0];
    const qd_node *left = qd_first_dequantizer(node);
    const qd_node *right = qd_second_dequantizer(node);
    if (!left || !right)
        return NULL;

    qd_value *roles[QD_PRODUCT_ROLES] = {0};
    for (size_t slot = 0; slot < 3; slot++) {
        roles[QD_A + slot] = qd_node_input(left, slot);
        roles[QD_B + slot] = qd_node_input(right, slot);
    }
    if (qd_node_is(node, "Gemm"))
        return lower_gemm(b, node, roles);
    roles[QD_BIAS] = qd_node_input(node, 2);
    const char *op = qd_node_is(node, "MatMul") ? MATMUL : qd_node_is(node, "Conv") ? CONV : CONV_TRANSPOSE;
    qd_node *product = build_product(b, op, roles);
    qd_attr_copy_all(product, node);
    return qd_node_output(product, 0);
}

/* Whether a float32 constant broadcasts along just this axis, counted from the end, of a result of this rank. */
static bool lies_along(const qd_value *value, int from_end, int rank, int64_t size)
{
    const qd_tensor *vector = qd_value_constant(value);
    if (!vector || vector->dtype != QD_F32 || vector->shape.rank > rank || vector->shape.rank < from_end)
        return false;
    return vector->shape.dims[vector->shape.rank - from_end] == size && qd_tensor_count(vector) == (size_t)size;
}

static bool is_scalar(const qd_value *value)
{
    const qd_node *dynamic = qd_value_made_by(value, "DynamicQuantizeLinear");
    return dynamic ? dynamic->outputs[1] == value : value->rank == 0 && value->dtype == QD_F32;
}

static bool scales_columns_of(const qd_node *sums, const qd_value *scales)
{
    const qd_tensor *weights = qd_value_constant(sums->inputs[1]);
    if (is_scalar(scales))
        return true;
    if (!weights || weights->shape.rank < 2)
        return false;
    int rank = weights->shape.rank;
    if (qd_node_is(sums, "ConvInteger"))
        return lies_along(scales, 1, rank, 1) || lies_along(scales, rank - 1, rank, weights->shape.dims[0]);
    return rank == 2 && (lies_along(scales, 1, 1, 1) || lies_along(scales, 1, 1, weights->shape.dims[1]));
}

/* The sums of MatMulInteger or ConvInteger, cast and multiplied by B's scales, and perhaps by A's with them. */
static qd_value *lower_scaled_sums(const qd_builder *b, const qd_match *match)
{
    qd_value *const *v = match->values;
    const qd_node *sums = v[PRODUCT]->producer;
    if (qd_attr_int(v[CAST]->producer, "to", 0) != QD_F32 || (v[A_SCALE] && !is_scalar(v[A_SCALE])) ||
        !scales_columns_of(sums, v[B_SCALE]))
        return NULL;

    qd_value *a_scale = v[A_SCALE] ? v[A_SCALE] : qd_build_float(b, 1);
    qd_value *roles[QD_PRODUCT_ROLES] = {
        sums->inputs[0], a_scale, qd_node_input(sums, 2), sums->inputs[1], v[B_SCALE], qd_node_input(sums, 3),
    };
    qd_builder named = {b->graph, b->before, qd_node_label(sums)};
    qd_node *product = build_product(&named, qd_node_is(sums, "ConvInteger") ? CONV : MATMUL, roles);
    qd_attr_copy_all(product, sums);
    return qd_node_output(product, 0);
}

/* Some exporters, and dynamic quantization, add a convolution's bias in a node of its own. */
static qd_value *absorb_bias(const qd_builder *b, const qd_match *match)
{
    const qd_node *conv = match->values[PRODUCT]->producer;
    const qd_shape *weights = &conv->inputs[QD_B]->constant.shape;
    int64_t filters = weights->dims[0];
    if (weights->rank < 3 || qd_node_input(conv, QD_BIAS) || qd_node_input(conv, QD_Y_SCALE) ||
        (qd_node_is(conv, CONV_TRANSPOSE) &&
         !qd_checked_mul(weights->dims[1], qd_attr_int(conv, "group", 1), &filters)) ||
        !lies_along(match->values[BIAS], weights->rank - 1, weights->rank, filters))
        return NULL;
    qd_value *bias = QD_BUILD(b, "Reshape", match->values[BIAS], qd_build_ints(b, &(int64_t){-1}, 1));
    qd_node *biased = qd_build_copy(b, conv);
    qd_node_set_input(biased, QD_BIAS, bias);
    return qd_node_output(biased, 0);
}

static qd_value *absorb_quantization(const qd_builder *b, const qd_match *match)
{
    const qd_node *quantize = match->nodes[0];
    const qd_node *conv = match->values[PRODUCT]->producer;
    qd_coding coding;
    qd_range bounds = {-INFINITY, INFINITY};
    if (!qd_constant_coding(quantize, "QuantizeLinear", &coding) || !qd_node_input(quantize, 2) ||
        qd_node_input(conv, QD_Y_SCALE) || (match->nodes[1] != conv && !qd_constant_clamp(match->nodes[1], &bounds)))
        return NULL;
    qd_node *quantized = qd_build_copy(b, conv);
    qd_activation_set(quantized, (qd_activation){.low = bounds.low, .high = bounds.high});
    qd_node_set_input(quantized, QD_Y_SCALE, quantize->inputs[1]);
    qd_node_set_input(quantized, QD_Y_ZERO_POINT, quantize->inputs[2]);
    return qd_node_output(quantized, 0);
}

/* Its quantization is split off, to be absorbed again with whatever else the QDQ form would gain. */
static qd_value *lower_qlinear(const qd_builder *b, const qd_match *match)
{
    const qd_node *node = match->nodes[0];
    const qd_tensor *zero_point = qd_value_constant(node->inputs[QD_Y_ZERO_POINT]);
    float scale;
    if (!qd_value_is_number(node->inputs[QD_Y_SCALE], &scale) || !isnormal(scale) || scale < 0 || !zero_point ||
        qd_tensor_count(zero_point) != 1 || !qd_dtype_is_8bit(zero_point->dtype))
        return NULL;
    qd_value *roles[QD_PRODUCT_ROLES] = {[QD_SUM_BIAS] = qd_node_input(node, QD_SUM_BIAS)};
    for (size_t role = QD_A; role < QD_Y_SCALE; role++)
        roles[role] = node->inputs[role];
    qd_node *product = build_product(b, qd_node_is(node, "QLinearConv") ? CONV : MATMUL, roles);
    qd_attr_copy_all(product, node);
    return QD_BUILD(b, "QuantizeLinear", qd_node_output(product, 0), node->inputs[QD_Y_SCALE],
                    node->inputs[QD_Y_ZERO_POINT]);
}

#define THE(op) QD_OP_AS(PRODUCT, op, QD_ETC)
#define SCALED(op, scales) QD_OP("Mul", QD_OP_AS(CAST, "Cast", THE(op)), scales)
#define BOTH_SCALES QD_OP("Mul", QD_ANY(A_SCALE), QD_CONSTANT(B_SCALE))

static const qd_rule rules[] = {
    {QD_OP("MatMul", QD_ETC), lower_product},
    {QD_OP("Gemm", QD_ETC), lower_product},
    {QD_OP("Conv", QD_ETC), lower_product},
    {QD_OP("ConvTranspose", QD_ETC), lower_product},
    {QD_OP("QLinearConv", QD_ETC), lower_qlinear},
    {QD_OP("QLinearMatMul", QD_ETC), lower_qlinear},
    {SCALED("MatMulInteger", BOTH_SCALES), lower_scaled_sums},
    {SCALED("MatMulInteger", QD_ANY(B_SCALE)), lower_scaled_sums},
    {SCALED("ConvInteger", BOTH_SCALES), lower_scaled_sums},
    {SCALED("ConvInteger", QD_ANY(B_SCALE)), lower_scaled_sums},
    {QD_OP("Add", THE(CONV), QD_CONSTANT(BIAS)), absorb_bias},
    {QD_OP("Add", THE(CONV_TRANSPOSE), QD_CONSTANT(BIAS)), absorb_bias},
    {QD_QUANTIZED(THE(CONV_TRANSPOSE)), absorb_quantization},
    {QD_QUANTIZED(QD_OP("Relu", THE(CONV_TRANSPOSE))), absorb_quantization},
    {QD_QUANTIZED(QD_OP("Clip", THE(CONV_TRANSPOSE), QD_ETC)), absorb_quantization},
};

void qd_lower_products(qd_graph *graph)
{
    qd_rewrite(graph, rules, QD_COUNT(rules));
}
