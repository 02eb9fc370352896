/* The sums that ONNX Runtime's transformer optimiser fuses with the normalisation that follows them. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/norm/slices.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"
#include "ops/shared/float32.h"

/* Rows are summed and then normalised a few at a time, while they are in cache. */
typedef struct fused_rows {
    const qd_call *call;
    size_t width;
    void (*sum_row)(const qd_call *call, size_t row, size_t width, float *sums);
    qd_slice_tensors tensors; /* `x` gets the sums. */
} fused_rows;

static qd_status plan_rows(qd_call *call, const qd_shape *shape, qd_spread spread, bool has_biases, qd_error *err)
{
    qd_slices *slices = call->params;
    qd_shape row = QD_SHAPE(shape->dims[shape->rank - 1]);
    bool spans_slice[QD_MAX_RANK] = {0};
    spans_slice[shape->rank - 1] = true;
    QD_TRY(qd_shape_check(shape, QD_INVALID_DATA, err));
    *slices = (qd_slices){.spread = spread, .epsilon = qd_attr_float(call->node, "epsilon", 1e-12F)};
    qd_slices_plan(slices, shape, spans_slice, &row, has_biases ? &row : &QD_SCALAR_SHAPE);
    qd_call_set_output(call, 0, QD_F32, shape);
    return QD_OK;
}

static void run_some_rows(void *context, size_t begin, size_t end)
{
    const fused_rows *rows = context;
    for (size_t row = begin; row < end; row++)
        rows->sum_row(rows->call, row, rows->width, (float *)rows->tensors.x->data + row * rows->width);
    qd_slices_normalize_range(rows->call->params, &rows->tensors, begin, end);
}

/* Sums that are no output of their own are made in y. */
static void run_rows(fused_rows rows, size_t sum_slot)
{
    const qd_call *call = rows.call;
    const qd_slices *slices = call->params;
    rows.width = qd_walk_count(&slices->within);
    rows.tensors.y = call->outputs[0];
    rows.tensors.x = qd_call_output(call, sum_slot) ? call->outputs[sum_slot] : call->outputs[0];
    qd_parallel_ranges(call->threads, qd_walk_count(&slices->across), qd_grain(rows.width), run_some_rows, &rows);
}

static const float *row_of(const qd_tensor *table, size_t row, size_t width)
{
    return (const float *)table->data + row * width;
}

static void add_rows(const float *a, const float *b, size_t width, float *sums)
{
    for (size_t i = 0; i < width; i++)
        sums[i] = a[i] + b[i];
}

/* SkipLayerNormalization, and SkipSimplifiedLayerNormalization, which has no beta */

enum {
    SKIP = 1,
    SKIP_GAMMA,
    SKIP_BETA,
    SKIP_SUMS = 3 /* The output. */
};

static const qd_tensor *skip_beta(const qd_call *call)
{
    return *(const qd_spread *)call->op->variant == QD_DEVIATION ? qd_call_input(call, SKIP_BETA) : NULL;
}

static qd_status infer_skip(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    QD_TRY(qd_expect_all_float32(call, err));
    if (shape->rank < 2 || shape->rank > 3)
        return qd_fail(err, QD_INVALID_DATA, "input 0 has shape %s, and must have 2 or 3 axes",
                       qd_shape_format(shape).text);
    int last = shape->rank - 1;
    for (size_t slot = SKIP_GAMMA; slot < call->node->input_count; slot++)
        QD_TRY(qd_operand_has_shape(call, slot, QD_SHAPE(shape->dims[last]), err));

    /* The whole batch may share one skip. */
    const qd_shape *skip = &call->inputs[SKIP]->shape;
    qd_shape shared = QD_SHAPE(shape->dims[last - 1], shape->dims[last]);
    if (!qd_shape_equal(skip, &shared) && !qd_shape_equal(skip, &QD_SHAPE(1, shared.dims[0], shared.dims[1])))
        QD_TRY(qd_operand_has_shape(call, SKIP, *shape, err));

    qd_shape statistics = *shape;
    statistics.dims[last] = 1;
    qd_call_set_output(call, 1, QD_F32, &statistics);
    qd_call_set_output(call, 2, QD_F32, &statistics);
    qd_call_set_output(call, SKIP_SUMS, QD_F32, shape);
    return plan_rows(call, shape, *(const qd_spread *)call->op->variant, skip_beta(call) != NULL, err);
}

