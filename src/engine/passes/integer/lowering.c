#include "base/numbers.h"
#include "engine/passes/passes.h"
#include "engine/passes/qdq.h"
#include "graph/attr.h"
#include "graph/pattern.h"
#include "ops/quantized/integer_product.h"
#include "ops/registry.h"

/* Products. Their results are float at first; a QuantizeLinear that follows is absorbed later. */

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

/* Scales can be applied after the sums only if they do not vary along K. */
static bool scales_by_column(const qd_node *dequantizer, const qd_node *product)
{
    int rank = dequantizer->inputs[0]->rank;
    int64_t axis = qd_attr_int(dequantizer, "axis", 1);
    bool columns_lead = qd_node_is(product, "Conv") || qd_attr_int(product, "transB", 0);
    return rank >= 2 && (axis < 0 ? axis + rank : axis) == (columns_lead ? 0 : rank - 1);
}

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
    qd_value *product = qd_node_output(build_product(b, "quantd:IntegerMatMul", roles), 0);
    qd_value *addend = qd_node_input(gemm, 2);
    float beta = qd_attr_float(gemm, "beta", 1);
    return addend && beta != 0 ? QD_BUILD(b, "Add", product, qd_build_times(b, addend, beta)) : product;
}

static qd_value *lower_product(const qd_builder *b, const qd_match *match)
{
    const qd_node *node = match->nodes[0];
    const qd_node *left = dequantizer_of(node->inputs[0]);
    const qd_node *right = dequantizer_of(node->inputs[1]);
    if (!left || !right || !has_one_scale(left) || !(has_one_scale(right) || scales_by_column(right, node)))
        return NULL;

    qd_value *roles[QD_PRODUCT_ROLES] = {0};
    for (size_t slot = 0; slot < 3; slot++) {
        roles[QD_A + slot] = qd_node_input(left, slot);
        roles[QD_B + slot] = qd_node_input(right, slot);
    }
    if (qd_node_is(node, "Gemm"))
        return lower_gemm(b, node, roles);
    roles[QD_BIAS] = qd_node_input(node, 2);
    qd_node *product =
        build_product(b, qd_node_is(node, "Conv") ? "quantd:IntegerConv" : "quantd:IntegerMatMul", roles);
    qd_attr_copy_all(product, node);
    return qd_node_output(product, 0);
}

enum {
    X = 1,
    SUMS,
    CAST,
    A_SCALE,
    B_SCALE,
    GAINS,
};

/* Dynamic quantization spells out the scaling of MatMulInteger's sums. */
static qd_value *lower_scaled_sums(const qd_builder *b, const qd_match *match)
{
    qd_value *const *v = match->values;
    const qd_node *sums = v[SUMS]->producer;
    const qd_tensor *weights = qd_value_constant(sums->inputs[1]);
    const qd_tensor *scales = &v[B_SCALE]->constant;
    if (qd_attr_int(v[CAST]->producer, "to", 0) != QD_F32 || !qd_value_made_by(v[A_SCALE], "DynamicQuantizeLinear") ||
        v[A_SCALE]->producer->outputs[1] != v[A_SCALE] || !weights || weights->shape.rank != 2 ||
        scales->shape.rank > 1)
        return NULL;
    if (qd_tensor_count(scales) != 1 && qd_tensor_count(scales) != (size_t)weights->shape.dims[1])
        return NULL;

    qd_value *roles[QD_PRODUCT_ROLES] = {
        sums->inputs[0], v[A_SCALE], qd_node_input(sums, 2), sums->inputs[1], v[B_SCALE], qd_node_input(sums, 3),
    };
    qd_builder named = {b->graph, b->before, qd_node_label(sums)};
    return qd_node_output(build_product(&named, "quantd:IntegerMatMul", roles), 0);
}

/* Sums. */

