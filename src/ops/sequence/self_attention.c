/* ONNX Runtime's Attention and QAttention, which first project one input to the queries, keys and values. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/sequence/contrib_attention.h"
#include "ops/sequence/operands.h"
#include "ops/sequence/projection.h"
#include "ops/shared/common.h"
#include "ops/shared/float32.h"

/* The inputs of both, of Attention alone, and of QAttention alone. */
enum {
    X,
    WEIGHTS,
    BIAS
};

enum {
    MASK = BIAS + 1,
    PAST,
    SCORE_BIAS,
    PAST_LENGTH,
    FLOAT_INPUTS
};

enum {
    X_SCALE = BIAS + 1,
    WEIGHT_SCALES,
    QUANTIZED_MASK,
    X_ZERO_POINT,
    WEIGHT_ZERO_POINTS,
    QUANTIZED_PAST,
    QUANTIZED_INPUTS
};

typedef struct self_attention {
    qd_attention attention;
    qd_contrib_masks masks;
    size_t projected_offset; /* Each row has the queries, the keys and the values of one token. */
    size_t workspace_offset;
} self_attention;

static bool is_quantized(const qd_node *node)
{
    return qd_node_is(node, "com.microsoft:QAttention");
}

static size_t past_slot(const qd_node *node)
{
    return is_quantized(node) ? QUANTIZED_PAST : PAST;
}

static qd_status check(const qd_node *node, qd_error *err)
{
    static const char *const unbuilt[] = {"do_rotary", "past_present_share_buffer"};
    for (size_t i = 0; i < QD_COUNT(unbuilt); i++)
        if (qd_attr_int(node, unbuilt[i], 0) != 0)
            return qd_fail(err, QD_UNSUPPORTED, "'%s' is not supported", unbuilt[i]);
    if (!is_quantized(node) && qd_node_input(node, PAST_LENGTH))
        return qd_fail(err, QD_UNSUPPORTED, "the input past_sequence_length is not supported");
    size_t count;
    const int64_t *widths = qd_attr_ints(node, "qkv_hidden_sizes", &count);
    if (count > 0 && (count != 3 || widths[0] != widths[1]))
        return qd_fail(err, QD_INVALID_MODEL, "'qkv_hidden_sizes' must have three sizes, of which the first two match");
    return qd_contrib_attention_check(node, err);
}

/* Weights */

static qd_status check_by_column(const qd_call *call, size_t slot, qd_dtype dtype, qd_error *err)
{
    const qd_tensor *input = qd_call_input(call, slot);
    QD_TRY(qd_expect_dtype(call, slot, dtype, err));
    if (input && qd_tensor_count(input) == 1)
        return QD_OK;
    return qd_operand_has_shape(call, slot, QD_SHAPE(call->inputs[WEIGHTS]->shape.dims[1]), err);
}

/* Reads only the weights and their zero points. */
static qd_status find_weights(const qd_call *call, qd_projection *projection, qd_error *err)
{
    const qd_tensor *weights = call->inputs[WEIGHTS];
    QD_TRY(qd_operand_has_rank(call, WEIGHTS, 2, err));
    *projection = (qd_projection){
        .inputs = (size_t)weights->shape.dims[0],
        .outputs = (size_t)weights->shape.dims[1],
        .is_quantized = is_quantized(call->node),
    };
    if (!projection->is_quantized) {
        projection->floats = weights->data;
        return qd_operands_are_float32(call, QD_SLOT(WEIGHTS), err);
    }
    const qd_tensor *zero_points = qd_call_input(call, WEIGHT_ZERO_POINTS);
    projection->codes = (qd_qgemm_b){
        .data = weights->data,
        .k_stride = projection->outputs,
        .column_stride = 1,
        .is_signed = weights->dtype == QD_I8,
        .zero_points = zero_points ? zero_points->data : NULL,
        .zero_point_step = zero_points && qd_tensor_count(zero_points) > 1,
    };
    if (!qd_dtype_is_8bit(weights->dtype))
        return qd_refuse_dtype(call, WEIGHTS, err);
    return check_by_column(call, WEIGHT_ZERO_POINTS, weights->dtype, err);
}

static void release(void *state)
{
    qd_packed_projection_deinit(state);
    qd_free(state);
}

