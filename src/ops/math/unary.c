/* The mathematical functions of one number. */
#include <tgmath.h>

#include "base/numbers.h"
#include "ops/math/scalar.h"
#include "ops/math/series.h"
#include "ops/shared/elementwise.h"

#define FLOAT_FUNCTIONS(X) \
    X(Sqrt, sqrt(x))       \
    X(Reciprocal, 1 / x)   \
    X(Floor, floor(x))     \
    X(Ceil, ceil(x))       \
    X(Round, rint(x))      \
    X(Exp, qd_exp(x))      \
    X(Log, log(x))         \
    X(Expm1, expm1(x))     \
    X(Log1p, log1p(x))     \
    X(Erf, qd_erf(x))      \
    X(Sin, sin(x))         \
    X(Cos, cos(x))         \
    X(Tan, tan(x))         \
    X(Asin, asin(x))       \
    X(Acos, acos(x))       \
    X(Atan, atan(x))       \
    X(Sinh, sinh(x))       \
    X(Cosh, cosh(x))       \
    X(Tanh, qd_tanh(x))    \
    X(Asinh, asinh(x))     \
    X(Acosh, acosh(x))     \
    X(Atanh, atanh(x))

#define KERNELS(Name, expression) QD_IN_FLOATS(QD_UNARY, apply_##Name, expression)
#define ENTRY(Name, expression) QD_ELEMENTWISE(#Name, 1, NULL, .kernels = {QD_FLOATS(apply_##Name)}),

FLOAT_FUNCTIONS(KERNELS)

QD_IN_FLOATS(QD_UNARY, negate, -x)
QD_UNARY(negate_u64, uint64_t, uint64_t, -x)

QD_IN_FLOATS(QD_UNARY, magnitude, fabs(x))
QD_UNARY(magnitude_i64, int64_t, int64_t, qd_magnitude(x))
QD_UNARY(magnitude_u64, uint64_t, uint64_t, x)

QD_IN_FLOATS(QD_UNARY, sign, isnan(x) ? x : (x > 0) - (x < 0))
QD_UNARY(sign_i64, int64_t, int64_t, (x > 0) - (x < 0))
QD_UNARY(sign_u64, uint64_t, uint64_t, x > 0)

static const qd_op ops[] = {QD_ELEMENTWISE("Neg", 1, NULL, .kernels = {QD_FLOATS(negate), [QD_LANE_I64] = negate_u64}),
                            QD_ELEMENTWISE("Abs", 1, NULL, .kernels = {QD_NUMBERS(magnitude)}),
                            QD_ELEMENTWISE("Sign", 1, NULL, .kernels = {QD_NUMBERS(sign)}), FLOAT_FUNCTIONS(ENTRY)};

const qd_op_family qd_ops_unary = {ops, QD_COUNT(ops)};
