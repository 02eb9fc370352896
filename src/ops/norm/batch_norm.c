/* BatchNormalization, by the statistics that it is given or, in training mode, by those of the batch. */
#include <math.h>

#include "base/numbers.h"
#include "ops/norm/slices.h"
#include "ops/norm/strand.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"
#include "ops/shared/elementwise.h"

enum {
    X,
    GAINS,
    BIASES,
    MEANS,
    VARIANCES,
    INPUTS
};

typedef struct batch_norm {
    bool is_training;
    qd_slices slices;
    qd_broadcast loop;
    /* Two tensors in scratch, with an element for each channel: the batch's means and variances in training mode, and
     * else the slope and the intercept that all four parameters come to. */
    qd_tensor by_channel[2];
    size_t offsets[2];
} batch_norm;

#define AFFINE(name, T)                                            \
    static void name(const qd_span *span)                          \
    {                                                              \
        const qd_span s = *span;                                   \
        const T *x = s.operands[0];                                \
        const T *slopes = s.operands[1];                           \
        const T *intercepts = s.operands[2];                       \
        for (size_t i = 0; i < s.count; i++)                       \
            ((T *)s.result)[i] = x[i] * slopes[i] + intercepts[i]; \
    }

AFFINE(affine_f32, float)
AFFINE(affine_f64, double)

static qd_status check(const qd_node *node, qd_error *err)
{
    if (qd_attr_int(node, "training_mode", 0) == 0 && (qd_node_output(node, 1) || qd_node_output(node, 2)))
        return qd_fail(err, QD_INVALID_MODEL, "it gives running statistics only in 'training_mode'");
    return qd_check_flag(node, "training_mode", err);
}

static void plan_inference(batch_norm *plan, const qd_tensor *x)
{
    qd_dtype lane = plan->by_channel[0].dtype;
    plan->loop = (qd_broadcast){
        .kernel = lane == QD_F64 ? affine_f64 : affine_f32,
        .operand_count = 3,
        .operand_dtypes = {lane, lane, lane},
        .result_dtype = lane,
    };
    qd_broadcast_plan(&plan->loop, (const qd_tensor *[]){x, &plan->by_channel[0], &plan->by_channel[1]}, &x->shape);
}

static void plan_training(batch_norm *plan, const qd_shape *x, float epsilon)
{
    const qd_shape *by_channel = &plan->by_channel[0].shape;
    bool spans_slice[QD_MAX_RANK];
    for (int axis = 0; axis < QD_MAX_RANK; axis++)
        spans_slice[axis] = axis != 1;
    plan->slices = (qd_slices){.spread = QD_DEVIATION, .epsilon = epsilon};
    qd_slices_plan(&plan->slices, x, spans_slice, by_channel, by_channel);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    batch_norm *plan = call->params;
    const qd_tensor *x = call->inputs[X];
    int64_t channels = x->shape.rank > 1 ? x->shape.dims[1] : 1;
    QD_TRY(qd_expect_strands(call, QD_SLOT(INPUTS) - 1, err));
    for (size_t slot = GAINS; slot < INPUTS; slot++)
        if (qd_tensor_count(call->inputs[slot]) != (size_t)channels)
            return qd_fail(err, QD_INVALID_DATA, "input %zu has %zu values for %zu channels", slot,
                           qd_tensor_count(call->inputs[slot]), (size_t)channels);

    plan->is_training = qd_attr_int(call->node, "training_mode", 0) != 0;
    qd_tensor by_channel = {.dtype = plan->is_training || x->dtype == QD_F64 ? QD_F64 : QD_F32};
    for (int axis = 1; axis < x->shape.rank; axis++)
        by_channel.shape.dims[by_channel.shape.rank++] = axis == 1 ? channels : 1;
    for (size_t i = 0; i < 2; i++) {
        plan->by_channel[i] = by_channel;
        QD_TRY(qd_scratch_set_aside(call, by_channel.dtype, by_channel.shape, &plan->offsets[i], err));
        qd_call_set_output(call, 1 + i, call->inputs[MEANS + i]->dtype, &call->inputs[MEANS + i]->shape);
    }
    qd_call_set_output(call, 0, x->dtype, &x->shape);
    if (plan->is_training)
        plan_training(plan, &x->shape, qd_attr_float(call->node, "epsilon", 1e-5F));
    else
        plan_inference(plan, x);
    return QD_OK;
}

static void run_inference(const qd_call *call, const qd_tensor *slopes, const qd_tensor *intercepts)
{
    const batch_norm *plan = call->params;
    const qd_tensor **in = call->inputs;
    float epsilon = qd_attr_float(call->node, "epsilon", 1e-5F);
    size_t channels = qd_tensor_count(slopes);
    for (size_t i = 0; i < channels; i++) {
        double slope = qd_load_number(in[GAINS], i) / sqrt(qd_load_number(in[VARIANCES], i) + epsilon);
        qd_store_number(slopes, i, slope);
        qd_store_number(intercepts, i, qd_load_number(in[BIASES], i) - qd_load_number(in[MEANS], i) * slope);
    }
    qd_broadcast_run(&plan->loop, call->threads, (const qd_tensor *[]){in[X], slopes, intercepts}, call->outputs[0]);
}

static void update_running(const qd_call *call, size_t slot, const qd_tensor *of_batch, const qd_tensor *updated)
{
    double momentum = qd_attr_float(call->node, "momentum", 0.9F);
    size_t channels = qd_tensor_count(of_batch);
    for (size_t i = 0; i < channels; i++)
        qd_store_number(updated, i,
                        qd_load_number(call->inputs[slot], i) * momentum +
                            qd_load_number(of_batch, i) * (1 - momentum));
}

static void run_training(const qd_call *call, const qd_tensor *means, const qd_tensor *variances)
{
    const batch_norm *plan = call->params;
    qd_slice_tensors tensors = {
        .x = call->inputs[X],
        .gains = call->inputs[GAINS],
        .biases = call->inputs[BIASES],
        .y = call->outputs[0],
        .means = means,
        .variances = variances,
    };
    qd_slices_normalize(&plan->slices, &tensors, call->threads);
    update_running(call, MEANS, means, qd_call_output(call, 1));
    update_running(call, VARIANCES, variances, qd_call_output(call, 2));
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const batch_norm *plan = call->params;
    qd_tensor by_channel[] = {plan->by_channel[0], plan->by_channel[1]};
    for (size_t i = 0; i < 2; i++)
        by_channel[i].data = qd_scratch_array(call, plan->offsets[i]);
    if (plan->is_training)
        run_training(call, &by_channel[0], &by_channel[1]);
    else
        run_inference(call, &by_channel[0], &by_channel[1]);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "BatchNormalization",
        .inputs = {INPUTS, INPUTS},
        .outputs = {1, 3},
        .attributes = "epsilon:float momentum:float training_mode:int",
        .params_bytes = sizeof(batch_norm),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_batch_norm = {ops, QD_COUNT(ops)};
