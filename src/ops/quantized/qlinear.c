/* The operators that ONNX Runtime's quantizer writes outside the default domain, each defined by what it stands for. */
#include "base/numbers.h"
#include "ops/composite.h"
#include "ops/quantized/integer_product.h"
#include "ops/registry.h"
#include "ops/shared/common.h"

static qd_value *with_rank(qd_value *value, int rank)
{
    if (value)
        value->rank = rank;
    return value;
}

/* The operand whose codes, scale and zero point start at this slot. */
static qd_value *dequantized(const qd_builder *b, const qd_node *node, size_t slot)
{
    qd_value *codes = node->inputs[slot];
    qd_value *values = QD_BUILD(b, "DequantizeLinear", codes, node->inputs[slot + 1], qd_node_input(node, slot + 2));
    return with_rank(values, codes->rank);
}

/* By the scale at this slot and the zero point after it. Without that, the codes are of the first input's type. */
static qd_value *quantized(const qd_builder *b, const qd_node *node, size_t slot, qd_value *values)
{
    qd_value *zero_point = qd_node_input(node, slot + 1);
    qd_dtype dtype = node->inputs[0]->dtype;
    if (!zero_point) {
        bool is_known = qd_dtype_is_8bit(dtype);
        zero_point = qd_build_constant(b, "zero", is_known ? dtype : QD_U8, QD_SCALAR_SHAPE, &(uint8_t){0});
        zero_point = is_known ? zero_point : QD_BUILD(b, "CastLike", zero_point, node->inputs[0]);
    }
    const qd_value *output = qd_node_output(node, 0);
    return QD_BUILD(b, "QuantizeLinear", with_rank(values, output ? output->rank : -1), node->inputs[slot], zero_point);
}

/* A QLinear operator, and the one that it applies to the dequantized values. */
typedef struct qlinear {
    qd_composite composite;
    const char *plain;
} qlinear;

static const char *plain_op(const qd_node *node)
{
    return ((const qlinear *)qd_op_find(node->op)->variant)->plain;
}

static qd_value *expand_coder(const qd_builder *b, const qd_node *node)
{
    qd_node *plain = qd_build_node(b, plain_op(node), node->inputs, node->input_count);
    qd_attr_copy_all(plain, node);
    return qd_node_output(plain, 0);
}

static qd_value *expand_unary(const qd_builder *b, const qd_node *node)
{
    qd_node *plain = QD_BUILD_NODE(b, plain_op(node), dequantized(b, node, 0));
    qd_attr_copy_all(plain, node);
    return quantized(b, node, 3, qd_node_output(plain, 0));
}

static qd_value *expand_binary(const qd_builder *b, const qd_node *node)
{
    qd_value *left = dequantized(b, node, 0);
    return quantized(b, node, 6, QD_BUILD(b, plain_op(node), left, dequantized(b, node, 3)));
}

static qd_value *expand_where(const qd_builder *b, const qd_node *node)
{
    qd_value *chosen = dequantized(b, node, 1);
    return quantized(b, node, 7, QD_BUILD(b, "Where", node->inputs[0], chosen, dequantized(b, node, 4)));
}

static qd_value *expand_concat(const qd_builder *b, const qd_node *node)
{
    qd_node *concat = QD_BUILD_NODE(b, "Concat", dequantized(b, node, 2));
    if (!concat)
        return NULL;
    qd_builder earlier = {b->graph, concat, b->stem};
    for (size_t part = 1; 2 + 3 * part < node->input_count; part++)
        qd_node_set_input(concat, part, dequantized(&earlier, node, 2 + 3 * part));
    qd_attr_copy_all(concat, node);
    return quantized(b, node, 0, concat->outputs[0]);
}

