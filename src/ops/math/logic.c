/* Operators that give or take booleans. */
#include <math.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/elementwise.h"

#define FLOAT_TEST(FORM, name, expression)       \
    FORM(name##_f32, float, uint8_t, expression) \
    FORM(name##_f64, double, uint8_t, expression)

#define COMPARISON(name, expression)                    \
    FLOAT_TEST(QD_BINARY, name, expression)             \
    QD_BINARY(name##_i32, int32_t, uint8_t, expression) \
    QD_BINARY(name##_i64, int64_t, uint8_t, expression) \
    QD_BINARY(name##_u64, uint64_t, uint8_t, expression)

COMPARISON(equal, x == y)
COMPARISON(less, x < y)
COMPARISON(at_most, x <= y)
COMPARISON(greater, x > y)
COMPARISON(at_least, x >= y)

QD_UNARY(negation, uint8_t, uint8_t, !x)
QD_BINARY(both, uint8_t, uint8_t, (x != 0) & (y != 0))
QD_BINARY(either, uint8_t, uint8_t, (x | y) != 0)
QD_BINARY(differ, uint8_t, uint8_t, !x != !y)
QD_BINARY(agree, uint8_t, uint8_t, !x == !y)

FLOAT_TEST(QD_UNARY, is_nan, isnan(x) != 0)
FLOAT_TEST(QD_UNARY, is_infinite, x == s.alpha || x == s.beta)

static qd_status check_is_inf(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_flag(node, "detect_negative", err));
    return qd_check_flag(node, "detect_positive", err);
}

/* An infinity that is not wanted is replaced by NaN, which equals nothing. */
static qd_status infer_is_inf(qd_call *call, qd_error *err)
{
    static const qd_formula is_inf = {.kernels = {QD_FLOATS(is_infinite)}, .gives_bool = true};
    QD_TRY(qd_elementwise_infer_with(call, &is_inf, err));
    qd_broadcast *loop = call->params;
    loop->alpha = qd_attr_int(call->node, "detect_negative", 1) ? -INFINITY : NAN;
    loop->beta = qd_attr_int(call->node, "detect_positive", 1) ? INFINITY : NAN;
    return QD_OK;
}

/* Where only moves elements, so it needs a kernel for each size and no conversion. */
#define SELECT(name, T)                                                       \
    static void name(const qd_span *span)                                     \
    {                                                                         \
        const qd_span s = *span;                                              \
        for (size_t i = 0; i < s.count; i++) {                                \
            const T x = ((const T *)s.operands[1])[i];                        \
            const T y = ((const T *)s.operands[2])[i];                        \
            ((T *)s.result)[i] = ((const uint8_t *)s.operands[0])[i] ? x : y; \
        }                                                                     \
    }

SELECT(select_8, uint8_t)
SELECT(select_16, uint16_t)
SELECT(select_32, uint32_t)
SELECT(select_64, uint64_t)

static qd_status infer_where(qd_call *call, qd_error *err)
{
    static qd_span_kernel *const by_bytes[] = {[1] = select_8, [2] = select_16, [4] = select_32, [8] = select_64};
    qd_dtype dtype = call->inputs[1]->dtype;
    QD_TRY(qd_expect_dtype(call, 0, QD_BOOL, err));
    QD_TRY(qd_expect_dtype(call, 2, dtype, err));
    *(qd_broadcast *)call->params = (qd_broadcast){
        .kernel = by_bytes[qd_dtype_bytes(dtype)],
        .operand_dtypes = {QD_BOOL, dtype, dtype},
        .result_dtype = dtype,
    };
    return qd_elementwise_plan(call, 3, dtype, err);
}

/* Baseline vectors cannot compare 64-bit integers, so int32 is not widened to them. */
typedef struct comparison {
    qd_formula formula;
    qd_span_kernel *of_int32;
} comparison;

static qd_status infer_comparison(qd_call *call, qd_error *err)
{
    const comparison *kind = call->op->variant;
    qd_dtype dtype = call->inputs[0]->dtype;
    qd_broadcast *loop = call->params;
    QD_TRY(qd_elementwise_infer_with(call, &kind->formula, err));
    if (dtype == QD_I32) {
        loop->kernel = kind->of_int32;
        loop->operand_dtypes[0] = QD_I32;
        loop->operand_dtypes[1] = QD_I32;
    }
    return QD_OK;
}

#define COMPARE(op_name, kernel, of_bools)                                                                          \
    {                                                                                                               \
        .name = (op_name), .inputs = {2, 2}, .infer = infer_comparison, .run = qd_elementwise_run,                  \
        .variant =                                                                                                  \
            &(const comparison){{.kernels = {QD_NUMBERS(kernel), [QD_LANE_BOOL] = (of_bools)}, .gives_bool = true}, \
                                kernel##_i32},                                                                      \
        QD_ELEMENTWISE_FIELDS,                                                                                      \
    }
#define PREDICATE(op_name, input_count, ...) \
    QD_ELEMENTWISE(op_name, input_count, NULL, .kernels = {__VA_ARGS__}, .gives_bool = true)

static const qd_op ops[] = {
    COMPARE("Equal", equal, agree),
    COMPARE("Less", less, NULL),
    COMPARE("LessOrEqual", at_most, NULL),
    COMPARE("Greater", greater, NULL),
    COMPARE("GreaterOrEqual", at_least, NULL),
    PREDICATE("Not", 1, [QD_LANE_BOOL] = negation),
    PREDICATE("And", 2, [QD_LANE_BOOL] = both),
    PREDICATE("Or", 2, [QD_LANE_BOOL] = either),
    PREDICATE("Xor", 2, [QD_LANE_BOOL] = differ),
    PREDICATE("IsNaN", 1, QD_FLOATS(is_nan)),
    {
        .name = "IsInf",
        .inputs = {1, 1},
        .attributes = "detect_negative:int detect_positive:int",
        .check = check_is_inf,
        .infer = infer_is_inf,
        .run = qd_elementwise_run,
        QD_ELEMENTWISE_FIELDS,
    },
    {.name = "Where", .inputs = {3, 3}, .infer = infer_where, .run = qd_elementwise_run, QD_ELEMENTWISE_FIELDS},
};

const qd_op_family qd_ops_logic = {ops, QD_COUNT(ops)};
