/* ONNX's Attention. */
#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "ops/sequence/attention_core.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"
#include "ops/shared/float32.h"

enum {
    Q,
    K,
    V,
    MASK,
    PAST_KEYS,
    PAST_VALUES,
    KEY_COUNTS,
    INPUTS
};

enum {
    Y,
    PRESENT_KEYS,
    PRESENT_VALUES,
    SCORES,
    OUTPUTS
};

static qd_status check(const qd_node *node, qd_error *err)
{
    int64_t mode = qd_attr_int(node, "qk_matmul_output_mode", 0);
    int64_t precision = qd_attr_int(node, "softmax_precision", QD_F32);
    if (mode < QD_SCORES_SCALED || mode > QD_SCORES_NORMALIZED)
        return qd_fail(err, QD_INVALID_MODEL, "'qk_matmul_output_mode' is %" PRId64 ", not 0 to 3", mode);
    if (!qd_dtype_is_supported(precision) || !qd_dtype_is_float((qd_dtype)precision))
        return qd_fail(err, QD_INVALID_MODEL, "'softmax_precision' may not be %s", qd_dtype_name(precision));
    if (qd_attr_int(node, "left_window_size", 0) < -1 || qd_attr_int(node, "right_window_size", 0) < -1)
        return qd_fail(err, QD_INVALID_MODEL, "'left_window_size' and 'right_window_size' may not be below -1");
    if (!(qd_attr_float(node, "softcap", 0) >= 0))
        return qd_fail(err, QD_UNSUPPORTED, "'softcap' may not be negative");
    if (!qd_node_input(node, PAST_KEYS) != !qd_node_input(node, PAST_VALUES))
        return qd_fail(err, QD_INVALID_MODEL, "past_key and past_value must be given together");
    if (qd_node_input(node, PAST_KEYS) && qd_node_input(node, KEY_COUNTS))
        return qd_fail(err, QD_INVALID_MODEL, "nonpad_kv_seqlen may not be given with past_key");
    return qd_check_flag(node, "is_causal", err);
}

static void read_options(const qd_node *node, qd_attention *attention)
{
    bool is_causal = qd_attr_int(node, "is_causal", 0) != 0;
    attention->scale = qd_attr_float(node, "scale", 1 / sqrtf((float)attention->queries.size));
    attention->softcap = qd_attr_float(node, "softcap", 0);
    attention->softmax_in_float64 = qd_attr_int(node, "softmax_precision", QD_F32) == QD_F64;
    attention->reach_behind = qd_attr_int(node, "left_window_size", QD_UNBOUNDED);
    attention->reach_ahead = is_causal ? 0 : qd_attr_int(node, "right_window_size", QD_UNBOUNDED);
    attention->shown_stage = (qd_score_stage)qd_attr_int(node, "qk_matmul_output_mode", 0);
}

static qd_status check_mask(const qd_call *call, qd_shape scores, qd_error *err)
{
    const qd_tensor *mask = qd_call_input(call, MASK);
    if (mask && mask->shape.rank == 0)
        return qd_fail(err, QD_INVALID_DATA, "the mask has no axis for the keys");
    if (mask)
        scores.dims[3] = QD_MIN(scores.dims[3], mask->shape.dims[mask->shape.rank - 1]);
    return qd_operand_broadcasts_to(call, MASK, &scores, err);
}

/* The engine rounds every output to the type of the queries, which the present values need not have. */
static qd_status check_value_type(const qd_node *node, qd_error *err)
{
    qd_dtype of_queries = node->inputs[Q]->dtype;
    qd_dtype of_values = node->inputs[V]->dtype;
    if (qd_node_output(node, PRESENT_VALUES) && of_queries != QD_UNTYPED && of_values != QD_UNTYPED &&
        of_queries != of_values)
        return qd_fail(err, QD_UNSUPPORTED, "present_value is not supported for %s values with %s queries",
                       qd_dtype_name(of_values), qd_dtype_name(of_queries));
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    qd_attention *attention = call->params;
    QD_TRY(qd_operands_are_float32(call, ~(QD_SLOT(MASK) | QD_SLOT(KEY_COUNTS)), err));
    QD_TRY(check_value_type(call->node, err));
    QD_TRY(qd_heads_of_input(call, Q, "q_num_heads", &attention->queries, err));
    QD_TRY(qd_heads_of_input(call, K, "kv_num_heads", &attention->keys, err));
    QD_TRY(qd_heads_of_input(call, V, "kv_num_heads", &attention->values, err));
    QD_TRY(qd_expect_dtype(call, KEY_COUNTS, QD_I64, err));
    QD_TRY(qd_operand_has_shape(call, KEY_COUNTS, QD_SHAPE((int64_t)attention->queries.batch), err));
    read_options(call->node, attention);
    attention->results_abreast = call->inputs[Q]->shape.rank == 3;
    QD_TRY(qd_attention_plan_with_caches(call, attention, PAST_KEYS, err));

    qd_shape scores = qd_attention_score_shape(attention);
    qd_call_set_output(call, SCORES, QD_F32, &scores);
    return check_mask(call, scores, err);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    const qd_attention *attention = call->params;
    const qd_tensor *mask = qd_call_input(call, MASK);
    qd_attention_data data = {
        .queries = call->inputs[Q]->data,
        .keys = call->inputs[K]->data,
        .values = call->inputs[V]->data,
        .results = call->outputs[Y]->data,
        .past_keys = qd_input_data(call, PAST_KEYS),
        .past_values = qd_input_data(call, PAST_VALUES),
        .present_keys = qd_result_data(call, PRESENT_KEYS),
        .present_values = qd_result_data(call, PRESENT_VALUES),
        .key_counts = qd_input_data(call, KEY_COUNTS),
        .scores = qd_result_data(call, SCORES),
    };
    if (mask)
        data.masks[0] = (qd_attention_mask){*mask, .has_flags = mask->dtype == QD_BOOL, .penalty = -INFINITY};
    for (size_t item = 0; data.key_counts && item < attention->keys.batch; item++)
        if (data.key_counts[item] < 0 || (size_t)data.key_counts[item] > attention->keys.length)
            return qd_fail(err, QD_INVALID_DATA, "nonpad_kv_seqlen has %" PRId64 ", and there are %zu keys",
                           data.key_counts[item], attention->keys.length);
    qd_attention_run(call, attention, &data);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "Attention",
        .inputs = {3, INPUTS},
        .outputs = {1, OUTPUTS},
        .attributes = "is_causal:int kv_num_heads:int q_num_heads:int qk_matmul_output_mode:int scale:float "
                      "softcap:float softmax_precision:int left_window_size:int right_window_size:int",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .params_bytes = sizeof(qd_attention),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_attention = {ops, QD_COUNT(ops)};
