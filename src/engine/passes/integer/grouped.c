/* Products and lookups whose weights alone are quantized. */
#include "base/numbers.h"
#include "engine/passes/integer/grouped_products.h"
#include "engine/passes/integer/steps.h"
#include "graph/attr.h"
#include "graph/pattern.h"
#include "ops/blocks/attributes.h"
#include "ops/quantized/matmul_nbits.h"
#include "ops/registry.h"

static bool is_float32_or_narrower(qd_dtype dtype)
{
    return dtype == QD_F32 || dtype == QD_F16 || dtype == QD_BF16;
}

static qd_value *converted(const qd_builder *b, qd_value *value, qd_dtype from, qd_dtype to)
{
    return from == to ? value : qd_build_cast(b, value, to);
}

static qd_node *build_reader(const qd_builder *b, const char *op, qd_value *input, const qd_stored_weights *weights)
{
    qd_value *inputs[QD_GROUPED_SLOTS] = {
        [QD_GROUPED_INPUT] = input,
        [QD_GROUPED_CODES] = weights->codes,
        [QD_GROUPED_SCALES] = weights->scales ? weights->scales : qd_build_float(b, 1),
        [QD_GROUPED_ZERO_POINTS] = weights->zero_points,
    };
    qd_node *reader = qd_build_node(b, op, inputs, QD_GROUPED_SLOTS);
    qd_grouped_b_set(reader, &weights->b);
    if (reader)
        reader->name = b->stem;
    return reader;
}

bool qd_makes_spans(const qd_node *node, const char *op, const qd_row_rounding *wanted)
{
    if (!qd_node_is(node, op))
        return false;
    qd_row_rounding own = qd_row_rounding_get(node);
    return own.k == wanted->k && own.group == wanted->group && own.form.length == wanted->form.length &&
           own.form.code_bytes == wanted->form.code_bytes;
}

/* Nodes are rewritten in their order, so spans that are found here are made early enough. */
static qd_value *find_spans(const qd_value *x, const qd_row_rounding *rounding)
{
    QD_EACH_USE(use, x) {
        const qd_node *reader = use->node;
        if (qd_node_is(reader, "Cast") && qd_attr_int(reader, "to", QD_UNTYPED) == QD_F32)
            reader = qd_value_sole_reader(reader->outputs[0]);
        if (qd_makes_spans(reader, QD_ROUND_ROWS, rounding))
            return reader->outputs[0];
    }
    return NULL;
}

static qd_value *build_spans(const qd_builder *b, qd_value *x, qd_dtype dtype, const qd_row_rounding *rounding)
{
    qd_value *shared = x ? find_spans(x, rounding) : NULL;
    if (shared)
        return shared;
    qd_node *round = QD_BUILD_NODE(b, QD_ROUND_ROWS, converted(b, x, dtype, QD_F32));
    qd_row_rounding_set(round, rounding);
    if (round && x)
        round->outputs[0]->rank = x->rank;
    return qd_node_output(round, 0);
}

qd_node *qd_build_grouped_product(const qd_builder *b, const char *op, qd_value *spans, const qd_row_rounding *rounding,
                                  const qd_stored_weights *weights)
{
    qd_node *product = build_reader(b, op, spans, weights);
    qd_row_rounding_set(product, rounding);
    if (product && spans) {
        product->outputs[0]->dtype = QD_F32;
        product->outputs[0]->rank = spans->rank;
    }
    return product;
}

/* In float32, whatever the type of `x` and the weights. */
static qd_value *build_product(const qd_builder *b, qd_value *x, const qd_stored_weights *weights, bool may_be_coarse)
{
    qd_row_rounding rounding = qd_row_rounding_for(&weights->b, may_be_coarse);
    qd_value *spans = build_spans(b, x, weights->dtype, &rounding);
    return qd_node_output(qd_build_grouped_product(b, QD_GROUPED_MATMUL, spans, &rounding, weights), 0);
}

qd_value *qd_build_gemm_options(const qd_builder *b, const qd_node *node, qd_value *product, qd_dtype dtype)
{
    qd_value *scaled = qd_build_times(b, product, qd_attr_float(node, "alpha", 1));
    float beta = qd_attr_float(node, "beta", 1);
    if (!qd_node_input(node, 2) || beta == 0)
        return scaled;
    return QD_BUILD(b, "Add", scaled, qd_build_times(b, converted(b, node->inputs[2], dtype, QD_F32), beta));
}

/* Such an activation is there to show what its format does, so it must reach the product as it is. */
static bool is_block_rounded(const qd_value *x)
{
    while (x->producer && (qd_node_is(x->producer, "Cast") || qd_node_has_flags(x->producer, QD_OP_KEEPS_SCALE)))
        x = x->producer->inputs[0];
    return qd_value_made_by(x, QD_BLOCK_ROUND) || qd_value_made_by(x, QD_DEQUANTIZE_BFP);
}

