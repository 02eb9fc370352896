#include "ops/shared/elementwise.h"

#include "base/numbers.h"
#include "ops/shared/common.h"

qd_status qd_elementwise_plan(qd_call *call, size_t operand_count, qd_dtype dtype, qd_error *err)
{
    qd_shape shape = call->inputs[0]->shape;
    for (size_t slot = 1; slot < call->node->input_count; slot++)
        QD_TRY(qd_broadcast_shape(&shape, &call->inputs[slot]->shape, err));
    qd_broadcast *loop = call->params;
    loop->operand_count = operand_count;
    qd_broadcast_plan(loop, call->inputs, &shape);
    qd_call_set_output(call, 0, dtype, &shape);
    return QD_OK;
}

static float read_coefficient(const qd_node *node, qd_coefficient coefficient)
{
    return coefficient.name ? qd_attr_float(node, coefficient.name, coefficient.fallback) : 0;
}

qd_status qd_elementwise_choose(qd_call *call, const qd_formula *formula, qd_lane lane, qd_error *err)
{
    qd_broadcast *loop = call->params;
    loop->kernel = formula->kernels[lane];
    if (!loop->kernel)
        return qd_refuse_dtype(call, 0, err);
    for (size_t i = 0; i < QD_WALK_ARRAYS; i++)
        loop->operand_dtypes[i] = qd_lane_dtype(lane);
    loop->result_dtype = formula->gives_bool ? QD_BOOL : qd_lane_dtype(lane);
    loop->alpha = read_coefficient(call->node, formula->alpha);
    loop->beta = read_coefficient(call->node, formula->beta);
    return QD_OK;
}

qd_status qd_elementwise_infer_with(qd_call *call, const qd_formula *formula, qd_error *err)
{
    qd_dtype dtype = call->inputs[0]->dtype;
    size_t input_count = call->node->input_count;
    for (size_t slot = 1; slot < input_count; slot++)
        QD_TRY(qd_expect_dtype(call, slot, dtype, err));
    QD_TRY(qd_elementwise_choose(call, formula, qd_lane_of(dtype), err));
    return qd_elementwise_plan(call, QD_MIN(input_count, (size_t)2), formula->gives_bool ? QD_BOOL : dtype, err);
}

qd_status qd_elementwise_infer(qd_call *call, qd_error *err)
{
    return qd_elementwise_infer_with(call, call->op->variant, err);
}

qd_status qd_elementwise_run(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_broadcast *loop = call->params;
    const qd_tensor *output = call->outputs[0];
    qd_broadcast_run(loop, call->threads, call->inputs, output);
    /* Params have a fixed size and inputs no fixed number, so these walks are planned late. */
    for (size_t slot = loop->operand_count; slot < call->node->input_count; slot++) {
        const qd_tensor *pair[] = {output, call->inputs[slot]};
        qd_broadcast next = *loop;
        qd_broadcast_plan(&next, pair, &output->shape);
        qd_broadcast_run(&next, call->threads, pair, output);
    }
    return QD_OK;
}
