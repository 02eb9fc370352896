/* LinearAttention: each head keeps a matrix from keys to values, which every token decays, updates and reads.
 * It converts its own operands, a vector at a time, since the state need not have the type of the rest. */
#include <math.h>
#include <string.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "ops/sequence/heads.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

enum {
    Q,
    K,
    V,
    PAST_STATE,
    DECAY,
    BETA,
    INPUTS
};

typedef struct linear_attention {
    qd_heads queries;
    qd_heads keys;
    qd_heads values; /* There is a state for each of these heads. */
    size_t readers;  /* How many heads of queries read each state. */
    float scale;
    size_t workspace_floats; /* For each thread. */
} linear_attention;

static qd_status check(const qd_node *node, qd_error *err)
{
    const char *rule = qd_attr_string(node, "update_rule", "gated_delta");
    bool has_both = strcmp(rule, "gated_delta") == 0;
    bool decays = has_both || strcmp(rule, "gated") == 0;
    bool corrects = has_both || strcmp(rule, "delta") == 0;
    if (!decays && !corrects && strcmp(rule, "linear") != 0)
        return qd_fail(err, QD_UNSUPPORTED, "'update_rule' is '%s', which is not supported", rule);
    if (decays != (qd_node_input(node, DECAY) != NULL) || corrects != (qd_node_input(node, BETA) != NULL))
        return qd_fail(err, QD_INVALID_MODEL, "'update_rule' is '%s', which takes %s decay and %s beta", rule,
                       decays ? "a" : "no", corrects ? "a" : "no");

    int64_t queries = qd_attr_int(node, "q_num_heads", 0);
    int64_t keys = qd_attr_int(node, "kv_num_heads", 0);
    int64_t values = qd_attr_int(node, "v_num_heads", 0);
    if (keys <= 0 || queries <= 0 || queries % keys != 0)
        return qd_fail(err, QD_INVALID_MODEL, "'q_num_heads' must be a positive multiple of 'kv_num_heads'");
    if (values < 0 || values % keys != 0 || (values > 0 && queries != keys))
        return qd_fail(err, QD_INVALID_MODEL,
                       "'v_num_heads' must be 0, or a multiple of 'kv_num_heads' where 'q_num_heads' equals that");
    return QD_OK;
}

static qd_status read_heads(const qd_call *call, linear_attention *plan, qd_error *err)
{
    const char *value_heads = qd_attr_int(call->node, "v_num_heads", 0) > 0 ? "v_num_heads" : "kv_num_heads";
    const int64_t *dims = call->inputs[Q]->shape.dims;
    for (size_t slot = Q; slot <= V; slot++)
        QD_TRY(qd_operand_has_shape(call, slot, QD_SHAPE(dims[0], dims[1], call->inputs[slot]->shape.dims[2]), err));
    QD_TRY(qd_heads_of_input(call, Q, "q_num_heads", &plan->queries, err));
    QD_TRY(qd_heads_of_input(call, K, "kv_num_heads", &plan->keys, err));
    QD_TRY(qd_heads_of_input(call, V, value_heads, &plan->values, err));
    if (plan->queries.size != plan->keys.size || plan->keys.size == 0 || plan->values.size == 0)
        return qd_fail(err, QD_INVALID_DATA, "heads of sizes %zu, %zu and %zu do not go together", plan->queries.size,
                       plan->keys.size, plan->values.size);
    plan->readers = plan->queries.count / plan->keys.count;
    return QD_OK;
}

/* A rate has either of two widths. */
static qd_status check_rate(const qd_call *call, size_t slot, int64_t usual, int64_t other, qd_error *err)
{
    const int64_t *dims = call->inputs[Q]->shape.dims;
    const qd_tensor *rate = qd_call_input(call, slot);
    int64_t width = rate && rate->shape.dims[2] == other ? other : usual;
    return qd_operand_has_shape(call, slot, QD_SHAPE(dims[0], dims[1], width), err);
}

static qd_status check_type(const qd_call *call, size_t slot, qd_error *err)
{
    const qd_tensor *input = qd_call_input(call, slot);
    if (input && (!qd_dtype_is_float(input->dtype) || input->dtype == QD_F64))
        return qd_refuse_dtype(call, slot, err);
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    linear_attention *plan = call->params;
    const qd_tensor *queries = call->inputs[Q];
    QD_TRY(read_heads(call, plan, err));
    for (size_t slot = 0; slot < INPUTS; slot++)
        QD_TRY(check_type(call, slot, err));

    const int64_t *dims = queries->shape.dims;
    int64_t heads = (int64_t)plan->values.count;
    int64_t rows = (int64_t)plan->keys.size;
    int64_t columns = (int64_t)plan->values.size;
    qd_shape state = QD_SHAPE(dims[0], heads, rows, columns);
    qd_shape outputs = QD_SHAPE((int64_t)plan->readers, heads, columns);
    QD_TRY(qd_shape_check(&state, QD_INVALID_DATA, err));
    QD_TRY(qd_shape_check(&outputs, QD_INVALID_DATA, err));
    QD_TRY(qd_operand_has_shape(call, PAST_STATE, state, err));
    QD_TRY(check_rate(call, DECAY, heads, heads * rows, err));
    QD_TRY(check_rate(call, BETA, heads, 1, err));

    const qd_tensor *past = qd_call_input(call, PAST_STATE);
    qd_dtype state_dtype = past ? past->dtype : queries->dtype;
    qd_call_set_output(call, 0, queries->dtype, &QD_SHAPE(dims[0], dims[1], (int64_t)qd_shape_count(&outputs)));
    qd_call_set_output(call, 1, state_dtype, &state);
    qd_call_set_output(call, 2, state_dtype, &QD_SHAPE(dims[0], dims[1], heads, rows, columns));
    float scale = qd_attr_float(call->node, "scale", 0);
    plan->scale = scale != 0 ? scale : 1 / sqrtf((float)rows);
    plan->workspace_floats = qd_round_up((size_t)(rows * columns + rows + 2 * columns), QD_ALIGNMENT);
    call->scratch_bytes = qd_threads_count(call->threads) * plan->workspace_floats * sizeof(float);
    return QD_OK;
}