static qd_value *lower_product(const qd_builder *b, const qd_match *match)
{
    const qd_node *node = match->nodes[0];
    qd_value *x = node->inputs[0];
    bool transposes_x = qd_attr_int(node, "transA", 0) != 0;
    qd_stored_weights weights;
    if (!qd_stored_weights_of(node->inputs[1], qd_attr_int(node, "transB", 0) != 0, &weights) ||
        !is_float32_or_narrower(weights.dtype) || !qd_groups_are_spans(&weights.b) || (transposes_x && x->rank != 2) ||
        is_block_rounded(x))
        return NULL;

    qd_value *product = build_product(b, transposes_x ? QD_BUILD(b, "Transpose", x) : x, &weights, weights.is_blocked);
    return converted(b, qd_build_gemm_options(b, node, product, weights.dtype), QD_F32, weights.dtype);
}

/* Some tools write 'g_idx' even where it says what is the case without it. */
static bool has_plain_groups(const qd_node *node, const qd_grouped_b *b)
{
    const qd_tensor *indices = qd_value_constant(qd_node_input(node, QD_NBITS_GROUP_INDICES));
    if (!indices)
        return !qd_node_input(node, QD_NBITS_GROUP_INDICES);
    bool is_plain = indices->dtype == QD_I32 && qd_tensor_count(indices) == b->k;
    for (size_t row = 0; is_plain && row < b->k; row++)
        is_plain = qd_tensor_int(indices, row) == (int64_t)(row / b->group);
    return is_plain;
}

/* An input that is a constant, if perhaps of a narrower type; else NULL. */
static qd_value *stored_input(const qd_node *node, size_t slot, qd_stored_view *view)
{
    return qd_stored_view_of(qd_node_input(node, slot), view) && !view->is_transposed ? view->constant : NULL;
}

static bool nbits_weights_of(const qd_node *node, qd_stored_weights *weights)
{
    qd_stored_view view;
    *weights = (qd_stored_weights){.codes = node->inputs[QD_NBITS_CODES]};
    weights->scales = stored_input(node, QD_NBITS_SCALES, &view);
    if (!qd_value_constant(weights->codes) || !weights->scales)
        return false;
    weights->dtype = view.dtype;
    weights->zero_points = stored_input(node, QD_NBITS_ZERO_POINTS, &view);
    if (qd_node_input(node, QD_NBITS_ZERO_POINTS) &&
        (!weights->zero_points ||
         qd_dtype_is_float(view.dtype) != qd_dtype_is_float(weights->zero_points->constant.dtype)))
        return false;
    /* A node that is at fault stays, and says so itself. */
    qd_error fault;
    return qd_nbits_weights(node, &weights->codes->constant, &weights->scales->constant,
                            qd_value_constant(weights->zero_points), &weights->b, &fault) == QD_OK;
}

static qd_value *lower_nbits(const qd_builder *b, const qd_match *match)
{
    const qd_node *node = match->nodes[0];
    qd_value *x = node->inputs[QD_NBITS_A];
    qd_value *bias = qd_node_input(node, QD_NBITS_BIAS);
    qd_stored_weights weights;
    qd_stored_view view;
    if (is_block_rounded(x) || !nbits_weights_of(node, &weights) || !has_plain_groups(node, &weights.b) ||
        (bias && (!qd_stored_view_of(bias, &view) || !qd_shape_equal(&view.shape, &QD_SHAPE((int64_t)weights.b.n)))))
        return NULL;
    if (is_float32_or_narrower(x->dtype))
        weights.dtype = x->dtype;
    qd_value *result = build_product(b, x, &weights, qd_nbits_may_be_coarse(node));
    if (bias)
        result = QD_BUILD(b, "Add", result, converted(b, bias, view.dtype, QD_F32));
    return converted(b, result, QD_F32, weights.dtype);
}

/* This also serves for 4-bit codes that are only converted, since Gather takes no such type. */
static qd_value *lower_lookup(const qd_builder *b, const qd_match *match)
{
    const qd_node *node = match->nodes[0];
    int64_t axis = qd_attr_int(node, "axis", 0);
    qd_stored_weights table;
    if ((axis != 0 && axis != -2) || !qd_stored_weights_of(node->inputs[0], 1, &table))
        return NULL;
    qd_value *rows = qd_node_output(build_reader(b, QD_GROUPED_GATHER, node->inputs[1], &table), 0);
    return converted(b, rows, QD_F32, table.dtype);
}

static const qd_rule rules[] = {
    {QD_OP("MatMul", QD_ETC), lower_product},
    {QD_OP("Gemm", QD_ETC), lower_product},
    {QD_OP("com.microsoft:MatMulNBits", QD_ETC), lower_nbits},
    {QD_OP("Gather", QD_ETC), lower_lookup},
};

void qd_lower_grouped(qd_graph *graph)
{
    qd_rewrite(graph, rules, QD_COUNT(rules));
}
