#include "ops/nn/epilogue.h"

#include <string.h>

#include "base/numbers.h"
#include "ops/registry.h"
#include "ops/shared/common.h"
#include "ops/shared/elementwise.h"
#include "ops/shared/float32.h"

static inline float clamp(float x, float low, float high)
{
    float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

QD_BINARY(clamped_sum, float, float, clamp(x + y, s.alpha, s.beta))
QD_UNARY(leaky_relu, float, float, x < 0 ? x * s.alpha : x)
QD_UNARY(hard_sigmoid, float, float, clamp((s.alpha * x) + s.beta, 0, 1))
QD_UNARY(sigmoid, float, float, 1 / (1 + expf(-x)))
QD_UNARY(hyperbolic_tangent, float, float, tanhf(x))

typedef struct named_activation {
    const char *name;
    qd_span_kernel *kernel; /* NULL for a clamp from alpha to beta. */
    size_t parameters;
    float alpha;
    float beta;
} named_activation;

static const named_activation *find_named(const qd_node *node)
{
    static const named_activation known[] = {
        {"", NULL, 0, -INFINITY, INFINITY},           {"Relu", NULL, 0, 0, INFINITY},
        {"Clip", NULL, 2, -INFINITY, INFINITY},       {"LeakyRelu", leaky_relu, 1, 0.01F, 0},
        {"HardSigmoid", hard_sigmoid, 2, 0.2F, 0.5F}, {"Sigmoid", sigmoid, 0, 0, 0},
        {"Tanh", hyperbolic_tangent, 0, 0, 0},
    };
    for (size_t i = 0; i < QD_COUNT(known); i++)
        if (strcmp(known[i].name, qd_attr_string(node, "activation", "")) == 0)
            return &known[i];
    return NULL;
}

qd_status qd_epilogue_check(const qd_node *node, qd_error *err)
{
    const named_activation *named = find_named(node);
    if (!named)
        return qd_fail(err, QD_UNSUPPORTED, "the 'activation' %s is not supported",
                       qd_attr_string(node, "activation", ""));
    size_t count;
    qd_attr_floats(node, "activation_params", &count);
    if (count > 0 && count != named->parameters)
        return qd_fail(err, QD_INVALID_MODEL, "'activation_params' has %zu values, and needs %zu", count,
                       named->parameters);
    return QD_OK;
}

/* FusedConv lists the parameters, and FusedGemm has an attribute for each. */
static void read_named(qd_epilogue *epilogue, const qd_node *node)
{
    const named_activation *named = find_named(node);
    size_t count;
    const float *listed = qd_attr_floats(node, "activation_params", &count);
    epilogue->alpha = count > 0 ? listed[0] : named->alpha;
    epilogue->beta = count > 1 ? listed[1] : named->beta;
    if (named->parameters > 0) {
        epilogue->alpha = qd_attr_float(node, "activation_alpha", epilogue->alpha);
        epilogue->beta = qd_attr_float(node, "activation_beta", epilogue->beta);
    }
    epilogue->named_activation = named->kernel;
    if (!named->kernel) {
        epilogue->activation.low = epilogue->alpha;
        epilogue->activation.high = epilogue->beta;
    }
}

static qd_status plan_sum_apart(qd_epilogue *epilogue, qd_call *call, const qd_shape *product, qd_error *err)
{
    const qd_tensor *residual = call->inputs[QD_FLOAT_RESIDUAL];
    qd_shape *output = &call->outputs[0]->shape;
    /* Only the compiler's residuals broadcast. */
    if (qd_op_is_public(call->op->name))
        return qd_fail(err, QD_INVALID_DATA, "input %d must have the shape of the output", QD_FLOAT_RESIDUAL);
    QD_TRY(qd_broadcast_shape(output, &residual->shape, err));
    QD_TRY(qd_shape_check(output, QD_INVALID_DATA, err));
    epilogue->is_apart = true;
    epilogue->product_shape = *product;
    epilogue->product_offset = qd_round_up(call->scratch_bytes, QD_ALIGNMENT);
    call->scratch_bytes = epilogue->product_offset + qd_shape_count(product) * sizeof(float);
    epilogue->sum = (qd_broadcast){
        .kernel = clamped_sum,
        .operand_count = 2,
        .operand_dtypes = {QD_F32, QD_F32},
        .result_dtype = QD_F32,
        .alpha = epilogue->activation.low,
        .beta = epilogue->activation.high,
    };
    const qd_tensor *operands[] = {&(qd_tensor){.dtype = QD_F32, .shape = *product}, residual};
    qd_broadcast_plan(&epilogue->sum, operands, output);
    return QD_OK;
}

qd_status qd_epilogue_plan(qd_epilogue *epilogue, qd_call *call, const qd_shape *product, qd_error *err)
{
    epilogue->activation = qd_activation_get(call->node);
    if (qd_attr_find(call->node, "activation"))
        read_named(epilogue, call->node);
    qd_call_set_output(call, 0, QD_F32, product);
    const qd_tensor *residual = qd_call_input(call, QD_FLOAT_RESIDUAL);
    return residual && !qd_shape_equal(&residual->shape, product) ? plan_sum_apart(epilogue, call, product, err)
                                                                  : QD_OK;
}

qd_product_target qd_epilogue_target(const qd_epilogue *epilogue, const qd_call *call)
{
    if (epilogue->is_apart)
        return (qd_product_target){(float *)((char *)call->scratch + epilogue->product_offset), NULL, QD_NO_ACTIVATION};
    return (qd_product_target){call->outputs[0]->data, qd_input_data(call, QD_FLOAT_RESIDUAL), epilogue->activation};
}

void qd_epilogue_finish(const qd_epilogue *epilogue, const qd_call *call)
{
    const qd_tensor *output = call->outputs[0];
    if (epilogue->is_apart) {
        qd_tensor product = {QD_F32, epilogue->product_shape, qd_epilogue_target(epilogue, call).data, NULL};
        const qd_tensor *operands[] = {&product, call->inputs[QD_FLOAT_RESIDUAL]};
        qd_broadcast_run(&epilogue->sum, call->threads, operands, output);
    }
    if (epilogue->named_activation)
        epilogue->named_activation(&(qd_span){.count = qd_tensor_count(output),
                                              .operands = {output->data},
                                              .result = output->data,
                                              .alpha = epilogue->alpha,
                                              .beta = epilogue->beta});
}
