/* For the `infer` of operators with many inputs of fixed shapes, and several arrays in scratch. */
#ifndef QD_OPS_SEQUENCE_OPERANDS_H
#define QD_OPS_SEQUENCE_OPERANDS_H

#include "ops/op.h"

/* Each of these passes an input that is omitted. */
qd_status qd_operand_has_rank(const qd_call *call, size_t slot, int rank, qd_error *err);
qd_status qd_operand_has_shape(const qd_call *call, size_t slot, qd_shape shape, qd_error *err);
qd_status qd_operand_broadcasts_to(const qd_call *call, size_t slot, const qd_shape *shape, qd_error *err);

/* Fails unless the inputs in `slots`, which are QD_SLOTs, are float32. */
qd_status qd_operands_are_float32(const qd_call *call, unsigned slots, qd_error *err);

/* Adds room for an array to the scratch that the call asks for, and gives its offset in bytes. */
qd_status qd_scratch_set_aside(qd_call *call, qd_dtype dtype, qd_shape shape, size_t *offset, qd_error *err);

static inline void *qd_scratch_array(const qd_call *call, size_t offset)
{
    return (char *)call->scratch + offset;
}

/* The elements of an output; NULL if it is omitted. */
static inline void *qd_result_data(const qd_call *call, size_t slot)
{
    const qd_tensor *output = qd_call_output(call, slot);
    return output ? output->data : NULL;
}

#endif
