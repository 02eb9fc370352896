/* A tap does nothing but keep its inputs from being fused away, so that a session's observer gets to see them. */
#include "base/numbers.h"
#include "ops/op.h"

static qd_status infer(qd_call *call, qd_error *err)
{
    (void)call;
    (void)err;
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "quantd:Tap",
        .inputs = {1, QD_VARIADIC},
        .attributes = "index:int!",
        .flags = QD_OP_HAS_EFFECTS,
        .infer = infer,
    },
};

const qd_op_family qd_ops_tap = {ops, QD_COUNT(ops)};
