/* If. */
#include "base/numbers.h"
#include "ops/control/host.h"
#include "ops/shared/common.h"

static qd_status check(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_body(node, "then_branch", 0, node->output_count, err));
    return qd_check_body(node, "else_branch", 0, node->output_count, err);
}

static qd_status evaluate(const qd_call *call, bool condition, const qd_tensor **outputs, qd_error *err)
{
    const qd_graph *body = qd_node_body(call->node, condition ? "then_branch" : "else_branch");
    qd_tensor *inputs = qd_body_inputs(call, body);
    qd_status status = inputs ? call->host->evaluate(call->host, body, inputs, outputs, err) : qd_fail_memory(err);
    qd_free(inputs);
    return status;
}

/* Even a condition that is known may follow from trial sizes, so only what both branches agree on counts. */
static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_tensor *if_true;
    const qd_tensor *if_false;
    QD_TRY(evaluate(call, true, &if_true, err));
    QD_TRY(evaluate(call, false, &if_false, err));
    for (size_t slot = 0; slot < call->node->output_count; slot++)
        if (qd_is_same_kind(&if_true[slot], &if_false[slot]))
            qd_call_set_output(call, slot, if_true[slot].dtype, &if_true[slot].shape);
    return QD_OK;
}

static qd_status run(const qd_call *call, qd_error *err)
{
    QD_TRY(qd_expect_dtype(call, 0, QD_BOOL, err));
    QD_TRY(qd_expect_scalar(call, 0, err));
    const qd_tensor *results;
    QD_TRY(evaluate(call, qd_tensor_int(call->inputs[0], 0) != 0, &results, err));
    for (size_t slot = 0; slot < call->node->output_count; slot++)
        if (call->outputs[slot])
            QD_TRY(qd_tensor_copy(&results[slot], call->outputs[slot], err));
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "If",
        .inputs = {1, 1},
        .outputs = {0, QD_MANY},
        .attributes = "then_branch:graph! else_branch:graph!",
        .flags = QD_OP_RUNS_BODIES | QD_OP_HAS_EFFECTS,
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_branch = {ops, QD_COUNT(ops)};
