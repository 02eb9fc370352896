/* For operators that compute in float32 only (see QD_OP_COMPUTES_IN_FLOAT32). */
#ifndef QD_OPS_SHARED_FLOAT32_H
#define QD_OPS_SHARED_FLOAT32_H

#include "ops/op.h"

static inline qd_status qd_expect_all_float32(const qd_call *call, qd_error *err)
{
    for (size_t slot = 0; slot < call->node->input_count; slot++)
        if (call->inputs[slot] && call->inputs[slot]->dtype != QD_F32)
            return qd_fail(err, QD_UNSUPPORTED, "input %zu is %s, and only float32 is supported here", slot,
                           qd_dtype_name(call->inputs[slot]->dtype));
    return QD_OK;
}

/* The elements of an input; NULL if it is omitted. */
static inline const void *qd_input_data(const qd_call *call, size_t slot)
{
    const qd_tensor *input = qd_call_input(call, slot);
    return input ? input->data : NULL;
}

#endif
