/* BatchNormalization, by the statistics that it is given or, in training mode, by those of the batch. */
#include <math.h>

#include "base/numbers.h"
#include "ops/norm/slices.h"
#include "ops/norm/strand.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

enum {
    X,
    GAINS,
    BIASES,
    MEANS,
    VARIANCES,
    INPUTS
};

/* Scratch has a row of float64 for each of the four parameters. */
typedef struct batch_norm {
    size_t channels;
    size_t plane_size;
    float epsilon;
    bool is_training;
    qd_slices slices; /* For training. */
} batch_norm;

static qd_status check(const qd_node *node, qd_error *err)
{
    if (qd_attr_int(node, "training_mode", 0) == 0 && (qd_node_output(node, 1) || qd_node_output(node, 2)))
        return qd_fail(err, QD_INVALID_MODEL, "it gives running statistics only in 'training_mode'");
    return qd_check_flag(node, "training_mode", err);
}

static void plan_training(batch_norm *plan, const qd_shape *x)
{
    qd_shape by_channel = QD_SHAPE((int64_t)plan->channels, 1);
    qd_shape planes = QD_SHAPE(x->rank > 0 ? x->dims[0] : 1, (int64_t)plan->channels, (int64_t)plan->plane_size);
    plan->slices = (qd_slices){.spread = QD_DEVIATION, .epsilon = plan->epsilon};
    qd_slices_plan(&plan->slices, &planes, (const bool[]){true, false, true}, &by_channel, &by_channel);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[X]->shape;
    batch_norm *plan = call->params;
    *plan = (batch_norm){
        .channels = shape->rank > 1 ? (size_t)shape->dims[1] : 1,
        .plane_size = qd_shape_product(shape, 2, shape->rank),
        .epsilon = qd_attr_float(call->node, "epsilon", 1e-5F),
        .is_training = qd_attr_int(call->node, "training_mode", 0) != 0,
    };
    QD_TRY(qd_expect_strands(call, QD_SLOT(INPUTS) - 1, err));
    for (size_t slot = GAINS; slot < INPUTS; slot++)
        if (qd_tensor_count(call->inputs[slot]) != plan->channels)
            return qd_fail(err, QD_INVALID_DATA, "input %zu has %zu values for %zu channels", slot,
                           qd_tensor_count(call->inputs[slot]), plan->channels);
    qd_call_set_output(call, 0, call->inputs[X]->dtype, shape);
    qd_call_set_output(call, 1, call->inputs[MEANS]->dtype, &call->inputs[MEANS]->shape);
    qd_call_set_output(call, 2, call->inputs[VARIANCES]->dtype, &call->inputs[VARIANCES]->shape);
    call->scratch_bytes = (INPUTS - GAINS) * plan->channels * sizeof(double);
    if (plan->is_training)
        plan_training(plan, shape);
    return QD_OK;
}

static double *row_of(const qd_call *call, size_t slot)
{
    const batch_norm *plan = call->params;
    return (double *)call->scratch + (slot - GAINS) * plan->channels;
}

/* Inference */

typedef struct affine {
    double mean;
    double slope;
    double bias;
} affine;

static void map_floats(affine map, const float *x, size_t count, float *y)
{
    for (size_t i = 0; i < count; i++)
        y[i] = (x[i] - (float)map.mean) * (float)map.slope + (float)map.bias;
}

static void map_any(affine map, const qd_tensor *x, size_t begin, size_t end, const qd_tensor *y)
{
    double values[QD_CHUNK];
    for (size_t first = begin; first < end; first += QD_CHUNK) {
        size_t count = QD_MIN(end - first, QD_CHUNK);
        qd_strand_load((qd_strand){x, (ptrdiff_t)first, 1, count}, values);
        for (size_t i = 0; i < count; i++)
            values[i] = (values[i] - map.mean) * map.slope + map.bias;
        qd_strand_store((qd_strand){y, (ptrdiff_t)first, 1, count}, values);
    }
}

static void map_planes(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const batch_norm *plan = call->params;
    const qd_tensor *x = call->inputs[X];
    const qd_tensor *y = call->outputs[0];
    for (size_t plane = begin; plane < end; plane++) {
        size_t channel = plane % plan->channels;
        size_t first = plane * plan->plane_size;
        affine map = {row_of(call, MEANS)[channel], row_of(call, GAINS)[channel], row_of(call, BIASES)[channel]};
        if (x->dtype == QD_F32)
            map_floats(map, (const float *)x->data + first, plan->plane_size, (float *)y->data + first);
        else
            map_any(map, x, first, first + plan->plane_size, y);
    }
}

static void run_inference(const qd_call *call)
{
    const batch_norm *plan = call->params;
    double *slopes = row_of(call, GAINS);
    const double *variances = row_of(call, VARIANCES);
    for (size_t slot = GAINS; slot < INPUTS; slot++)
        qd_strand_load((qd_strand){call->inputs[slot], 0, 1, plan->channels}, row_of(call, slot));
    for (size_t i = 0; i < plan->channels; i++)
        slopes[i] /= sqrt(variances[i] + plan->epsilon);
    size_t planes = qd_tensor_count(call->inputs[X]) / plan->plane_size;
    qd_parallel_ranges(call->threads, planes, qd_grain(plan->plane_size), map_planes, (void *)call);
}

/* Training */

static void update_running(const qd_call *call, size_t slot, const qd_tensor *updated)
{
    const batch_norm *plan = call->params;
    const double *of_batch = row_of(call, slot);
    double momentum = qd_attr_float(call->node, "momentum", 0.9F);
    for (size_t i = 0; i < plan->channels; i++)
        qd_store_number(updated, i, qd_load_number(call->inputs[slot], i) * momentum + of_batch[i] * (1 - momentum));
}

static void run_training(const qd_call *call)
{
    const batch_norm *plan = call->params;
    qd_slice_tensors tensors = {
        .x = call->inputs[X],
        .gains = call->inputs[GAINS],
        .biases = call->inputs[BIASES],
        .y = call->outputs[0],
        .means = &(qd_tensor){.dtype = QD_F64, .data = row_of(call, MEANS)},
        .variances = &(qd_tensor){.dtype = QD_F64, .data = row_of(call, VARIANCES)},
    };
    qd_slices_normalize(&plan->slices, &tensors, call->threads);
    update_running(call, MEANS, qd_call_output(call, 1));
    update_running(call, VARIANCES, qd_call_output(call, 2));
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const batch_norm *plan = call->params;
    if (plan->is_training)
        run_training(call);
    else
        run_inference(call);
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