static qd_status prepare(const qd_node *node, void **state, unsigned *absorbed, qd_error *err)
{
    const qd_tensor *constants[QUANTIZED_INPUTS];
    for (size_t slot = 0; slot < QUANTIZED_INPUTS; slot++)
        constants[slot] = qd_value_constant(qd_node_input(node, slot));
    if (!constants[WEIGHTS] || (qd_node_input(node, WEIGHT_ZERO_POINTS) && !constants[WEIGHT_ZERO_POINTS]))
        return QD_OK;
    /* What is wrong with the weights is for `infer` to say. */
    qd_projection projection;
    if (find_weights(&(qd_call){.node = node, .inputs = constants}, &projection, err) != QD_OK)
        return QD_OK;

    qd_packed_projection *packed = QD_NEW(qd_packed_projection);
    if (!packed)
        return qd_fail_memory(err);
    qd_status status = qd_projection_pack(&projection, packed, err);
    if (status != QD_OK) {
        release(packed);
        return status;
    }
    *state = packed;
    *absorbed |= QD_SLOT(WEIGHTS);
    return QD_OK;
}

/* Shapes */

static qd_status check_types(const qd_call *call, qd_error *err)
{
    if (!is_quantized(call->node))
        return qd_operands_are_float32(call, ~QD_SLOT(MASK), err);
    if (!qd_dtype_is_8bit(call->inputs[X]->dtype))
        return qd_refuse_dtype(call, X, err);
    QD_TRY(qd_operands_are_float32(call, QD_SLOT(BIAS) | QD_SLOT(X_SCALE) | QD_SLOT(QUANTIZED_PAST), err));
    QD_TRY(qd_expect_scalar(call, X_SCALE, err));
    QD_TRY(qd_expect_scalar(call, X_ZERO_POINT, err));
    QD_TRY(qd_expect_dtype(call, X_ZERO_POINT, call->inputs[X]->dtype, err));
    return check_by_column(call, WEIGHT_SCALES, QD_F32, err);
}

static qd_status split_heads(const qd_call *call, int64_t width, qd_attention *attention, qd_error *err)
{
    const int64_t *x = call->inputs[X]->shape.dims;
    int64_t heads = qd_attr_int(call->node, "num_heads", 0);
    size_t count;
    const int64_t *stated = qd_attr_ints(call->node, "qkv_hidden_sizes", &count);
    int64_t key_width = count > 0 ? stated[0] : width / 3;
    int64_t value_width = count > 0 ? stated[2] : width / 3;
    if (key_width <= 0 || key_width > width || value_width <= 0 || value_width != width - 2 * key_width ||
        key_width % heads != 0 || value_width % heads != 0)
        return qd_fail(err, QD_INVALID_DATA,
                       "%" PRId64 " columns of weights do not split as 'num_heads' and 'qkv_hidden_sizes' say", width);
    attention->queries =
        qd_heads_abreast((size_t)x[0], (size_t)heads, (size_t)x[1], (size_t)(key_width / heads), (size_t)width);
    attention->keys = attention->queries;
    attention->values = attention->queries;
    attention->values.size = attention->values.head_stride = (size_t)(value_width / heads);
    return QD_OK;
}

/* The keys and the values are stacked in one tensor. */
static qd_status plan_cache(qd_call *call, qd_attention *attention, qd_error *err)
{
    const qd_tensor *past = qd_call_input(call, past_slot(call->node));
    qd_shape keys = qd_heads_shape(&attention->keys);
    qd_shape cache = QD_SHAPE(2, keys.dims[0], keys.dims[1], past ? past->shape.dims[3] : 0, keys.dims[3]);
    attention->keeps_present = qd_call_output(call, 1) != NULL;
    if ((past || attention->keeps_present) && attention->keys.size != attention->values.size)
        return qd_fail(err, QD_INVALID_DATA, "with a past or a present, all 'qkv_hidden_sizes' must be equal");
    QD_TRY(qd_operand_has_shape(call, past_slot(call->node), cache, err));
    attention->past = (size_t)cache.dims[3];
    cache.dims[3] += keys.dims[2];
    qd_call_set_output(call, 1, QD_F32, &cache);
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    self_attention *plan = call->params;
    qd_projection projection;
    QD_TRY(find_weights(call, &projection, err));
    QD_TRY(check_types(call, err));
    const int64_t *x = call->inputs[X]->shape.dims;
    int64_t width = (int64_t)projection.outputs;
    QD_TRY(qd_operand_has_shape(call, X, QD_SHAPE(x[0], x[1], (int64_t)projection.inputs), err));
    QD_TRY(qd_operand_has_shape(call, BIAS, QD_SHAPE(width), err));

    size_t workspace_bytes;
    QD_TRY(qd_scratch_set_aside(call, QD_F32, QD_SHAPE(x[0], x[1], width), &plan->projected_offset, err));
    QD_TRY(qd_projection_plan(&projection, (size_t)(x[0] * x[1]), call->threads, &workspace_bytes, err));
    QD_TRY(qd_scratch_set_aside(call, QD_U8, QD_SHAPE((int64_t)workspace_bytes), &plan->workspace_offset, err));

    QD_TRY(split_heads(call, width, &plan->attention, err));
    QD_TRY(plan_cache(call, &plan->attention, err));
    qd_contrib_attention_read_options(call->node, &plan->attention);
    QD_TRY(qd_attention_plan(call, &plan->attention, err));
    plan->masks.padding_slot = projection.is_quantized ? QUANTIZED_MASK : MASK;
    plan->masks.bias_slot = projection.is_quantized ? QUANTIZED_INPUTS : SCORE_BIAS;
    return qd_contrib_masks_plan(call, &plan->attention, &plan->masks, err);
}

