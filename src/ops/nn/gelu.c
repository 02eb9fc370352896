/* Gelu, exact and approximated by tanh. */
#include <string.h>

#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/shared/float32.h"

static bool approximates_by(const qd_node *node, const char *name)
{
    return strcmp(qd_attr_string(node, "approximate", "none"), name) == 0;
}

static qd_status check(const qd_node *node, qd_error *err)
{
    if (approximates_by(node, "none") || approximates_by(node, "tanh"))
        return QD_OK;
    return qd_fail(err, QD_INVALID_MODEL, "'approximate' cannot be '%s'", qd_attr_string(node, "approximate", ""));
}

static qd_status infer(qd_call *call, qd_error *err)
{
    qd_call_set_output(call, 0, QD_F32, &call->inputs[0]->shape);
    return qd_expect_all_float32(call, err);
}

static void exact(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    qd_active_kernels()->floats.gelu(x + begin, end - begin, y + begin);
}

static void by_tanh(void *context, size_t begin, size_t end)
{
    const float root_two_over_pi = 0.797884561F;
    const qd_call *call = context;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    /* (1 + tanh u) / 2 is the logistic function of 2u. */
    for (size_t i = begin; i < end; i++)
        y[i] = x[i] / (1 + expf(-2 * root_two_over_pi * (x[i] + 0.044715F * x[i] * x[i] * x[i])));
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_range_task *task = approximates_by(call->node, "tanh") ? by_tanh : exact;
    qd_parallel_ranges(call->threads, qd_tensor_count(call->outputs[0]), qd_grain(0), task, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "Gelu",
        .inputs = {1, 1},
        .outputs = {1, 1},
        .attributes = "approximate:string",
        .flags = QD_OP_ELEMENTWISE,
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_gelu = {ops, QD_COUNT(ops)};