static void sum_skip_row(const qd_call *call, size_t row, size_t width, float *sums)
{
    const qd_tensor *skip = call->inputs[SKIP];
    const float *bias = qd_input_data(call, call->op->inputs.most - 1);
    size_t skip_rows = qd_shape_product(&skip->shape, 0, skip->shape.rank - 1);
    add_rows(row_of(call->inputs[0], row, width), row_of(skip, row % skip_rows, width), width, sums);
    if (bias)
        add_rows(sums, bias, width, sums);
}

static qd_status run_skip(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_slice_tensors tensors = {
        .gains = call->inputs[SKIP_GAMMA],
        .biases = skip_beta(call),
        .means = qd_call_output(call, 1),
        .factors = qd_call_output(call, 2),
    };
    run_rows((fused_rows){.call = call, .sum_row = sum_skip_row, .tensors = tensors}, SKIP_SUMS);
    return QD_OK;
}

/* EmbedLayerNormalization */

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    EMBED_GAMMA,
    EMBED_BETA,
    MASK,
    POSITION_IDS,
    EMBED_INPUTS,
    EMBED_SUMS = 2 /* The output. */
};

static const struct lookup {
    size_t ids;
    size_t table;
} lookups[] = {{WORD_IDS, WORDS}, {POSITION_IDS, POSITIONS}, {SEGMENT_IDS, SEGMENTS}};

static qd_status check_embed(const qd_node *node, qd_error *err)
{
    static const size_t required[] = {WORDS, POSITIONS, EMBED_GAMMA, EMBED_BETA};
    for (size_t i = 0; i < QD_COUNT(required); i++)
        if (!qd_node_input(node, required[i]))
            return qd_fail(err, QD_INVALID_MODEL, "input %zu may not be omitted", required[i]);
    if (!qd_node_input(node, SEGMENT_IDS) != !qd_node_input(node, SEGMENTS))
        return qd_fail(err, QD_INVALID_MODEL, "the segment ids and their table must be given together");
    return qd_check_flag(node, "mask_index_type", err);
}

static qd_status infer_embed(qd_call *call, qd_error *err)
{
    QD_TRY(qd_operand_has_rank(call, WORD_IDS, 2, err));
    QD_TRY(qd_operand_has_rank(call, EMBED_GAMMA, 1, err));
    const qd_shape *ids = &call->inputs[WORD_IDS]->shape;
    int64_t width = call->inputs[EMBED_GAMMA]->shape.dims[0];
    QD_TRY(qd_operands_are_float32(call, QD_SLOT(MASK) - QD_SLOT(WORDS), err));
    QD_TRY(qd_operand_has_shape(call, EMBED_BETA, QD_SHAPE(width), err));
    QD_TRY(qd_expect_indices(call, MASK, err));
    QD_TRY(qd_operand_has_shape(call, MASK, *ids, err));
    for (const struct lookup *lookup = lookups; lookup < lookups + QD_COUNT(lookups); lookup++) {
        const qd_tensor *table = qd_call_input(call, lookup->table);
        const qd_tensor *own = qd_call_input(call, lookup->ids);
        bool is_shared = lookup->ids == POSITION_IDS && own && qd_shape_equal(&own->shape, &QD_SHAPE(1, ids->dims[1]));
        QD_TRY(qd_expect_indices(call, lookup->ids, err));
        QD_TRY(qd_operand_has_shape(call, lookup->ids, is_shared ? own->shape : *ids, err));
        QD_TRY(qd_operand_has_shape(call, lookup->table, QD_SHAPE(table ? table->shape.dims[0] : 0, width), err));
    }

    qd_shape shape = QD_SHAPE(ids->dims[0], ids->dims[1], width);
    qd_call_set_output(call, 1, QD_I32, &QD_SHAPE(ids->dims[0]));
    qd_call_set_output(call, EMBED_SUMS, QD_F32, &shape);
    return plan_rows(call, &shape, QD_DEVIATION, true, err);
}