static qd_value *lower_add(const qd_builder *b, const qd_match *match)
{
    const qd_node *add = match->values[SUMS]->producer;
    const qd_node *clamp = match->nodes[1] == add ? NULL : match->nodes[1];
    const qd_node *left = add->inputs[0]->producer;
    const qd_node *right = add->inputs[1]->producer;
    qd_coded_sum codings;
    qd_range bounds = {-INFINITY, INFINITY};
    if (!qd_constant_coding(left, "DequantizeLinear", &codings.a) ||
        !qd_constant_coding(right, "DequantizeLinear", &codings.b) ||
        !qd_constant_coding(match->nodes[0], "QuantizeLinear", &codings.sum) ||
        (clamp && !qd_constant_clamp(clamp, &bounds)))
        return NULL;

    codings.sum = qd_coding_clamped(codings.sum, bounds.low, bounds.high);
    qd_node *sum = QD_BUILD_NODE(b, "quantd:AddCodes", left->inputs[0], right->inputs[0]);
    qd_coded_sum_set(sum, &codings);
    return qd_node_output(sum, 0);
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

#define QUANTIZED(value) QD_OP("QuantizeLinear", value, QD_ETC)
#define SUM QD_OP_AS(SUMS, "Add", QD_ETC)

static const qd_rule rules[] = {
    {QD_OP("MatMul", QD_ETC), lower_product},
    {QD_OP("Gemm", QD_ETC), lower_product},
    {QD_OP("Conv", QD_ETC), lower_product},
    {QD_OP("Mul", QD_OP_AS(CAST, "Cast", QD_OP_AS(SUMS, "MatMulInteger", QD_ETC)),
           QD_OP("Mul", QD_ANY(A_SCALE), QD_CONSTANT(B_SCALE))),
     lower_scaled_sums},
    {QUANTIZED(SUM), lower_add},
    {QUANTIZED(QD_OP("Relu", SUM)), lower_add},
    {QUANTIZED(QD_OP("Clip", SUM, QD_ETC)), lower_add},
    {QUANTIZED(QD_OP("Mul", QD_ANY(X), QD_CONSTANT(GAINS))), fuse_gains},
};

/* Moving codes instead of floats. */

/* If the node only moves elements, or multiplies them by a positive number: the slot that they come from, else -1.
 * Such a number is multiplied into `*factor`. */
static int passing_slot(const qd_node *node, float *factor)
{
    if (qd_node_has_flags(node, QD_OP_KEEPS_SCALE))
        return node->output_count == 1 ? 0 : -1;
    for (int slot = 0; slot < 2 && qd_node_is(node, "Mul"); slot++) {
        float number;
        const qd_value *other = node->inputs[1 - slot];
        if (other->rank == 0 && qd_value_is_number(other, &number) && number > 1e-6F && number < 1e6F) {
            *factor *= number;
            return slot;
        }
    }
    return -1;
}

/* The run of such nodes that ends in a QuantizeLinear, and has no other readers. */
typedef struct chain {
    qd_node *first;
    size_t slot; /* In which `first` reads the chain's source. */
    float factor;
} chain;

static chain trace_back(qd_node *quantize)
{
    chain found = {quantize, 0, 1};
    for (;;) {
        const qd_value *value = found.first->inputs[found.slot];
        int slot = qd_sole_element_reader(value) == found.first ? passing_slot(value->producer, &found.factor) : -1;
        if (slot < 0)
            return found;
        found.first = value->producer;
        found.slot = (size_t)slot;
    }
}

/* Makes the chain carry `codes`: its multiplications, and the QuantizeLinear itself, become identities. */
static void carry_codes(const chain *path, qd_node *quantize, qd_value *codes)
{
    qd_node *node = path->first;
    for (; node != quantize; node = qd_sole_element_reader(codes)) {
        if (qd_node_is(node, "Mul")) {
            node->op = "Identity";
            qd_node_set_input(node, 1, NULL);
        }
        qd_node_set_input(node, 0, codes);
        codes = node->outputs[0];
        codes->dtype = qd_codes_dtype(quantize);
    }
    qd_builder b = qd_builder_before(quantize);
    qd_value_supersede(quantize->outputs[0], QD_BUILD(&b, "Identity", codes));
}

/* Quantizing commutes with moving elements. Done early, it cancels a DequantizeLinear or can join an output stage. */
static void hoist(qd_node *quantize, const qd_coding *coding)
{
    chain path = trace_back(quantize);
    qd_value *source = path.first->inputs[path.slot];
    qd_coding source_coding;
    if (qd_constant_coding(source->producer, "DequantizeLinear", &source_coding)) {
        if (path.factor == 1 && qd_is_same_coding(&source_coding, coding))
            carry_codes(&path, quantize, source->producer->inputs[0]);
        return;
    }

    const qd_node *maker = source->producer;
    float scale = coding->scale / path.factor;
    bool may_absorb = qd_node_is(maker, "Add") || qd_node_is(maker, "quantd:IntegerMatMul");
    if (path.first == quantize || !may_absorb || qd_sole_element_reader(source) != path.first || !isnormal(scale))
        return;
    qd_builder b = qd_builder_before(path.first);
    qd_node *early = QD_BUILD_NODE(&b, "QuantizeLinear", source, qd_build_float(&b, scale), qd_node_input(quantize, 2));
    qd_attr_copy_all(early, quantize);
    if (early)
        carry_codes(&path, quantize, early->outputs[0]);
}

void qd_lower_to_integers(qd_graph *graph)
{
    qd_rewrite(graph, rules, QD_COUNT(rules));
    QD_EACH_NODE(node, graph) {
        qd_coding coding;
        if (!graph->arena.failed && qd_constant_coding(node, "QuantizeLinear", &coding))
            hoist(node, &coding);
    }
    qd_graph_prune(graph);
}
