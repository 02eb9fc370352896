#include "engine/checkpoint.h"

#include <string.h>

static bool has_wanted_output(const qd_node *node, const bool *is_wanted)
{
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] && (is_wanted[node->outputs[slot]->id] || node->outputs[slot]->is_output))
            return true;
    return false;
}

static qd_status trace_outputs(const qd_checkpoint *checkpoint, qd_error *err)
{
    const qd_binding *binding = checkpoint->binding;
    bool *is_wanted = QD_NEW_ARRAY(bool, binding->tensor_count);
    if (!is_wanted)
        return qd_fail_memory(err);
    for (size_t step = binding->step_count - 1; step > checkpoint->step; step--) {
        const qd_call *call = &binding->steps[step].call;
        checkpoint->leads_to_outputs[step] = has_wanted_output(call->node, is_wanted);
        size_t read = call->op->flags & QD_OP_SHOWS_INPUTS ? 1 : call->node->input_count;
        for (size_t slot = 0; checkpoint->leads_to_outputs[step] && slot < read; slot++)
            if (call->node->inputs[slot])
                is_wanted[call->node->inputs[slot]->id] = true;
    }
    qd_free(is_wanted);
    return QD_OK;
}

/* Later steps may be placed over these. A view needs no copy, since it keeps alive what it looks at. */
static qd_status copy_placed_tensors(const qd_checkpoint *checkpoint, qd_error *err)
{
    const qd_binding *binding = checkpoint->binding;
    for (const qd_bound_step *step = binding->steps; step <= binding->steps + checkpoint->step; step++) {
        for (size_t slot = 0; !step->is_late && !step->call.is_view && slot < step->call.node->output_count; slot++) {
            const qd_value *output = step->call.node->outputs[slot];
            if (output && binding->last_steps[output->id] >= checkpoint->step)
                QD_TRY(qd_tensor_copy(&binding->tensors[output->id], &checkpoint->saved[output->id], err));
        }
    }
    return QD_OK;
}

static void discard(qd_checkpoint *checkpoint)
{
    for (size_t id = 0; checkpoint->saved && id < checkpoint->binding->tensor_count; id++)
        qd_tensor_deinit(&checkpoint->saved[id]);
    qd_free(checkpoint->saved);
    qd_free(checkpoint->leads_to_outputs);
}

qd_status qd_checkpoint_take(qd_checkpoint *checkpoint, qd_binding *binding, size_t step, qd_error *err)
{
    *checkpoint = (qd_checkpoint){binding, step, QD_NEW_ARRAY(bool, binding->step_count),
                                  QD_NEW_ARRAY(qd_tensor, binding->tensor_count)};
    qd_status status =
        checkpoint->leads_to_outputs && checkpoint->saved ? trace_outputs(checkpoint, err) : qd_fail_memory(err);
    if (status == QD_OK)
        status = copy_placed_tensors(checkpoint, err);
    if (status != QD_OK) {
        discard(checkpoint);
        return status;
    }
    for (size_t id = 0; id < binding->tensor_count; id++)
        if (binding->knowledge[id] == QD_KNOWS_NOTHING)
            checkpoint->saved[id] = qd_tensor_share(&binding->tensors[id]);
    return QD_OK;
}

void qd_checkpoint_restore(qd_checkpoint *checkpoint)
{
    qd_binding *binding = checkpoint->binding;
    for (size_t id = 0; id < binding->tensor_count; id++) {
        const qd_tensor *saved = &checkpoint->saved[id];
        if (binding->knowledge[id] == QD_KNOWS_NOTHING) {
            qd_tensor_deinit(&binding->tensors[id]);
            binding->tensors[id] = qd_tensor_share(saved);
        } else if (saved->buffer && qd_tensor_count(saved) > 0) {
            memcpy(binding->tensors[id].data, saved->data, qd_tensor_bytes(saved));
        }
    }
    discard(checkpoint);
}
