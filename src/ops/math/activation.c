/* Activations that look at one element at a time. Each keeps a NaN, unless its definition compares it away. */
#include <tgmath.h>

#include "base/numbers.h"
#include "ops/math/series.h"
#include "ops/shared/common.h"
#include "ops/shared/elementwise.h"

/* QD_MAX and QD_MIN give their second argument if either is NaN. */
#define UNIT_CLAMP(x) QD_MAX(0, QD_MIN(1, x))

/* Past 40 the sum is 1 anyway, and the bound keeps slow subnormals out of it. */
#define SIGMOID(x) (1 / (1 + qd_exp(-QD_MIN(40, x))))

#define SOFTPLUS(x) (QD_MAX(0, x) + log1p(exp(-fabs(x))))

QD_IN_FLOATS(QD_UNARY, relu, QD_MAX(0, x))
QD_UNARY(relu_i64, int64_t, int64_t, QD_MAX(0, x))
QD_IN_FLOATS(QD_UNARY, leaky_relu, x < 0 ? (s.alpha * x) : x)
QD_IN_FLOATS(QD_UNARY, thresholded_relu, x > s.alpha ? x : 0)
QD_IN_FLOATS(QD_UNARY, elu, x < 0 ? s.alpha * expm1(x) : x)
QD_IN_FLOATS(QD_UNARY, selu, (x < 0 ? s.alpha * expm1(x) : x) * s.beta)
QD_IN_FLOATS(QD_UNARY, celu, x < 0 ? s.alpha * expm1(x / s.alpha) : x)
QD_IN_FLOATS(QD_UNARY, sigmoid, SIGMOID(x))
QD_IN_FLOATS(QD_UNARY, swish, SIGMOID((s.alpha * x)) * x)
QD_IN_FLOATS(QD_UNARY, hard_sigmoid, UNIT_CLAMP(s.beta + s.alpha * x))
QD_IN_FLOATS(QD_UNARY, hard_swish, UNIT_CLAMP(x / 6 + 0.5F) * x)
QD_IN_FLOATS(QD_UNARY, softplus, SOFTPLUS(x))
QD_IN_FLOATS(QD_UNARY, mish, qd_tanh(SOFTPLUS(x)) * x)
QD_IN_FLOATS(QD_UNARY, softsign, x / (1 + fabs(x)))
QD_IN_FLOATS(QD_UNARY, shrink, x < -s.alpha ? x + s.beta : (x > s.alpha ? x - s.beta : 0))

static qd_status infer_shrink(qd_call *call, qd_error *err)
{
    static const qd_formula shrink = {.kernels = {QD_FLOATS(shrink)}, .alpha = {"lambd", 0.5F}, .beta = {"bias", 0}};
    qd_dtype dtype = call->inputs[0]->dtype;
    qd_lane lane = qd_lane_of(dtype);
    QD_TRY(qd_elementwise_choose(call, &shrink, lane == QD_LANE_I64 || lane == QD_LANE_U64 ? QD_LANE_F64 : lane, err));
    return qd_elementwise_plan(call, 1, dtype, err);
}

QD_IN_FLOATS(QD_BINARY, prelu, x < 0 ? (x * y) : x)
QD_BINARY(prelu_i64, int64_t, int64_t, (uint64_t)x *(uint64_t)(x < 0 ? y : 1))
QD_UNARY(prelu_u64, uint64_t, uint64_t, x)

static qd_status infer_prelu(qd_call *call, qd_error *err)
{
    static const qd_formula prelu = {.kernels = {QD_NUMBERS(prelu)}};
    QD_TRY(qd_elementwise_infer_with(call, &prelu, err));
    if (!qd_shape_equal(&call->outputs[0]->shape, &call->inputs[0]->shape))
        return qd_fail(err, QD_INVALID_DATA, "a slope of shape %s does not broadcast to %s",
                       qd_shape_format(&call->inputs[1]->shape).text, qd_shape_format(&call->inputs[0]->shape).text);
    return QD_OK;
}

/* The upper bound comes last, so it wins if the two cross. */
#define CLIP(name, T)                                  \
    static void name(const qd_span *span)              \
    {                                                  \
        const qd_span s = *span;                       \
        const T low = *(const T *)s.operands[1];       \
        const T high = *(const T *)s.operands[2];      \
        for (size_t i = 0; i < s.count; i++) {         \
            const T x = ((const T *)s.operands[0])[i]; \
            const T raised = QD_MAX(low, x);           \
            ((T *)s.result)[i] = QD_MIN(high, raised); \
        }                                              \
    }

CLIP(clip_f32, float)
CLIP(clip_f64, double)
CLIP(clip_i64, int64_t)
CLIP(clip_u64, uint64_t)

static qd_status infer_clip(qd_call *call, qd_error *err)
{
    static const qd_formula clip = {.kernels = {QD_NUMBERS(clip)}};
    const qd_tensor *input = call->inputs[0];
    for (size_t slot = 1; slot <= 2; slot++) {
        QD_TRY(qd_expect_dtype(call, slot, input->dtype, err));
        QD_TRY(qd_expect_scalar(call, slot, err));
    }
    QD_TRY(qd_elementwise_choose(call, &clip, qd_lane_of(input->dtype), err));
    qd_broadcast *loop = call->params;
    const qd_tensor scalar = {0};
    loop->operand_count = 3;
    qd_broadcast_plan(loop, (const qd_tensor *[]){input, &scalar, &scalar}, &input->shape);
    qd_call_set_output(call, 0, input->dtype, &input->shape);
    return QD_OK;
}

