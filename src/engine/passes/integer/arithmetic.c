/* Sums, elementwise products and averages that go from codes to codes. */
#include "base/numbers.h"
#include "engine/passes/integer/steps.h"
#include "engine/passes/qdq.h"
#include "graph/attr.h"
#include "graph/pattern.h"
#include "ops/quantized/code_arithmetic.h"
#include "ops/quantized/lookup.h"
#include "ops/shared/common.h"

enum {
    X = 1,
    RESULT,
    GAINS,
};

static qd_value *lower_pair(const qd_builder *b, const qd_match *match)
{
    const qd_node *node = match->values[RESULT]->producer;
    const qd_node *clamp = match->nodes[1] == node ? NULL : match->nodes[1];
    const qd_node *left = node->inputs[0]->producer;
    const qd_node *right = node->inputs[1]->producer;
    qd_coded_sum codings;
    qd_range bounds = {-INFINITY, INFINITY};
    if (!qd_constant_coding(left, "DequantizeLinear", &codings.a) ||
        !qd_constant_coding(right, "DequantizeLinear", &codings.b) ||
        !qd_constant_coding(match->nodes[0], "QuantizeLinear", &codings.sum) ||
        (clamp && !qd_constant_clamp(clamp, &bounds)))
        return NULL;

    codings.sum = qd_coding_clamped(codings.sum, bounds.low, bounds.high);
    if (qd_node_is(node, "Sub"))
        codings.b.scale = -codings.b.scale;
    const char *op = qd_node_is(node, "Mul") ? "quantd:MulCodes" : "quantd:AddCodes";
    qd_node *lowered = QD_BUILD_NODE(b, op, left->inputs[0], right->inputs[0]);
    qd_coded_sum_set(lowered, &codings);
    return qd_node_output(lowered, 0);
}

/* Smoothing leaves a multiplication for each channel before a QuantizeLinear. */
static qd_value *fuse_gains(const qd_builder *b, const qd_match *match)
{
    const qd_node *quantize = match->nodes[0];
    const qd_tensor *gains = &match->values[GAINS]->constant;
    qd_coding coding;
    if (!qd_constant_coding(quantize, "QuantizeLinear", &coding) || !qd_node_input(quantize, 2) ||
        gains->dtype != QD_F32 || gains->shape.rank != 1 || gains->shape.dims[0] < 2)
        return NULL;
    return QD_BUILD(b, "quantd:ScaledQuantize", match->values[X], quantize->inputs[1], quantize->inputs[2],
                    match->values[GAINS]);
}

/* Whether a ReduceMean is a GlobalAveragePool. Below four axes it is more likely a sequence's than an image's. */
static bool averages_pixels(const qd_node *mean)
{
    const qd_tensor *list = qd_value_constant(qd_node_input(mean, 1));
    int rank = mean->inputs[0]->rank;
    if (rank < 4 || !list || list->dtype != QD_I64 || qd_tensor_count(list) != (size_t)rank - 2)
        return false;
    qd_shape given = {.rank = rank - 2};
    for (int i = 0; i < given.rank; i++)
        given.dims[i] = qd_tensor_int(list, (size_t)i);
    qd_axes axes;
    qd_error invalid;
    return qd_resolve_axes(&given, rank, &axes, &invalid) == QD_OK && !axes.has[0] && !axes.has[1];
}

/* From int8 to uint8 or back, with the zero point moved to match. */
static qd_value *build_sign_change(const qd_builder *b, qd_value *codes, qd_dtype from)
{
    uint8_t table[QD_TABLE_BYTES];
    for (size_t code = 0; code < QD_TABLE_BYTES; code++)
        table[code] = (uint8_t)(code ^ 0x80);
    return qd_build_lookup(b, codes, from, from == QD_U8 ? QD_I8 : QD_U8, table);
}

static qd_value *lower_average(const qd_builder *b, const qd_match *match)
{
    const qd_node *quantize = match->nodes[0];
    const qd_node *average = match->nodes[1];
    const qd_node *dequantize = average->inputs[0]->producer;
    qd_coding from;
    qd_coding to;
    if (!qd_constant_coding(dequantize, "DequantizeLinear", &from) ||
        !qd_constant_coding(quantize, "QuantizeLinear", &to) ||
        (qd_node_is(average, "ReduceMean") && !averages_pixels(average)))
        return NULL;

    /* These pools keep the type of their codes. */
    qd_dtype dtype = qd_codes_dtype(dequantize);
    qd_value *zero_point =
        qd_build_constant(b, "zero_point", dtype, QD_SCALAR_SHAPE, &(uint8_t){(uint8_t)to.zero_point ^ from.flip});
    bool is_global = !qd_node_is(average, "AveragePool");
    qd_node *pool = QD_BUILD_NODE(
        b, is_global ? "com.microsoft:QLinearGlobalAveragePool" : "com.microsoft:QLinearAveragePool",
        dequantize->inputs[0], dequantize->inputs[1], qd_node_input(dequantize, 2), quantize->inputs[1], zero_point);
    if (!pool)
        return NULL;
    if (!is_global)
        qd_attr_copy_all(pool, average);
    qd_value *codes = pool->outputs[0];
    codes->rank = average->inputs[0]->rank;
    if (!qd_attr_int(average, "keepdims", 1))
        codes = QD_BUILD(b, "Flatten", codes);
    return from.flip == to.flip ? codes : build_sign_change(b, codes, dtype);
}

#define THE(op) QD_OP_AS(RESULT, op, QD_ETC)

static const qd_rule rules[] = {
    {QD_QUANTIZED(THE("Add")), lower_pair},
    {QD_QUANTIZED(QD_OP("Relu", THE("Add"))), lower_pair},
    {QD_QUANTIZED(QD_OP("Clip", THE("Add"), QD_ETC)), lower_pair},
    {QD_QUANTIZED(THE("Sub")), lower_pair},
    {QD_QUANTIZED(THE("Mul")), lower_pair},
    {QD_QUANTIZED(QD_OP("Relu", THE("Mul"))), lower_pair},
    {QD_QUANTIZED(QD_OP("Mul", QD_ANY(X), QD_CONSTANT(GAINS))), fuse_gains},
    {QD_QUANTIZED(THE("AveragePool")), lower_average},
    {QD_QUANTIZED(THE("GlobalAveragePool")), lower_average},
    {QD_QUANTIZED(THE("ReduceMean")), lower_average},
};

void qd_lower_arithmetic(qd_graph *graph)
{
    qd_rewrite(graph, rules, QD_COUNT(rules));
}