/* Running */

static qd_status project(const qd_call *call, qd_error *err)
{
    const self_attention *plan = call->params;
    const qd_tensor *x = call->inputs[X];
    const qd_tensor *scales = qd_call_input(call, WEIGHT_SCALES);
    qd_projection projection;
    QD_TRY(find_weights(call, &projection, err));
    projection.bias = qd_input_data(call, BIAS);
    if (call->state)
        projection.packed = *(const qd_packed_projection *)call->state;

    qd_coding coding;
    qd_projected_rows rows = {
        .count = qd_shape_product(&x->shape, 0, 2), .x = x->data, .y = qd_scratch_array(call, plan->projected_offset)};
    if (projection.is_quantized && scales) {
        const qd_tensor *zero_point = qd_call_input(call, X_ZERO_POINT);
        coding = qd_coding_of(*(const float *)call->inputs[X_SCALE]->data,
                              zero_point ? (int32_t)qd_tensor_int(zero_point, 0) : 0, x->dtype == QD_I8);
        rows.coding = &coding;
        projection.scales = scales->data;
        projection.scale_step = qd_tensor_count(scales) > 1;
    }
    qd_project(&projection, rows, call->threads, qd_scratch_array(call, plan->workspace_offset));
    return QD_OK;
}

static qd_status run(const qd_call *call, qd_error *err)
{
    const self_attention *plan = call->params;
    const qd_tensor *past = qd_call_input(call, past_slot(call->node));
    const qd_tensor *present = qd_call_output(call, 1);
    const float *projected = qd_scratch_array(call, plan->projected_offset);
    size_t key_width = plan->attention.keys.count * plan->attention.keys.size;
    qd_attention_data data = {
        .queries = projected,
        .keys = projected + key_width,
        .values = projected + 2 * key_width,
        .results = call->outputs[0]->data,
    };
    if (past) {
        data.past_keys = past->data;
        data.past_values = data.past_keys + qd_tensor_count(past) / 2;
    }
    if (present) {
        data.present_keys = present->data;
        data.present_values = data.present_keys + qd_tensor_count(present) / 2;
    }
    QD_TRY(project(call, err));
    qd_contrib_masks_load(call, &plan->attention, &plan->masks, &data);
    qd_attention_run(call, &plan->attention, &data);
    return QD_OK;
}

#define ATTRIBUTES QD_CONTRIB_ATTENTION_ATTRIBUTES " do_rotary:int past_present_share_buffer:int"
#define SHARED_FIELDS                                                                                              \
    .outputs = {1, 2}, .flags = QD_OP_COMPUTES_IN_FLOAT32, .params_bytes = sizeof(self_attention), .check = check, \
    .prepare = prepare, .release = release, .infer = infer, .run = run

static const qd_op ops[] = {
    {
        .name = "com.microsoft:Attention",
        .inputs = {2, FLOAT_INPUTS},
        .attributes = ATTRIBUTES " qkv_hidden_sizes:ints rotary_embedding_dim:int",
        SHARED_FIELDS,
    },
    {.name = "com.microsoft:QAttention", .inputs = {5, QUANTIZED_INPUTS}, .attributes = ATTRIBUTES, SHARED_FIELDS},
};

const qd_op_family qd_ops_self_attention = {ops, QD_COUNT(ops)};
