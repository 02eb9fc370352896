#include "ops/call.h"

#include <string.h>

#include "base/allowance.h"
#include "ops/widening.h"

#define IN_NODE(step, call, err) \
    QD_TRY_IN(step, err, "node '%s' (%s)", qd_node_label((call)->node), op_label((call)->op))

static const char *op_label(const qd_op *op)
{
    const char *colon = strrchr(op->name, ':');
    return colon ? colon + 1 : op->name;
}

qd_status qd_call_init(qd_call *call, const qd_op *op, const qd_node *node, qd_tensor *tensors, qd_arena *arena,
                       qd_error *err)
{
    *call = (qd_call){
        .op = op,
        .node = node,
        .inputs = QD_ARENA_NEW(arena, const qd_tensor *, node->input_count),
        .outputs = QD_ARENA_NEW(arena, qd_tensor *, node->output_count),
        .params = qd_arena_alloc(arena, op->params_bytes, 1),
    };
    QD_TRY(qd_arena_status(arena, err));
    for (size_t slot = 0; slot < node->input_count; slot++)
        call->inputs[slot] = node->inputs[slot] ? &tensors[node->inputs[slot]->id] : NULL;
    for (size_t slot = 0; slot < node->output_count; slot++)
        call->outputs[slot] = node->outputs[slot] ? &tensors[node->outputs[slot]->id] : NULL;
    return QD_OK;
}

qd_status qd_call_infer(qd_call *call, qd_error *err)
{
    memset(call->params, 0, call->op->params_bytes);
    call->scratch_bytes = 0;
    call->is_view = call->op->flags & QD_OP_VIEW;
    /* Where a shape depends on data, most of the computing may be here. */
    qd_allowance_open_operator();
    qd_status status = qd_needs_widening(call) ? qd_infer_widened(call, err) : call->op->infer(call, err);
    IN_NODE(qd_allowance_close_operator(status, err), call, err);
    for (size_t slot = 0; slot < call->node->output_count; slot++)
        if (call->outputs[slot])
            IN_NODE(qd_shape_check(&call->outputs[slot]->shape, QD_INVALID_DATA, err), call, err);
    /* Such a call is not run, and the other axes of an empty tensor may be of any length. */
    if (qd_call_output_elements(call) == 0)
        call->scratch_bytes = 0;
    return QD_OK;
}

size_t qd_call_output_elements(const qd_call *call)
{
    size_t count = 0;
    for (size_t slot = 0; slot < call->node->output_count; slot++)
        count += call->outputs[slot] ? qd_tensor_count(call->outputs[slot]) : 0;
    return count;
}

qd_status qd_call_run(const qd_call *call, qd_error *err)
{
    if (!(call->op->flags & QD_OP_RUNS_BODIES) && qd_call_output_elements(call) == 0)
        return QD_OK;
    qd_allowance_open_operator();
    qd_status status = qd_needs_widening(call) ? qd_run_widened(call, err) : call->op->run(call, err);
    IN_NODE(qd_allowance_close_operator(status, err), call, err);
    return QD_OK;
}

qd_status qd_call_blame(const qd_call *call, qd_status status, qd_error *err)
{
    IN_NODE(status, call, err);
    return QD_OK;
}

/* Borrowed elements may not last as long as the view must, so those are copied. */
static qd_status make_view(const qd_tensor *input, qd_tensor *output, qd_error *err)
{
    qd_tensor view = {output->dtype, output->shape, input->data, input->buffer};
    if (!view.buffer)
        return qd_tensor_copy(&view, output, err);
    *output = qd_tensor_share(&view);
    return QD_OK;
}

qd_status qd_call_run_alone(qd_call *call, qd_error *err)
{
    if (call->is_view)
        return make_view(call->inputs[0], call->outputs[0], err);
    for (size_t slot = 0; slot < call->node->output_count; slot++) {
        qd_tensor *output = call->outputs[slot];
        if (output)
            IN_NODE(qd_tensor_init(output, output->dtype, &output->shape, err), call, err);
    }

    call->scratch = qd_alloc(call->scratch_bytes, 1);
    qd_status status = call->scratch ? qd_call_run(call, err) : qd_fail_memory(err);
    qd_free(call->scratch);
    call->scratch = NULL;
    return status;
}
