/* Cast, CastLike and BitCast. `saturate` and `round_mode` concern only 8-bit floats, which are refused as types. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

static qd_status check_cast(const qd_node *node, qd_error *err)
{
    int64_t to = qd_attr_int(node, "to", QD_UNTYPED);
    if (to <= QD_UNTYPED)
        return qd_fail(err, QD_INVALID_MODEL, "attribute 'to' is %" PRId64 ", which names no type", to);
    if (!qd_dtype_is_supported(to))
        return qd_fail(err, QD_UNSUPPORTED, "a cast to %s is not supported", qd_dtype_name(to));
    return QD_OK;
}

static qd_status infer_cast(qd_call *call, qd_error *err)
{
    (void)err;
    const qd_tensor *like = qd_call_input(call, 1);
    qd_dtype to = like ? like->dtype : (qd_dtype)qd_attr_int(call->node, "to", QD_UNTYPED);
    call->is_view = to == call->inputs[0]->dtype;
    qd_call_set_output(call, 0, to, &call->inputs[0]->shape);
    return QD_OK;
}

typedef struct cast {
    const qd_tensor *from;
    const qd_tensor *to;
} cast;

static void cast_range(void *context, size_t begin, size_t end)
{
    const cast *job = context;
    qd_convert(job->from->dtype, qd_element(job->from, (ptrdiff_t)begin), job->to->dtype,
               qd_element(job->to, (ptrdiff_t)begin), end - begin);
}

static qd_status run_cast(const qd_call *call, qd_error *err)
{
    (void)err;
    cast job = {call->inputs[0], call->outputs[0]};
    qd_parallel_ranges(call->threads, qd_tensor_count(job.to), qd_grain(0), cast_range, &job);
    return QD_OK;
}

static qd_status infer_bit_cast(qd_call *call, qd_error *err)
{
    qd_dtype from = call->inputs[0]->dtype;
    qd_dtype to = (qd_dtype)qd_attr_int(call->node, "to", QD_UNTYPED);
    if (qd_dtype_bytes(from) != qd_dtype_bytes(to))
        return qd_fail(err, QD_INVALID_MODEL, "%s and %s differ in width", qd_dtype_name(from), qd_dtype_name(to));
    if (to == QD_BOOL && from != QD_BOOL)
        return qd_fail(err, QD_UNSUPPORTED, "a bit cast to bool is not supported: most bytes are neither 0 nor 1");
    qd_call_set_output(call, 0, to, &call->inputs[0]->shape);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "Cast",
        .inputs = {1, 1},
        .outputs = {1, 1},
        .attributes = "to:int! saturate:int round_mode:string",
        .flags = QD_OP_ELEMENTWISE,
        .check = check_cast,
        .infer = infer_cast,
        .run = run_cast,
    },
    /* Not QD_OP_ELEMENTWISE: its second input takes no part in broadcasting. */
    {
        .name = "CastLike",
        .inputs = {2, 2},
        .outputs = {1, 1},
        .attributes = "saturate:int round_mode:string",
        .infer = infer_cast,
        .run = run_cast,
    },
    {
        .name = "BitCast",
        .inputs = {1, 1},
        .outputs = {1, 1},
        .attributes = "to:int!",
        .flags = QD_OP_VIEW,
        .check = check_cast,
        .infer = infer_bit_cast,
    },
};

const qd_op_family qd_ops_cast = {ops, QD_COUNT(ops)};
