/* Standing in for float16 and bfloat16 in operators that are written for float32 (QD_OP_COMPUTES_IN_FLOAT32). */
#ifndef QD_OPS_WIDENING_H
#define QD_OPS_WIDENING_H

#include "ops/op.h"

bool qd_needs_widening(const qd_call *call);

/* In place of the operator's own `infer` and `run`, for such a call. */
qd_status qd_infer_widened(qd_call *call, qd_error *err);
qd_status qd_run_widened(const qd_call *call, qd_error *err);

#endif
