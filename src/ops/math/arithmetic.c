/* Arithmetic on two or more tensors. Integers wrap. */
#include <tgmath.h>

#include "base/numbers.h"
#include "ops/math/scalar.h"
#include "ops/shared/common.h"
#include "ops/shared/elementwise.h"

QD_IN_FLOATS(QD_BINARY, add, x + y)
QD_IN_FLOATS(QD_BINARY, subtract, x - y)
QD_IN_FLOATS(QD_BINARY, multiply, (x * y))
QD_IN_FLOATS(QD_BINARY, greater, QD_GREATER(x, y))
QD_IN_FLOATS(QD_BINARY, lesser, QD_LESSER(x, y))

QD_BINARY(add_u64, uint64_t, uint64_t, x + y)
QD_BINARY(subtract_u64, uint64_t, uint64_t, x - y)
QD_BINARY(multiply_u64, uint64_t, uint64_t, (x * y))
QD_IN_INTEGERS(QD_BINARY, greater, QD_MAX(x, y))
QD_IN_INTEGERS(QD_BINARY, lesser, QD_MIN(x, y))

/* Division. No integer divisor is 0 by the time that a kernel sees it, but INT64_MIN / -1 would trap too. */

static inline double floored_remainder(double x, double y)
{
    double rest = fmod(x, y);
    if (rest == 0)
        return copysign(0.0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline int64_t floored_integer_remainder(int64_t x, int64_t y)
{
    int64_t rest = y == -1 ? 0 : x % y;
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

QD_IN_FLOATS(QD_BINARY, divide, x / y)
QD_IN_FLOATS(QD_BINARY, remainder, fmod(x, y))
QD_IN_FLOATS(QD_BINARY, modulo, floored_remainder(x, y))

QD_BINARY(divide_i64, int64_t, int64_t, y == -1 ? -(uint64_t)x : (uint64_t)(x / y))
QD_BINARY(divide_u64, uint64_t, uint64_t, x / y)
QD_BINARY(remainder_i64, int64_t, int64_t, y == -1 ? 0 : x % y)
QD_BINARY(remainder_u64, uint64_t, uint64_t, x % y)
QD_BINARY(modulo_i64, int64_t, int64_t, floored_integer_remainder(x, y))
QD_BINARY(modulo_u64, uint64_t, uint64_t, x % y)

static qd_status run_division(const qd_call *call, qd_error *err)
{
    const qd_tensor *divisor = call->inputs[1];
    size_t integers = qd_dtype_is_float(divisor->dtype) ? 0 : qd_tensor_count(divisor);
    for (size_t i = 0; i < integers; i++)
        if (qd_tensor_int(divisor, i) == 0)
            return qd_fail(err, QD_INVALID_DATA, "integer division by zero, at element %zu of the divisor", i);
    return qd_elementwise_run(call, err);
}

static qd_status check_mod(const qd_node *node, qd_error *err)
{
    return qd_check_flag(node, "fmod", err);
}

static qd_status infer_mod(qd_call *call, qd_error *err)
{
    static const qd_formula floored = {.kernels = {QD_NUMBERS(modulo)}};
    static const qd_formula truncated = {.kernels = {QD_NUMBERS(remainder)}};
    return qd_elementwise_infer_with(call, qd_attr_int(call->node, "fmod", 0) ? &truncated : &floored, err);
}

/* Powers */

static inline uint64_t wrapping_power(uint64_t base, uint64_t exponent)
{
    uint64_t power = 1;
    for (; exponent > 0; exponent >>= 1) {
        if (exponent & 1)
            power *= base;
        base *= base;
    }
    return power;
}

/* A negative exponent gives a fraction, which is truncated to 0, unless the base is 1 or -1. */
static inline uint64_t signed_power(int64_t base, int64_t exponent)
{
    return exponent < 0 && qd_magnitude(base) != 1 ? 0 : wrapping_power((uint64_t)base, (uint64_t)exponent);
}

QD_IN_FLOATS(QD_BINARY, power, pow(x, y))
QD_BINARY(power_i64, int64_t, int64_t, signed_power(x, y))
QD_BINARY(power_u64, uint64_t, uint64_t, wrapping_power(x, y))
QD_IN_FLOATS(QD_UNARY, square, (x * x))
QD_IN_FLOATS(QD_UNARY, cube, (x * x * x))

/* The exponent has a type of its own. For a base that is an integer, it decides the lane. */
static qd_status infer_pow(qd_call *call, qd_error *err)
{
    static const qd_formula power = {.kernels = {QD_NUMBERS(power)}};
    for (size_t slot = 0; slot < 2; slot++)
        if (call->inputs[slot]->dtype == QD_BOOL)
            return qd_refuse_dtype(call, slot, err);
    qd_dtype base = call->inputs[0]->dtype;
    qd_dtype exponent = call->inputs[1]->dtype;
    qd_lane lane = qd_lane_of(base);
    if (!qd_dtype_is_float(base))
        lane = qd_dtype_is_float(exponent) ? QD_LANE_F64 : qd_lane_of(exponent);
    QD_TRY(qd_elementwise_choose(call, &power, lane, err));
    return qd_elementwise_plan(call, 2, base, err);
}

/* A spelled-out normalisation squares, and a spelled-out Gelu cubes. */
static qd_status run_pow(const qd_call *call, qd_error *err)
{
    static qd_span_kernel *const shortcuts[][QD_LANE_COUNT] = {{QD_FLOATS(square)}, {QD_FLOATS(cube)}};
    (void)err;
    qd_broadcast loop = *(const qd_broadcast *)call->params;
    double exponent = qd_tensor_count(call->inputs[1]) == 1 ? qd_tensor_number(call->inputs[1], 0) : 0;
    if (qd_dtype_is_float(loop.result_dtype) && (exponent == 2 || exponent == 3)) {
        loop.kernel = shortcuts[exponent == 3][qd_lane_of(loop.result_dtype)];
        loop.operand_count = 1;
    }
    qd_broadcast_run(&loop, call->threads, call->inputs, call->outputs[0]);
    return QD_OK;
}

/* Any number of inputs */

static qd_status run_variadic(const qd_call *call, qd_error *err)
{
    if (call->node->input_count > 1)
        return qd_elementwise_run(call, err);
    const qd_tensor *only = call->inputs[0];
    qd_convert(only->dtype, only->data, only->dtype, call->outputs[0]->data, qd_tensor_count(only));
    return QD_OK;
}

static qd_status run_mean(const qd_call *call, qd_error *err)
{
    QD_TRY(run_variadic(call, err));
    const qd_tensor *sum = call->outputs[0];
    uint64_t count = call->node->input_count;
    const qd_tensor *pair[] = {sum, &(qd_tensor){.dtype = QD_U64, .data = &count}};
    qd_broadcast loop = *(const qd_broadcast *)call->params;
    loop.kernel = loop.result_dtype == QD_F32 ? divide_f32 : divide_f64;
    loop.operand_count = 2;
    qd_broadcast_plan(&loop, pair, &sum->shape);
    qd_broadcast_run(&loop, call->threads, pair, sum);
    return QD_OK;
}

#define VARIADIC(op_name, run_function, ...)                                                            \
    {                                                                                                   \
        .name = (op_name), .inputs = {1, QD_VARIADIC}, .variant = QD_FORMULA(.kernels = {__VA_ARGS__}), \
        .infer = qd_elementwise_infer, .run = (run_function), QD_ELEMENTWISE_FIELDS,                    \
    }

static const qd_op ops[] = {
    QD_ELEMENTWISE("Add", 2, NULL, .kernels = {QD_FLOATS(add), QD_WRAPPING(add)}),
    QD_ELEMENTWISE("Sub", 2, NULL, .kernels = {QD_FLOATS(subtract), QD_WRAPPING(subtract)}),
    QD_ELEMENTWISE("Mul", 2, NULL, .kernels = {QD_FLOATS(multiply), QD_WRAPPING(multiply)}),
    {
        .name = "Div",
        .inputs = {2, 2},
        .variant = QD_FORMULA(.kernels = {QD_NUMBERS(divide)}),
        .infer = qd_elementwise_infer,
        .run = run_division,
        QD_ELEMENTWISE_FIELDS,
    },
    {
        .name = "Mod",
        .inputs = {2, 2},
        .attributes = "fmod:int",
        .check = check_mod,
        .infer = infer_mod,
        .run = run_division,
        QD_ELEMENTWISE_FIELDS,
    },
    {.name = "Pow", .inputs = {2, 2}, .infer = infer_pow, .run = run_pow, QD_ELEMENTWISE_FIELDS},
    VARIADIC("Max", run_variadic, QD_NUMBERS(greater)),
    VARIADIC("Min", run_variadic, QD_NUMBERS(lesser)),
    VARIADIC("Sum", run_variadic, QD_FLOATS(add)),
    VARIADIC("Mean", run_mean, QD_FLOATS(add)),
};

const qd_op_family qd_ops_arithmetic = {ops, QD_COUNT(ops)};