/* Only positions can be without ids, and they then count from 0. */
static int64_t id_of(const qd_call *call, const struct lookup *lookup, size_t token)
{
    const qd_tensor *ids = qd_call_input(call, lookup->ids);
    if (!ids)
        return (int64_t)token % call->inputs[WORD_IDS]->shape.dims[1];
    return qd_tensor_int(ids, token % qd_tensor_count(ids));
}

static qd_status check_ids(const qd_call *call, const struct lookup *lookup, qd_error *err)
{
    const qd_tensor *table = qd_call_input(call, lookup->table);
    size_t tokens = table ? qd_tensor_count(call->inputs[WORD_IDS]) : 0;
    for (size_t token = 0; token < tokens; token++) {
        int64_t id = id_of(call, lookup, token);
        if (id < 0 || id >= table->shape.dims[0])
            return qd_fail(err, QD_INVALID_DATA,
                           "index %" PRId64 " is out of range for the %" PRId64 " rows of input %zu", id,
                           table->shape.dims[0], lookup->table);
    }
    return QD_OK;
}

static void sum_embeddings(const qd_call *call, size_t token, size_t width, float *sums)
{
    memset(sums, 0, width * sizeof(float));
    for (const struct lookup *lookup = lookups; lookup < lookups + QD_COUNT(lookups); lookup++) {
        const qd_tensor *table = qd_call_input(call, lookup->table);
        if (table)
            add_rows(sums, row_of(table, (size_t)id_of(call, lookup, token), width), width, sums);
    }
}

/* The length of each sequence, as Attention's mask_index; zeros if there is no mask. */
static void count_tokens(const qd_tensor *mask, const qd_tensor *lengths)
{
    size_t count = mask ? qd_tensor_count(mask) : 0;
    memset(lengths->data, 0, qd_tensor_bytes(lengths));
    for (size_t token = 0; token < count; token++)
        ((uint32_t *)lengths->data)[token / (size_t)mask->shape.dims[1]] += qd_tensor_int(mask, token) == 1;
}

static qd_status run_embed(const qd_call *call, qd_error *err)
{
    for (size_t i = 0; i < QD_COUNT(lookups); i++)
        QD_TRY(check_ids(call, &lookups[i], err));
    if (qd_call_output(call, 1))
        count_tokens(qd_call_input(call, MASK), call->outputs[1]);
    qd_slice_tensors tensors = {.gains = call->inputs[EMBED_GAMMA], .biases = call->inputs[EMBED_BETA]};
    run_rows((fused_rows){.call = call, .sum_row = sum_embeddings, .tensors = tensors}, EMBED_SUMS);
    return QD_OK;
}

#define SKIP_NORM(op_name, most_inputs, spread)                                                          \
    {                                                                                                    \
        .name = (op_name), .inputs = {3, most_inputs}, .outputs = {1, 4}, .attributes = "epsilon:float", \
        .flags = QD_OP_COMPUTES_IN_FLOAT32, .float32_outputs = QD_SLOT(1) | QD_SLOT(2),                  \
        .params_bytes = sizeof(qd_slices), .variant = &(const qd_spread){spread}, .infer = infer_skip,   \
        .run = run_skip,                                                                                 \
    }

static const qd_op ops[] = {
    SKIP_NORM("com.microsoft:SkipLayerNormalization", 5, QD_DEVIATION),
    SKIP_NORM("com.microsoft:SkipSimplifiedLayerNormalization", 4, QD_ROOT_MEAN_SQUARE),
    {
        .name = "com.microsoft:EmbedLayerNormalization",
        .inputs = {1, EMBED_INPUTS},
        .outputs = {1, 3},
        .attributes = "epsilon:float mask_index_type:int",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .params_bytes = sizeof(qd_slices),
        .check = check_embed,
        .infer = infer_embed,
        .run = run_embed,
    },
};

const qd_op_family qd_ops_fused_norm = {ops, QD_COUNT(ops)};