/* Before opset 13, Softmax took every axis from `axis` on as one. */
static qd_value *expand_softmax(const qd_builder *b, const qd_node *node)
{
    int64_t axis = qd_attr_int(node, "axis", -1);
    bool flattens =
        qd_attr_int(node, "opset", 0) < 13 && axis != -1 && !(axis >= 0 && axis == node->inputs[0]->rank - 1);
    qd_value *values = dequantized(b, node, 0);
    qd_node *first = QD_BUILD_NODE(b, flattens ? "Flatten" : "Softmax", values);
    qd_attr_set_int(first, "axis", axis);
    values = qd_node_output(first, 0);
    if (flattens) {
        values = QD_BUILD(b, "Softmax", values);
        qd_node *reshape = QD_BUILD_NODE(b, "Reshape", values, QD_BUILD(b, "Shape", node->inputs[0]));
        qd_attr_set_int(reshape, "allowzero", 1);
        values = qd_node_output(reshape, 0);
    }
    return quantized(b, node, 3, values);
}

static qd_value *expand_mean(const qd_builder *b, const qd_node *node)
{
    size_t count;
    const int64_t *axes = qd_attr_ints(node, "axes", &count);
    qd_value *values = dequantized(b, node, 0);
    qd_node *mean = QD_BUILD_NODE(b, "ReduceMean", values, qd_build_ints(b, axes, count));
    qd_attr_set_int(mean, "keepdims", qd_attr_int(node, "keepdims", 1));
    return quantized(b, node, 3, qd_node_output(mean, 0));
}

/* The addend is at the scale of the sums, so `alpha` multiplies it too. */
static qd_value *expand_gemm(const qd_builder *b, const qd_node *node)
{
    enum {
        ADDEND = 6,
        Y_SCALE
    };
    qd_value *operands[3] = {dequantized(b, node, QD_A)};
    operands[1] = dequantized(b, node, QD_B);
    qd_attr_set_int(operands[1] ? operands[1]->producer : NULL, "axis", !qd_attr_int(node, "transB", 0));
    if (qd_node_input(node, ADDEND)) {
        qd_value *addend = qd_build_cast(b, node->inputs[ADDEND], QD_F32);
        qd_value *scales = QD_BUILD(b, "Mul", node->inputs[QD_A_SCALE], node->inputs[QD_B_SCALE]);
        operands[2] = QD_BUILD(b, "Mul", addend, scales);
    }
    qd_node *gemm = qd_build_node(b, "Gemm", operands, QD_COUNT(operands));
    qd_attr_copy_all(gemm, node);
    qd_attr_set_float(gemm, "beta", qd_attr_float(node, "alpha", 1));
    qd_value *product = qd_node_output(gemm, 0);
    return qd_node_input(node, Y_SCALE) ? quantized(b, node, Y_SCALE, product) : product;
}

static qd_value *as_float32(const qd_builder *b, qd_value *value)
{
    return value->dtype == QD_F32 ? value : qd_build_cast(b, value, QD_F32);
}

static qd_value *build_product(const qd_builder *b, qd_value *roles[QD_Y_SCALE], qd_value *bias)
{
    qd_value *scales = roles[QD_B_SCALE];
    roles[QD_B_SCALE] = as_float32(b, scales);
    qd_value *product = qd_node_output(qd_build_node(b, "quantd:IntegerMatMul", roles, QD_Y_SCALE), 0);
    if (scales->dtype != QD_F32)
        product = QD_BUILD(b, "CastLike", product, scales);
    return bias ? QD_BUILD(b, "Add", product, bias) : product;
}

static qd_value *expand_to_float(const qd_builder *b, const qd_node *node)
{
    qd_value *const *in = node->inputs;
    qd_value *roles[] = {in[0], in[2], qd_node_input(node, 4), in[1], in[3], qd_node_input(node, 5)};
    return build_product(b, roles, qd_node_input(node, 6));
}

