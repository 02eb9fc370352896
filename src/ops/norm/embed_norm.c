/* ONNX Runtime's EmbedLayerNormalization, which normalises the sum of a token's embeddings, and its form whose tables,
 * gamma and beta are 8-bit codes. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/norm/summed_rows.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    GAMMA,
    BETA,
    MASK,
    POSITION_IDS,
    FLOAT_INPUTS,

    /* The quantized form has no position ids. It goes on with a scale for each weight, and then a zero point. */
    WEIGHT_COUNT = MASK - WORDS,
    TO_SCALE = POSITION_IDS - WORDS,
    TO_ZERO_POINT = TO_SCALE + WEIGHT_COUNT,
    QUANTIZED_INPUTS = MASK + TO_ZERO_POINT,
};

enum {
    LENGTHS = 1,
    SUMS
};

typedef struct lookup {
    size_t ids;
    size_t table;
} lookup;

static const lookup lookups[] = {{WORD_IDS, WORDS}, {POSITION_IDS, POSITIONS}, {SEGMENT_IDS, SEGMENTS}};

static bool is_quantized(const qd_node *node)
{
    return node->input_count > FLOAT_INPUTS;
}

static qd_status require(const qd_node *node, size_t slot, qd_error *err)
{
    return qd_node_input(node, slot) ? QD_OK : qd_fail(err, QD_INVALID_MODEL, "input %zu may not be omitted", slot);
}

static qd_status check(const qd_node *node, qd_error *err)
{
    if (!qd_node_input(node, SEGMENT_IDS) != !qd_node_input(node, SEGMENTS))
        return qd_fail(err, QD_INVALID_MODEL, "the segment ids and their table must be given together");
    for (size_t slot = WORDS; slot < MASK; slot++)
        if (slot != SEGMENTS)
            QD_TRY(require(node, slot, err));
    return qd_check_flag(node, "mask_index_type", err);
}

static qd_status check_quantized(const qd_node *node, qd_error *err)
{
    for (size_t slot = WORDS; slot < MASK; slot++) {
        if (qd_node_input(node, slot)) {
            QD_TRY(require(node, slot + TO_SCALE, err));
            QD_TRY(require(node, slot + TO_ZERO_POINT, err));
        }
    }
    return check(node, err);
}

static const qd_tensor *ids_of(const qd_call *call, lookup which)
{
    return which.ids == POSITION_IDS && is_quantized(call->node) ? NULL : qd_call_input(call, which.ids);
}

static qd_status check_weight_type(const qd_call *call, size_t slot, qd_error *err)
{
    const qd_tensor *weight = qd_call_input(call, slot);
    if (!weight || !is_quantized(call->node))
        return qd_operands_are_float32(call, QD_SLOT(slot), err);
    if (!qd_dtype_is_8bit(weight->dtype))
        return qd_refuse_dtype(call, slot, err);
    QD_TRY(qd_expect_dtype(call, slot + TO_SCALE, QD_F32, err));
    QD_TRY(qd_expect_scalar(call, slot + TO_SCALE, err));
    QD_TRY(qd_expect_dtype(call, slot + TO_ZERO_POINT, weight->dtype, err));
    return qd_expect_scalar(call, slot + TO_ZERO_POINT, err);
}

