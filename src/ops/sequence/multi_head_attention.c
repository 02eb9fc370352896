/* ONNX Runtime's MultiHeadAttention, whose queries, keys and values are projected already but for their bias. */
#include "base/numbers.h"
#include "ops/sequence/contrib_attention.h"
#include "ops/sequence/operands.h"
#include "ops/shared/float32.h"

enum {
    Q,
    K,
    V,
    BIAS,
    MASK,
    SCORE_BIAS,
    PAST_KEYS,
    PAST_VALUES,
    PAST_LENGTH,
    CACHE_INDIRECTION,
    INPUTS
};

typedef struct multi_head {
    qd_attention attention;
    qd_contrib_masks masks;
    size_t biased_offsets[V + 1];
} multi_head;

static qd_status check(const qd_node *node, qd_error *err)
{
    if (!qd_node_input(node, K) || !qd_node_input(node, V))
        return qd_fail(err, QD_UNSUPPORTED, "packed queries, keys and values are not supported");
    if (qd_node_input(node, PAST_LENGTH) || qd_node_input(node, CACHE_INDIRECTION))
        return qd_fail(err, QD_UNSUPPORTED, "the inputs past_sequence_length and cache_indirection are not supported");
    if (qd_node_output(node, 3))
        return qd_fail(err, QD_UNSUPPORTED, "the output qk is not supported");
    if (!qd_node_input(node, PAST_KEYS) != !qd_node_input(node, PAST_VALUES))
        return qd_fail(err, QD_INVALID_MODEL, "past_key and past_value must be given together");
    return qd_contrib_attention_check(node, err);
}

/* Keys and values whose heads are apart come from a cache, and have had their bias. */
static bool takes_bias(const qd_call *call, size_t slot)
{
    return qd_call_input(call, BIAS) && call->inputs[slot]->shape.rank == 3;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    multi_head *plan = call->params;
    qd_attention *attention = &plan->attention;
    qd_heads *heads[] = {&attention->queries, &attention->keys, &attention->values};
    size_t bias_count = 0;
    QD_TRY(qd_operands_are_float32(call, ~QD_SLOT(MASK), err));
    QD_TRY(qd_operand_has_rank(call, Q, 3, err));
    for (size_t slot = Q; slot <= V; slot++) {
        QD_TRY(qd_heads_of_input(call, slot, "num_heads", heads[slot], err));
        bias_count += heads[slot]->count * heads[slot]->size;
        if (takes_bias(call, slot))
            QD_TRY(qd_scratch_set_aside(call, QD_F32, call->inputs[slot]->shape, &plan->biased_offsets[slot], err));
    }
    QD_TRY(qd_operand_has_rank(call, V, call->inputs[K]->shape.rank, err));
    QD_TRY(qd_operand_has_shape(call, BIAS, QD_SHAPE((int64_t)bias_count), err));

    qd_contrib_attention_read_options(call->node, attention);
    if (attention->reach_ahead == 0 && attention->queries.length != attention->keys.length)
        return qd_fail(err, QD_UNSUPPORTED, "'unidirectional' is supported only with a new key for each query");
    QD_TRY(qd_attention_plan_with_caches(call, attention, PAST_KEYS, err));
    plan->masks = (qd_contrib_masks){.padding_slot = MASK, .bias_slot = SCORE_BIAS};
    return qd_contrib_masks_plan(call, attention, &plan->masks, err);
}

static const float *with_bias(const qd_call *call, size_t slot)
{
    const multi_head *plan = call->params;
    const float *x = call->inputs[slot]->data;
    if (!takes_bias(call, slot))
        return x;
    /* The keys' part of the bias is as long as the queries'. */
    const float *bias = (const float *)call->inputs[BIAS]->data + slot * plan->attention.queries.vector_stride;
    float *biased = qd_scratch_array(call, plan->biased_offsets[slot]);
    size_t width = (size_t)call->inputs[slot]->shape.dims[2];
    size_t count = qd_tensor_count(call->inputs[slot]);
    for (size_t row = 0; row < count; row += width)
        for (size_t i = 0; i < width; i++)
            biased[row + i] = x[row + i] + bias[i];
    return biased;
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const multi_head *plan = call->params;
    qd_attention_data data = {
        .queries = with_bias(call, Q),
        .keys = with_bias(call, K),
        .values = with_bias(call, V),
        .results = call->outputs[0]->data,
        .past_keys = qd_input_data(call, PAST_KEYS),
        .past_values = qd_input_data(call, PAST_VALUES),
        .present_keys = qd_result_data(call, 1),
        .present_values = qd_result_data(call, 2),
    };
    qd_contrib_masks_load(call, &plan->attention, &plan->masks, &data);
    qd_attention_run(call, &plan->attention, &data);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "com.microsoft:MultiHeadAttention",
        .inputs = {1, INPUTS},
        .outputs = {1, 4},
        .attributes = QD_CONTRIB_ATTENTION_ATTRIBUTES,
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .params_bytes = sizeof(multi_head),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_multi_head_attention = {ops, QD_COUNT(ops)};