static qd_value *expand_dynamic(const qd_builder *b, const qd_node *node)
{
    qd_value *roles[] = {NULL, NULL, NULL, node->inputs[1], node->inputs[2], qd_node_input(node, 3)};
    qd_node *quantize = qd_node_create(b->graph, "DynamicQuantizeLinear", 1, 3, b->before);
    qd_node_set_input(quantize, 0, node->inputs[0]);
    for (size_t role = QD_A; role < QD_B; role++) {
        roles[role] = qd_build_value(b, "dynamic");
        qd_node_set_output(quantize, role, roles[role]);
    }
    return build_product(b, roles, qd_node_input(node, 4));
}

/* Zero points may be omitted, though they come before inputs that may not. */
static qd_status check_triples(const qd_node *node, qd_error *err)
{
    size_t y_scale = qd_op_find(node->op)->inputs.most - 2;
    for (size_t slot = 0; slot <= y_scale; slot++)
        if (slot % 3 != 2 && !qd_node_input(node, slot))
            return qd_fail(err, QD_INVALID_MODEL, "input %zu may not be omitted", slot);
    return qd_check_flag(node, "keepdims", err);
}

static qd_status check_concat(const qd_node *node, qd_error *err)
{
    if (node->input_count % 3 != 2)
        return qd_fail(err, QD_INVALID_MODEL, "each input must come with a scale and a zero point");
    return QD_OK;
}

static qd_status check_gemm(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_flag(node, "transA", err));
    return qd_check_flag(node, "transB", err);
}

#define COMPOSITE(op_name, expand, plain, ...)                                                             \
    {                                                                                                      \
        .name = "com.microsoft:" op_name, .outputs = {1, 1}, .variant = &(const qlinear){{expand}, plain}, \
        .infer = qd_composite_infer, .run = qd_composite_run, __VA_ARGS__                                  \
    }
#define ONE_OPERAND .inputs = {2, 5}, .check = check_triples
#define TWO_OPERANDS .inputs = {2, 8}, .check = check_triples

static const qd_op ops[] = {
    COMPOSITE("QuantizeLinear", expand_coder, "QuantizeLinear", .inputs = {2, 3}, .attributes = "axis:int",
              .flags = QD_OP_TAKES_SMALL_TYPES),
    /* The first flag keeps quantized weights from being folded before it has been expanded. */
    COMPOSITE("DequantizeLinear", expand_coder, "DequantizeLinear", .inputs = {2, 3}, .attributes = "axis:int",
              .flags = QD_OP_HAS_EFFECTS | QD_OP_TAKES_SMALL_TYPES),
    COMPOSITE("QLinearAdd", expand_binary, "Add", TWO_OPERANDS),
    COMPOSITE("QLinearMul", expand_binary, "Mul", TWO_OPERANDS),
    COMPOSITE("QLinearSigmoid", expand_unary, "Sigmoid", ONE_OPERAND),
    COMPOSITE("QLinearLeakyRelu", expand_unary, "LeakyRelu", ONE_OPERAND, .attributes = "alpha:float"),
    COMPOSITE("QLinearSoftmax", expand_softmax, NULL, ONE_OPERAND, .attributes = "axis:int opset:int!"),
    COMPOSITE("QLinearReduceMean", expand_mean, NULL, ONE_OPERAND, .attributes = "axes:ints! keepdims:int!"),
    COMPOSITE("QLinearWhere", expand_where, NULL, .inputs = {9, 9}),
    COMPOSITE("QLinearConcat", expand_concat, NULL, .inputs = {5, QD_VARIADIC}, .attributes = "axis:int!",
              .check = check_concat),
    COMPOSITE("QGemm", expand_gemm, NULL, .inputs = {6, 9}, .attributes = "alpha:float transA:int transB:int",
              .check = check_gemm),
    COMPOSITE("MatMulIntegerToFloat", expand_to_float, NULL, .inputs = {4, 7}),
    COMPOSITE("DynamicQuantizeMatMul", expand_dynamic, NULL, .inputs = {3, 5}),
};

const qd_op_family qd_ops_qlinear = {ops, QD_COUNT(ops)};