static qd_status check_lookup(const qd_call *call, lookup which, const qd_shape *sums, qd_error *err)
{
    const qd_tensor *table = qd_call_input(call, which.table);
    const qd_tensor *ids = ids_of(call, which);
    if (ids) {
        /* The whole batch may share its positions. */
        int64_t batch = which.ids == POSITION_IDS && ids->shape.dims[0] == 1 ? 1 : sums->dims[0];
        QD_TRY(qd_expect_indices(call, which.ids, err));
        QD_TRY(qd_operand_has_shape(call, which.ids, QD_SHAPE(batch, sums->dims[1]), err));
    }
    return qd_operand_has_shape(call, which.table, QD_SHAPE(table ? table->shape.dims[0] : 0, sums->dims[2]), err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    QD_TRY(qd_operand_has_rank(call, WORD_IDS, 2, err));
    QD_TRY(qd_operand_has_rank(call, GAMMA, 1, err));
    const qd_shape *ids = &call->inputs[WORD_IDS]->shape;
    int64_t width = call->inputs[GAMMA]->shape.dims[0];
    qd_shape sums = QD_SHAPE(ids->dims[0], ids->dims[1], width);
    QD_TRY(qd_operand_has_shape(call, BETA, QD_SHAPE(width), err));
    QD_TRY(qd_expect_indices(call, MASK, err));
    QD_TRY(qd_operand_has_shape(call, MASK, *ids, err));
    for (size_t slot = WORDS; slot < MASK; slot++)
        QD_TRY(check_weight_type(call, slot, err));
    for (size_t i = 0; i < QD_COUNT(lookups); i++)
        QD_TRY(check_lookup(call, lookups[i], &sums, err));

    qd_call_set_output(call, LENGTHS, QD_I32, &QD_SHAPE(ids->dims[0]));
    qd_call_set_output(call, SUMS, QD_F32, &sums);
    call->scratch_bytes = 2 * (size_t)width * sizeof(float);
    return qd_summed_rows_plan(call, &sums, QD_DEVIATION, true, err);
}

/* Only positions can be without ids, and they then count from 0. */
static int64_t id_of(const qd_call *call, lookup which, size_t token)
{
    const qd_tensor *ids = ids_of(call, which);
    if (!ids)
        return (int64_t)token % call->inputs[WORD_IDS]->shape.dims[1];
    return qd_tensor_int(ids, token % qd_tensor_count(ids));
}

static qd_status check_ids(const qd_call *call, lookup which, size_t tokens, qd_error *err)
{
    const qd_tensor *table = qd_call_input(call, which.table);
    for (size_t token = 0; table && token < tokens; token++) {
        int64_t id = id_of(call, which, token);
        if (id < 0 || id >= table->shape.dims[0])
            return qd_fail(err, QD_INVALID_DATA,
                           "index %" PRId64 " is out of range for the %" PRId64 " rows of input %zu", id,
                           table->shape.dims[0], which.table);
    }
    return QD_OK;
}

/* Some elements of a weight: where they lie if they are floats, else decoded into `room`. */
static float *weight_floats(const qd_call *call, size_t slot, size_t first, size_t count, float *room)
{
    const qd_tensor *weight = call->inputs[slot];
    if (weight->dtype == QD_F32)
        return (float *)weight->data + first;
    qd_coding coding =
        qd_coding_of(*(const float *)call->inputs[slot + TO_SCALE]->data,
                     (int32_t)qd_tensor_int(call->inputs[slot + TO_ZERO_POINT], 0), weight->dtype == QD_I8);
    qd_active_kernels()->dequantize((const uint8_t *)weight->data + first, count, &coding, room);
    return room;
}

static void add_embedding(const qd_call *call, lookup which, size_t token, size_t width, float *sums)
{
    size_t row = (size_t)id_of(call, which, token);
    float room[QD_CHUNK];
    for (size_t first = 0; first < width; first += QD_CHUNK) {
        size_t count = QD_MIN(width - first, QD_CHUNK);
        const float *terms = weight_floats(call, which.table, row * width + first, count, room);
        for (size_t i = 0; i < count; i++)
            sums[first + i] += terms[i];
    }
}

static void sum_embeddings(const qd_call *call, size_t token, size_t width, float *sums)
{
    memset(sums, 0, width * sizeof(float));
    for (size_t i = 0; i < QD_COUNT(lookups); i++)
        if (qd_call_input(call, lookups[i].table))
            add_embedding(call, lookups[i], token, width, sums);
}

/* The length of each sequence, as Attention's mask_index; zeros if there is no mask. */
static void count_tokens(const qd_tensor *mask, const qd_tensor *lengths)
{
    size_t count = mask ? qd_tensor_count(mask) : 0;
    memset(lengths->data, 0, qd_tensor_bytes(lengths));
    for (size_t token = 0; token < count; token++)
        ((uint32_t *)lengths->data)[token / (size_t)mask->shape.dims[1]] += qd_tensor_int(mask, token) == 1;
}

static qd_status run(const qd_call *call, qd_error *err)
{
    size_t tokens = qd_tensor_count(call->inputs[WORD_IDS]);
    size_t width = qd_tensor_count(call->inputs[GAMMA]);
    float *room = call->scratch;
    qd_tensor gamma = {.dtype = QD_F32, .data = weight_floats(call, GAMMA, 0, width, room)};
    qd_tensor beta = {.dtype = QD_F32, .data = weight_floats(call, BETA, 0, width, room + width)};
    for (size_t i = 0; i < QD_COUNT(lookups); i++)
        QD_TRY(check_ids(call, lookups[i], tokens, err));
    if (qd_call_output(call, LENGTHS))
        count_tokens(qd_call_input(call, MASK), call->outputs[LENGTHS]);
    qd_slice_tensors tensors = {.x = qd_call_output(call, SUMS), .gains = &gamma, .biases = &beta};
    qd_summed_rows_run(call, sum_embeddings, tensors);
    return QD_OK;
}

#define SHARED_FIELDS                                                                      \
    .attributes = "epsilon:float mask_index_type:int", .flags = QD_OP_COMPUTES_IN_FLOAT32, \
    .params_bytes = sizeof(qd_slices), .infer = infer, .run = run

static const qd_op ops[] = {
    {
        .name = "com.microsoft:EmbedLayerNormalization",
        .inputs = {1, FLOAT_INPUTS},
        .outputs = {1, 3},
        .check = check,
        SHARED_FIELDS,
    },
    {
        .name = "com.microsoft:QEmbedLayerNormalization",
        .inputs = {1, QUANTIZED_INPUTS},
        .outputs = {1, 2},
        .check = check_quantized,
        SHARED_FIELDS,
    },
};

const qd_op_family qd_ops_embed_norm = {ops, QD_COUNT(ops)};
