#include "ops/sequence/operands.h"

#include "base/numbers.h"
#include "ops/shared/common.h"

qd_status qd_operand_has_rank(const qd_call *call, size_t slot, int rank, qd_error *err)
{
    const qd_tensor *input = qd_call_input(call, slot);
    if (input && input->shape.rank != rank)
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, and must have %d axes", slot,
                       qd_shape_format(&input->shape).text, rank);
    return QD_OK;
}

qd_status qd_operand_has_shape(const qd_call *call, size_t slot, qd_shape shape, qd_error *err)
{
    const qd_tensor *input = qd_call_input(call, slot);
    if (input && !qd_shape_equal(&input->shape, &shape))
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, and must have %s", slot,
                       qd_shape_format(&input->shape).text, qd_shape_format(&shape).text);
    return QD_OK;
}

qd_status qd_operand_broadcasts_to(const qd_call *call, size_t slot, const qd_shape *shape, qd_error *err)
{
    const qd_tensor *input = qd_call_input(call, slot);
    qd_shape both = *shape;
    if (input && (qd_broadcast_shape(&both, &input->shape, err) != QD_OK || !qd_shape_equal(&both, shape)))
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, which does not broadcast to %s", slot,
                       qd_shape_format(&input->shape).text, qd_shape_format(shape).text);
    return QD_OK;
}

qd_status qd_operands_are_float32(const qd_call *call, unsigned slots, qd_error *err)
{
    for (size_t slot = 0; slot < call->node->input_count; slot++)
        if (slots & QD_SLOT(slot) && call->inputs[slot] && call->inputs[slot]->dtype != QD_F32)
            return qd_refuse_dtype(call, slot, err);
    return QD_OK;
}

qd_status qd_scratch_set_aside(qd_call *call, qd_dtype dtype, qd_shape shape, size_t *offset, qd_error *err)
{
    QD_TRY(qd_shape_check(&shape, QD_INVALID_DATA, err));
    *offset = call->scratch_bytes;
    call->scratch_bytes += qd_round_up(qd_shape_count(&shape) * qd_dtype_bytes(dtype), QD_ALIGNMENT);
    return QD_OK;
}