/* One state on its way through the tokens, with room for the vectors that meet it. */
typedef struct memory {
    const qd_call *call;
    const linear_attention *plan;
    size_t head;
    size_t key_head;
    size_t rows;
    size_t columns;
    float *state;
    float *key; /* Or a query, or the decays. */
    float *value;
    float *recalled;
} memory;

/* Reads one of the vectors of `size` elements that an input consists of. */
static void load(const qd_tensor *input, size_t vector, size_t size, float *floats)
{
    qd_convert(input->dtype, qd_element(input, (ptrdiff_t)(vector * size)), QD_F32, floats, size);
}

static void store(const qd_tensor *output, size_t vector, size_t size, const float *floats)
{
    qd_convert(QD_F32, floats, output->dtype, qd_element(output, (ptrdiff_t)(vector * size)), size);
}

static void add_multiple(float *sums, float factor, const float *terms, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += factor * terms[i];
}

static void recall(const memory *m, float scale)
{
    memset(m->recalled, 0, m->columns * sizeof(float));
    for (size_t row = 0; row < m->rows; row++)
        add_multiple(m->recalled, scale * m->key[row], m->state + row * m->columns, m->columns);
}

static void decay(const memory *m, const qd_tensor *logs, size_t token)
{
    size_t heads = m->plan->values.count;
    size_t rates = (size_t)logs->shape.dims[2] / heads;
    load(logs, token * heads + m->head, rates, m->key);
    for (size_t i = 0; i < rates; i++)
        m->key[i] = expf(m->key[i]);
    for (size_t row = 0; row < m->rows; row++) {
        float factor = m->key[rates > 1 ? row : 0];
        for (size_t i = 0; i < m->columns; i++)
            m->state[row * m->columns + i] *= factor;
    }
}

static void update(const memory *m, size_t token)
{
    const qd_tensor *betas = qd_call_input(m->call, BETA);
    load(m->call->inputs[K], token * m->plan->keys.count + m->key_head, m->rows, m->key);
    load(m->call->inputs[V], token * m->plan->values.count + m->head, m->columns, m->value);
    if (betas) {
        size_t width = (size_t)betas->shape.dims[2];
        float beta = (float)qd_tensor_number(betas, token * width + m->head % width);
        recall(m, 1);
        for (size_t i = 0; i < m->columns; i++)
            m->value[i] = beta * (m->value[i] - m->recalled[i]);
    }
    for (size_t row = 0; row < m->rows; row++)
        add_multiple(m->state + row * m->columns, m->key[row], m->value, m->columns);
}

static void take_token(const memory *m, size_t token)
{
    const qd_call *call = m->call;
    const linear_attention *plan = m->plan;
    size_t place = token * plan->values.count + m->head;
    if (qd_call_input(call, DECAY))
        decay(m, call->inputs[DECAY], token);
    update(m, token);
    if (qd_call_output(call, 2))
        store(call->outputs[2], place, m->rows * m->columns, m->state);
    for (size_t reader = 0; reader < plan->readers && !qd_must_stop(); reader++) {
        load(call->inputs[Q], token * plan->queries.count + m->key_head * plan->readers + reader, m->rows, m->key);
        recall(m, plan->scale);
        store(call->outputs[0], place * plan->readers + reader, m->columns, m->recalled);
    }
}

static void run_state(void *context, size_t index, size_t thread)
{
    const qd_call *call = context;
    const linear_attention *plan = call->params;
    const qd_heads *values = &plan->values;
    memory m = {call, plan, .head = index % values->count, .rows = plan->keys.size, .columns = values->size};
    size_t state_size = m.rows * m.columns;
    m.key_head = m.head / (values->count / plan->keys.count);
    m.state = (float *)call->scratch + thread * plan->workspace_floats;
    m.key = m.state + state_size;
    m.value = m.key + m.rows;
    m.recalled = m.value + m.columns;

    if (qd_call_input(call, PAST_STATE))
        load(call->inputs[PAST_STATE], index, state_size, m.state);
    else
        memset(m.state, 0, state_size * sizeof(float));
    for (size_t step = 0; step < values->length && !qd_must_stop(); step++)
        take_token(&m, index / values->count * values->length + step);
    store(call->outputs[1], index, state_size, m.state);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const linear_attention *plan = call->params;
    qd_parallel_for(call->threads, plan->values.batch * plan->values.count, run_state, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "LinearAttention",
        .inputs = {3, INPUTS},
        .outputs = {2, 3},
        .attributes =
            "q_num_heads:int! kv_num_heads:int! v_num_heads:int update_rule:string scale:float chunk_size:int",
        .params_bytes = sizeof(linear_attention),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_linear_attention = {ops, QD_COUNT(ops)};
