/* RotaryEmbedding: pairs of each head's first elements are turned through angles that depend on the token's place. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/sequence/heads.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"

enum {
    X,
    COSINES,
    SINES,
    POSITIONS
};

typedef struct rotary {
    qd_heads heads;
    size_t pairs;
    bool is_interleaved;
    size_t places; /* How many tokens have angles of their own: those of one item if the whole batch shares them. */
} rotary;

static qd_status check(const qd_node *node, qd_error *err)
{
    return qd_check_flag(node, "interleaved", err);
}

static qd_status check_angles(const qd_call *call, rotary *plan, qd_error *err)
{
    const qd_tensor *positions = qd_call_input(call, POSITIONS);
    const int64_t *angles = call->inputs[COSINES]->shape.dims;
    int64_t batch = (positions ? positions->shape.dims[0] : angles[0]) == 1 ? 1 : (int64_t)plan->heads.batch;
    int64_t length = (int64_t)plan->heads.length;
    int64_t pairs = (int64_t)plan->pairs;
    qd_shape table = positions ? QD_SHAPE(angles[0], pairs) : QD_SHAPE(batch, length, pairs);
    plan->places = (size_t)(batch * length);
    QD_TRY(qd_expect_indices(call, POSITIONS, err));
    QD_TRY(qd_operand_has_shape(call, POSITIONS, QD_SHAPE(batch, length), err));
    QD_TRY(qd_operand_has_shape(call, COSINES, table, err));
    return qd_operand_has_shape(call, SINES, table, err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    rotary *plan = call->params;
    QD_TRY(qd_operands_are_float32(call, ~QD_SLOT(POSITIONS), err));
    QD_TRY(qd_heads_of_input(call, X, "num_heads", &plan->heads, err));
    int64_t stated = qd_attr_int(call->node, "rotary_embedding_dim", 0);
    int64_t turned = stated != 0 ? stated : (int64_t)plan->heads.size;
    if (turned < 0 || turned > (int64_t)plan->heads.size || turned % 2 != 0)
        return qd_fail(err, QD_INVALID_DATA,
                       "'rotary_embedding_dim' is %" PRId64 ", which makes no pairs in heads of %zu", stated,
                       plan->heads.size);
    plan->pairs = (size_t)turned / 2;
    plan->is_interleaved = qd_attr_int(call->node, "interleaved", 0) != 0;
    qd_call_set_output(call, 0, QD_F32, &call->inputs[X]->shape);
    return check_angles(call, plan, err);
}

/* Pair i is the elements i * step and i * step + gap. */
static inline void turn(const float *x, const float *cosines, const float *sines, size_t pairs, size_t step, size_t gap,
                        float *restrict y)
{
    for (size_t i = 0; i < pairs; i++) {
        float real = x[i * step];
        float imaginary = x[i * step + gap];
        y[i * step] = cosines[i] * real - sines[i] * imaginary;
        y[i * step + gap] = sines[i] * real + cosines[i] * imaginary;
    }
}

static void turn_tokens(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const rotary *plan = call->params;
    const qd_heads *heads = &plan->heads;
    const qd_tensor *positions = qd_call_input(call, POSITIONS);
    size_t pairs = plan->pairs;
    for (size_t token = begin; token < end; token++) {
        size_t row = positions ? (size_t)qd_tensor_int(positions, token % plan->places) : token % plan->places;
        const float *cosines = (const float *)call->inputs[COSINES]->data + row * pairs;
        const float *sines = (const float *)call->inputs[SINES]->data + row * pairs;
        for (size_t head = 0; head < heads->count; head++) {
            size_t offset = qd_heads_offset(heads, token / heads->length, head, token % heads->length);
            const float *x = (const float *)call->inputs[X]->data + offset;
            float *y = (float *)call->outputs[0]->data + offset;
            if (plan->is_interleaved)
                turn(x, cosines, sines, pairs, 2, 1, y);
            else
                turn(x, cosines, sines, pairs, 1, pairs, y);
            memcpy(y + 2 * pairs, x + 2 * pairs, (heads->size - 2 * pairs) * sizeof(float));
        }
    }
}

static qd_status run(const qd_call *call, qd_error *err)
{
    const rotary *plan = call->params;
    const qd_heads *heads = &plan->heads;
    const qd_tensor *positions = qd_call_input(call, POSITIONS);
    int64_t rows = call->inputs[COSINES]->shape.dims[0];
    for (size_t i = 0; positions && i < plan->places; i++) {
        int64_t position = qd_tensor_int(positions, i);
        if (position < 0 || position >= rows)
            return qd_fail(err, QD_INVALID_DATA, "position %" PRId64 " is not among the %" PRId64 " that have angles",
                           position, rows);
    }
    size_t grain = qd_grain(heads->count * heads->size);
    qd_parallel_ranges(call->threads, heads->batch * heads->length, grain, turn_tokens, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "RotaryEmbedding",
        .inputs = {3, 4},
        .outputs = {1, 1},
        .attributes = "interleaved:int num_heads:int rotary_embedding_dim:int",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .params_bytes = sizeof(rotary),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_rotary = {ops, QD_COUNT(ops)};
