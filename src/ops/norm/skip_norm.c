/* ONNX Runtime's SkipLayerNormalization, and SkipSimplifiedLayerNormalization, which has no beta. */
#include "base/numbers.h"
#include "ops/norm/summed_rows.h"
#include "ops/sequence/operands.h"
#include "ops/shared/float32.h"

enum {
    SKIP = 1,
    SKIP_GAMMA,
    SKIP_BETA,
    SKIP_SUMS = 3 /* The output. */
};

static const qd_tensor *skip_beta(const qd_call *call)
{
    return *(const qd_spread *)call->op->variant == QD_DEVIATION ? qd_call_input(call, SKIP_BETA) : NULL;
}

static qd_status infer_skip(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    QD_TRY(qd_expect_all_float32(call, err));
    if (shape->rank < 2 || shape->rank > 3)
        return qd_fail(err, QD_INVALID_DATA, "input 0 has shape %s, and must have 2 or 3 axes",
                       qd_shape_format(shape).text);
    int last = shape->rank - 1;
    for (size_t slot = SKIP_GAMMA; slot < call->node->input_count; slot++)
        QD_TRY(qd_operand_has_shape(call, slot, QD_SHAPE(shape->dims[last]), err));

    /* The whole batch may share one skip. */
    const qd_shape *skip = &call->inputs[SKIP]->shape;
    qd_shape shared = QD_SHAPE(shape->dims[last - 1], shape->dims[last]);
    if (!qd_shape_equal(skip, &shared) && !qd_shape_equal(skip, &QD_SHAPE(1, shared.dims[0], shared.dims[1])))
        QD_TRY(qd_operand_has_shape(call, SKIP, *shape, err));

    qd_shape statistics = *shape;
    statistics.dims[last] = 1;
    qd_call_set_output(call, 1, QD_F32, &statistics);
    qd_call_set_output(call, 2, QD_F32, &statistics);
    qd_call_set_output(call, SKIP_SUMS, QD_F32, shape);
    return qd_summed_rows_plan(call, shape, *(const qd_spread *)call->op->variant, skip_beta(call) != NULL, err);
}

static void sum_skip_row(const qd_call *call, size_t row, size_t width, float *sums)
{
    const qd_tensor *skips = call->inputs[SKIP];
    size_t skip_rows = qd_shape_product(&skips->shape, 0, skips->shape.rank - 1);
    const float *x = (const float *)call->inputs[0]->data + row * width;
    const float *skip = (const float *)skips->data + row % skip_rows * width;
    const float *bias = qd_input_data(call, call->op->inputs.most - 1);
    for (size_t i = 0; i < width; i++)
        sums[i] = x[i] + skip[i];
    for (size_t i = 0; bias && i < width; i++)
        sums[i] += bias[i];
}

static qd_status run_skip(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_slice_tensors tensors = {
        .x = qd_call_output(call, SKIP_SUMS),
        .gains = call->inputs[SKIP_GAMMA],
        .biases = skip_beta(call),
        .means = qd_call_output(call, 1),
        .factors = qd_call_output(call, 2),
    };
    qd_summed_rows_run(call, sum_skip_row, tensors);
    return QD_OK;
}

#define SKIP_NORM(op_name, most_inputs, spread)                                                          \
    {                                                                                                    \
        .name = (op_name), .inputs = {3, most_inputs}, .outputs = {1, 4}, .attributes = "epsilon:float", \
        .flags = QD_OP_COMPUTES_IN_FLOAT32, .float32_outputs = QD_SLOT(1) | QD_SLOT(2),                  \
        .params_bytes = sizeof(qd_slices), .variant = &(const qd_spread){spread}, .infer = infer_skip,   \
        .run = run_skip,                                                                                 \
    }

static const qd_op ops[] = {
    SKIP_NORM("com.microsoft:SkipLayerNormalization", 5, QD_DEVIATION),
    SKIP_NORM("com.microsoft:SkipSimplifiedLayerNormalization", 4, QD_ROOT_MEAN_SQUARE),
};

const qd_op_family qd_ops_skip_norm = {ops, QD_COUNT(ops)};
