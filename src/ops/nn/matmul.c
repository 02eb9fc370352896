/* MatMul and Gemm in float32. */
#include "base/numbers.h"
#include "kernels/sgemm/sgemm.h"
#include "ops/nn/activation.h"
#include "ops/nn/matmul_shape.h"
#include "ops/shared/broadcast.h"
#include "ops/shared/common.h"
#include "ops/shared/float32.h"
#include "ops/shared/strided.h"

typedef struct product {
    qd_matmul_shape shape;
    qd_sgemm_size size;
    qd_sgemm_problem common; /* All but the addresses. */
    bool has_bias;
    qd_walk addend; /* Spreads Gemm's C over the output. */
} product;

static qd_status plan(qd_call *call, const qd_shape *a, const qd_shape *b, qd_error *err)
{
    product *p = call->params;
    QD_TRY(qd_expect_all_float32(call, err));
    QD_TRY(qd_matmul_shape_infer(a, b, &p->shape, err));
    p->size = (qd_sgemm_size){p->shape.count, p->shape.m, p->shape.n, p->shape.k, NULL};
    p->common = (qd_sgemm_problem){
        .a.stride = p->size.k,
        .b.stride = p->size.n,
        .c_stride = p->size.n,
        .alpha = qd_attr_float(call->node, "alpha", 1),
        .activation = qd_activation_get(call->node),
    };
    qd_call_set_output(call, 0, QD_F32, &p->shape.output);
    return qd_sgemm_check(&p->size, err);
}

static void describe(const void *context, size_t index, qd_sgemm_problem *problem)
{
    const qd_call *call = context;
    const product *p = call->params;
    qd_matrix_pair pair = qd_matmul_operands(&p->shape, index);
    *problem = p->common;
    problem->a.data = (const float *)call->inputs[0]->data + pair.a * p->size.m * p->size.k;
    problem->b.data = (const float *)call->inputs[1]->data + pair.b * p->size.k * p->size.n;
    problem->c = (float *)call->outputs[0]->data + index * p->size.m * p->size.n;
    problem->bias = p->has_bias ? call->inputs[2]->data : NULL;
}

static qd_status infer_matmul(qd_call *call, qd_error *err)
{
    product *p = call->params;
    p->has_bias = qd_call_input(call, 2) != NULL;
    return plan(call, &call->inputs[0]->shape, &call->inputs[1]->shape, err);
}

static qd_status run_matmul(const qd_call *call, qd_error *err)
{
    (void)err;
    const product *p = call->params;
    qd_sgemm(&p->size, describe, call, call->threads, NULL);
    return QD_OK;
}

static qd_shape transposed_if(bool transposed, const qd_shape *matrix)
{
    return transposed ? QD_SHAPE(matrix->dims[1], matrix->dims[0]) : *matrix;
}

static qd_status plan_addend(product *p, const qd_shape *c, qd_error *err)
{
    const qd_shape *output = &p->shape.output;
    qd_shape both = *output;
    if (qd_broadcast_shape(&both, c, err) != QD_OK || !qd_shape_equal(&both, output))
        return qd_fail(err, QD_INVALID_DATA, "C has shape %s, which does not broadcast to %s", qd_shape_format(c).text,
                       qd_shape_format(output).text);
    for (int axis = output->rank - 1; axis >= 0; axis--)
        qd_copy_wrap(&p->addend, output->dims[axis], qd_broadcast_stride(c, output->rank, axis));
    return QD_OK;
}

static qd_status infer_gemm(qd_call *call, qd_error *err)
{
    const qd_shape *a = &call->inputs[0]->shape;
    const qd_shape *b = &call->inputs[1]->shape;
    const qd_tensor *c = qd_call_input(call, 2);
    bool transpose_a = a->rank > 1 && qd_attr_int(call->node, "transA", 0) != 0;
    bool transpose_b = qd_attr_int(call->node, "transB", 0) != 0;
    if (b->rank != 2)
        return qd_fail(err, QD_INVALID_DATA, "B must be a matrix, but has shape %s", qd_shape_format(b).text);
    if (transpose_a && a->rank > 2)
        return qd_fail(err, QD_UNSUPPORTED, "'transA' is not supported for an A of %d axes", a->rank);
    qd_shape left = transposed_if(transpose_a, a);
    qd_shape right = transposed_if(transpose_b, b);
    QD_TRY(plan(call, &left, &right, err));

    product *p = call->params;
    p->common.a = (qd_sgemm_operand){NULL, (size_t)a->dims[a->rank - 1], transpose_a};
    p->common.b = (qd_sgemm_operand){NULL, (size_t)b->dims[1], transpose_b};
    /* With a beta of 0, not even NaN gets through from C. */
    p->common.accumulates = c && qd_attr_float(call->node, "beta", 1) != 0;
    return c ? plan_addend(p, &c->shape, err) : QD_OK;
}

static void write_addend(const qd_call *call)
{
    const product *p = call->params;
    float beta = qd_attr_float(call->node, "beta", 1);
    float *out = call->outputs[0]->data;
    qd_copy(call->threads, &p->addend, QD_F32, call->inputs[2]->data, out);
    for (size_t i = 0; beta != 1 && i < p->size.m * p->size.n; i++)
        out[i] *= beta;
}

static qd_status run_gemm(const qd_call *call, qd_error *err)
{
    const product *p = call->params;
    if (p->common.accumulates)
        write_addend(call);
    return run_matmul(call, err);
}

static const qd_op ops[] = {
    {
        .name = "MatMul",
        .inputs = {2, 2},
        .outputs = {1, 1},
        .params_bytes = sizeof(product),
        .infer = infer_matmul,
        .run = run_matmul,
    },
    {
        /* MatMul, a bias for each column, and an activation. */
        .name = "quantd:FusedMatMul",
        .inputs = {2, 3},
        .outputs = {1, 1},
        .attributes = QD_ACTIVATION_ATTRIBUTES,
        .params_bytes = sizeof(product),
        .infer = infer_matmul,
        .run = run_matmul,
    },
    {
        .name = "Gemm",
        .inputs = {2, 3},
        .outputs = {1, 1},
        .attributes = "alpha:float beta:float transA:int transB:int",
        .params_bytes = sizeof(product),
        .infer = infer_gemm,
        .run = run_gemm,
    },
};

const qd_op_family qd_ops_matmul = {ops, QD_COUNT(ops)};
