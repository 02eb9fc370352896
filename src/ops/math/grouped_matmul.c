/* GroupedMatMul: each token times the matrices of the experts that it selects, as one product for each selection. */
#include <inttypes.h>

#include "base/numbers.h"
#include "kernels/sgemm/sgemm.h"
#include "ops/shared/common.h"

enum {
    TOKENS,
    WEIGHTS,
    GROUPS,
    BIAS
};

static qd_status check_shapes(const qd_call *call, int depth_axis, qd_error *err)
{
    const qd_shape *tokens = &call->inputs[TOKENS]->shape;
    const qd_shape *weights = &call->inputs[WEIGHTS]->shape;
    const qd_shape *groups = &call->inputs[GROUPS]->shape;
    const qd_tensor *bias = qd_call_input(call, BIAS);
    if (tokens->rank != 2 || weights->rank != 3 || groups->rank != 2 || groups->dims[0] != tokens->dims[0] ||
        weights->dims[depth_axis] != tokens->dims[1])
        return qd_fail(err, QD_INVALID_DATA, "tokens %s, weights %s and group indices %s do not fit together",
                       qd_shape_format(tokens).text, qd_shape_format(weights).text, qd_shape_format(groups).text);
    if (bias && !qd_shape_equal(&bias->shape, &QD_SHAPE(weights->dims[0], weights->dims[3 - depth_axis])))
        return qd_fail(err, QD_INVALID_DATA, "a bias of shape %s does not fit weights of shape %s",
                       qd_shape_format(&bias->shape).text, qd_shape_format(weights).text);
    return QD_OK;
}

static qd_status infer_grouped(qd_call *call, qd_error *err)
{
    if (call->inputs[TOKENS]->dtype != QD_F32)
        return qd_fail(err, QD_UNSUPPORTED, "tokens of type %s are not supported",
                       qd_dtype_name(call->inputs[TOKENS]->dtype));
    QD_TRY(qd_expect_dtype(call, WEIGHTS, QD_F32, err));
    QD_TRY(qd_expect_dtype(call, BIAS, QD_F32, err));
    QD_TRY(qd_expect_indices(call, GROUPS, err));
    int depth_axis = qd_attr_int(call->node, "transB", 0) ? 2 : 1;
    QD_TRY(check_shapes(call, depth_axis, err));

    const int64_t *weights = call->inputs[WEIGHTS]->shape.dims;
    const int64_t *groups = call->inputs[GROUPS]->shape.dims;
    qd_sgemm_size *size = call->params;
    *size = (qd_sgemm_size){
        .count = qd_tensor_count(call->inputs[GROUPS]),
        .m = 1,
        .n = (size_t)weights[3 - depth_axis],
        .k = (size_t)weights[depth_axis],
    };
    QD_TRY(qd_sgemm_check(size, err));
    call->scratch_bytes = qd_sgemm_scratch_bytes(size, call->threads);
    qd_call_set_output(call, 0, QD_F32, &QD_SHAPE(groups[0], groups[1], (int64_t)size->n));
    return QD_OK;
}

static void describe_selection(const void *context, size_t index, qd_sgemm_problem *problem)
{
    const qd_call *call = context;
    const qd_sgemm_size *size = call->params;
    const qd_tensor *bias = qd_call_input(call, BIAS);
    const float *tokens = call->inputs[TOKENS]->data;
    const float *weights = call->inputs[WEIGHTS]->data;
    bool transposed = qd_attr_int(call->node, "transB", 0);
    size_t token = index / (size_t)call->inputs[GROUPS]->shape.dims[1];
    size_t group = (size_t)qd_tensor_int(call->inputs[GROUPS], index);
    *problem = (qd_sgemm_problem){
        .a = {.data = tokens + token * size->k, .stride = size->k},
        .b = {.data = weights + group * size->k * size->n,
              .stride = transposed ? size->k : size->n,
              .transposed = transposed},
        .c = (float *)call->outputs[0]->data + index * size->n,
        .c_stride = size->n,
        .alpha = 1,
        .activation = QD_NO_ACTIVATION,
        .bias = bias ? (const float *)bias->data + group * size->n : NULL,
    };
}

static qd_status run_grouped(const qd_call *call, qd_error *err)
{
    const qd_sgemm_size *size = call->params;
    int64_t groups = call->inputs[WEIGHTS]->shape.dims[0];
    for (size_t i = 0; i < size->count; i++) {
        int64_t group = qd_tensor_int(call->inputs[GROUPS], i);
        if (group < 0 || group >= groups)
            return qd_fail(err, QD_INVALID_DATA, "group %" PRId64 " is out of range: there are %" PRId64, group,
                           groups);
    }
    qd_sgemm(size, describe_selection, call, call->threads, call->scratch);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "GroupedMatMul",
        .inputs = {3, 4},
        .outputs = {1, 1},
        .attributes = "transB:int",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .params_bytes = sizeof(qd_sgemm_size),
        .infer = infer_grouped,
        .run = run_grouped,
    },
};

const qd_op_family qd_ops_grouped_matmul = {ops, QD_COUNT(ops)};