static qd_status run_clip(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_dtype dtype = call->inputs[0]->dtype;
    qd_scalar ends[] = {qd_lowest(dtype), qd_highest(dtype)};
    const qd_tensor open[] = {{.dtype = dtype, .data = &ends[0]}, {.dtype = dtype, .data = &ends[1]}};
    const qd_tensor *low = qd_call_input(call, 1);
    const qd_tensor *high = qd_call_input(call, 2);
    const qd_tensor *operands[] = {call->inputs[0], low ? low : &open[0], high ? high : &open[1]};
    qd_broadcast_run(call->params, call->threads, operands, call->outputs[0]);
    return QD_OK;
}

/* Gated units: an activation of x, times y. */

#define GELU(x) (0.5F * (x) * (1 + qd_erf((x) * (__typeof__(x))M_SQRT1_2)))
#define GELU_BY_TANH(x) \
    ((x)*SIGMOID((x) * (1 + (__typeof__(x))0.044715 * (x) * (x)) * (__typeof__(x))(M_2_SQRTPI * M_SQRT2)))

QD_IN_FLOATS(QD_BINARY, swiglu, SIGMOID((s.alpha * x)) * x * y)
QD_IN_FLOATS(QD_BINARY, geglu, GELU(x) * y)
QD_IN_FLOATS(QD_BINARY, geglu_by_tanh, GELU_BY_TANH(x) * y)

static const char *const approximations[] = {"none", "tanh", NULL};

static qd_status check_gated(const qd_node *node, qd_error *err)
{
    return qd_check_word(node, "approximate", approximations, err);
}

/* The variant is a formula for each approximation that the operator has. */
static qd_status infer_gated(qd_call *call, qd_error *err)
{
    const qd_formula *formulas = call->op->variant;
    if (!qd_shape_equal(&call->inputs[0]->shape, &call->inputs[1]->shape))
        return qd_fail(err, QD_INVALID_DATA, "a gate of shape %s does not match values of shape %s",
                       qd_shape_format(&call->inputs[0]->shape).text, qd_shape_format(&call->inputs[1]->shape).text);
    return qd_elementwise_infer_with(call, &formulas[qd_word_index(call->node, "approximate", approximations)], err);
}

#define GATED(op_name, op_attributes, ...)                                                        \
    {                                                                                             \
        .name = (op_name), .inputs = {2, 2}, .attributes = (op_attributes),                       \
        .variant = (const qd_formula[]){__VA_ARGS__}, .check = check_gated, .infer = infer_gated, \
        .run = qd_elementwise_run, QD_ELEMENTWISE_FIELDS,                                         \
    }
#define PLAIN(op_name, name) QD_ELEMENTWISE(op_name, 1, NULL, .kernels = {QD_FLOATS(name)})
#define WITH_ALPHA(op_name, name, fallback) \
    QD_ELEMENTWISE(op_name, 1, "alpha:float", .kernels = {QD_FLOATS(name)}, .alpha = {"alpha", fallback})

static const qd_op ops[] = {
    QD_ELEMENTWISE("Relu", 1, NULL, .kernels = {QD_FLOATS(relu), [QD_LANE_I64] = relu_i64}),
    PLAIN("Sigmoid", sigmoid),
    PLAIN("HardSwish", hard_swish),
    PLAIN("Softplus", softplus),
    PLAIN("Softsign", softsign),
    PLAIN("Mish", mish),
    WITH_ALPHA("LeakyRelu", leaky_relu, 0.01F),
    WITH_ALPHA("ThresholdedRelu", thresholded_relu, 1),
    WITH_ALPHA("Elu", elu, 1),
    WITH_ALPHA("Celu", celu, 1),
    WITH_ALPHA("Swish", swish, 1),
    QD_ELEMENTWISE("Selu", 1, "alpha:float gamma:float", .kernels = {QD_FLOATS(selu)}, .alpha = {"alpha", 1.67326319F},
                   .beta = {"gamma", 1.05070102F}),
    QD_ELEMENTWISE("HardSigmoid", 1, "alpha:float beta:float", .kernels = {QD_FLOATS(hard_sigmoid)},
                   .alpha = {"alpha", 0.2F}, .beta = {"beta", 0.5F}),
    {
        .name = "Shrink",
        .inputs = {1, 1},
        .attributes = "lambd:float bias:float",
        .infer = infer_shrink,
        .run = qd_elementwise_run,
        QD_ELEMENTWISE_FIELDS,
    },
    GATED("SwiGLU", "alpha:float", {.kernels = {QD_FLOATS(swiglu)}, .alpha = {"alpha", 1}}),
    GATED("GeGLU", "approximate:string", {.kernels = {QD_FLOATS(geglu)}}, {.kernels = {QD_FLOATS(geglu_by_tanh)}}),
    {.name = "PRelu", .inputs = {2, 2}, .infer = infer_prelu, .run = qd_elementwise_run, QD_ELEMENTWISE_FIELDS},
    {.name = "Clip", .inputs = {1, 3}, .infer = infer_clip, .run = run_clip, QD_ELEMENTWISE_FIELDS},
};

const qd_op_family qd_ops_activation = {ops, QD_COUNT(ops)};
