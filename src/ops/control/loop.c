/* Loop. */
#include "base/numbers.h"
#include "ops/control/iteration.h"
#include "ops/shared/common.h"

enum {
    TRIP_COUNT, /* In the body: the number of the iteration. */
    CONDITION,
    FIRST_STATE,
};

static qd_state_layout states_of(const qd_node *node)
{
    size_t operands = qd_node_operand_count(node);
    return (qd_state_layout){operands > FIRST_STATE ? operands - FIRST_STATE : 0, FIRST_STATE, 1};
}

static qd_status check(const qd_node *node, qd_error *err)
{
    size_t states = states_of(node).count;
    for (size_t i = 0; i < states; i++)
        if (!node->inputs[FIRST_STATE + i])
            return qd_fail(err, QD_INVALID_MODEL, "input %zu may not be omitted", FIRST_STATE + i);
    if (node->output_count < states)
        return qd_fail(err, QD_INVALID_MODEL, "it has %zu outputs for %zu carried values", node->output_count, states);
    return qd_check_body(node, "body", FIRST_STATE + states, 1 + node->output_count, err);
}

/* NULL if it is omitted; a capture may stand in its slot. */
static const qd_tensor *operand(const qd_call *call, size_t slot)
{
    return slot < qd_node_operand_count(call->node) ? call->inputs[slot] : NULL;
}

/* Some exporters declare the counter and the condition as lists of one, and their bodies rely on it. */
static qd_tensor lone_input(const qd_graph *body, size_t slot, qd_dtype dtype, void *data)
{
    const qd_port *port = &body->inputs.items[slot];
    bool is_list = port->has_shape && port->shape.rank == 1;
    return (qd_tensor){dtype, is_list ? QD_SHAPE(1) : QD_SCALAR_SHAPE, data, NULL};
}

static qd_status begin(qd_iteration *iteration, const qd_call *call, int64_t *number, bool *condition, qd_error *err)
{
    QD_TRY(qd_iteration_init(iteration, call, states_of(call->node), err));
    iteration->inputs[TRIP_COUNT] = lone_input(iteration->body, TRIP_COUNT, QD_I64, number);
    iteration->inputs[CONDITION] = lone_input(iteration->body, CONDITION, QD_BOOL, condition);
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    qd_iteration iteration;
    qd_status status = begin(&iteration, call, NULL, NULL, err);
    if (status == QD_OK)
        status = qd_iteration_foresee(&iteration, err);
    qd_iteration_deinit(&iteration);
    return status;
}

static qd_status read_limit(const qd_call *call, size_t slot, qd_dtype dtype, int64_t *limit, qd_error *err)
{
    if (!operand(call, slot))
        return QD_OK;
    QD_TRY(qd_expect_dtype(call, slot, dtype, err));
    QD_TRY(qd_expect_scalar(call, slot, err));
    *limit = qd_tensor_int(call->inputs[slot], 0);
    return QD_OK;
}

/* As in ONNX Runtime, the body's condition counts even if the node has none. */
static qd_status iterate(qd_iteration *iteration, const qd_call *call, qd_error *err)
{
    int64_t number = 0;
    bool goes_on = true;
    QD_TRY(begin(iteration, call, &number, &goes_on, err));

    int64_t trips = INT64_MAX;
    int64_t starts = 1;
    QD_TRY(read_limit(call, TRIP_COUNT, QD_I64, &trips, err));
    QD_TRY(read_limit(call, CONDITION, QD_BOOL, &starts, err));
    for (goes_on = starts != 0; goes_on && number < trips; number++)
        QD_TRY(qd_iteration_step(iteration, &goes_on, err));
    return qd_iteration_finish(iteration, err);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    qd_iteration iteration;
    qd_status status = iterate(&iteration, call, err);
    qd_iteration_deinit(&iteration);
    return status;
}

static const qd_op ops[] = {
    {
        .name = "Loop",
        .inputs = {0, QD_MANY},
        .outputs = {0, QD_MANY},
        .attributes = "body:graph!",
        .flags = QD_OP_RUNS_BODIES | QD_OP_HAS_EFFECTS,
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_loop = {ops, QD_COUNT(ops)};
