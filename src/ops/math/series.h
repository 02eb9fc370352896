/* exp, tanh and erf for float32, to a relative error below 5e-7. Unlike the C library's, they have no branch and no
 * table, so a loop over them is vectorised. Each keeps a NaN. For float64 the same names call the C library. */
#ifndef QD_OPS_MATH_SERIES_H
#define QD_OPS_MATH_SERIES_H

#include "base/numbers.h"
#include "formats/float16.h"

#define qd_exp(x) _Generic(x, float : qd_exp_f32, default : exp)(x)
#define qd_tanh(x) _Generic(x, float : qd_tanh_f32, default : tanh)(x)
#define qd_erf(x) _Generic(x, float : qd_erf_f32, default : erf)(x)

#define QD_VECTORISABLE static inline __attribute__((always_inline))

/* terms[0] + terms[1] x + terms[2] x^2 + ... */
QD_VECTORISABLE float qd_polynomial(float x, const float *terms, size_t count)
{
    float sum = terms[count - 1];
    for (size_t i = count - 1; i > 0; i--)
        sum = sum * x + terms[i - 1];
    return sum;
}

/* e^x = 2^n e^r, where |r| <= ln(2) / 2. `x` must be NaN or in [-104, 89]. */
QD_VECTORISABLE float qd_exp_in_range(float x)
{
    static const float taylor[] = {1, 1, 1 / 2.F, 1 / 6.F, 1 / 24.F, 1 / 120.F, 1 / 720.F, 1 / 5040.F};
    const float ln2_high = 0x1.62ep-1F; /* Short enough for its product with n to be exact. */
    const float ln2_low = (float)(M_LN2 - 0x1.62ep-1);
    const float shifter = 0x1.8p23F; /* Adding it rounds to an integer, which the low bits of the sum then hold. */

    float shifted = x * (float)M_LOG2E + shifter;
    float n = shifted - shifter;
    float power = qd_polynomial(x - n * ln2_high - n * ln2_low, taylor, QD_COUNT(taylor));
    /* 2^n need not be a normal float, but two halves of it are. */
    uint32_t exponents = qd_float_bits(shifted) - qd_float_bits(shifter) + 2 * 127;
    return power * qd_float_from_bits(exponents / 2 << 23) * qd_float_from_bits((exponents - exponents / 2) << 23);
}

QD_VECTORISABLE float qd_exp_f32(float x)
{
    return qd_exp_in_range(QD_MAX(-104.F, QD_MIN(89.F, x)));
}

QD_VECTORISABLE float qd_tanh_f32(float x)
{
    static const float taylor[] = {1, -1 / 3.F, 2 / 15.F, -17 / 315.F, 62 / 2835.F, -1382 / 155925.F};
    float size = QD_MIN(10.F, fabsf(x));
    float near_zero = size * qd_polynomial(size * size, taylor, QD_COUNT(taylor));
    float elsewhere = 1 - 2 / (qd_exp_in_range(2 * size) + 1);
    return copysignf(size < 0.4F ? near_zero : elsewhere, x);
}

QD_VECTORISABLE float qd_erf_f32(float x)
{
    /* Least-squares fits at Chebyshev nodes: of erf(x) / x in x^2 on [0, 1], and of log(erfc(x)) in x - 1 on [1, 4],
     * weighted by erfc(x) + 1e-5. */
    static const float ratio[] = {1.12837911F,    -0.37612626F,     0.112835974F,   -0.0268543288F,
                                  0.00518931216F, -0.000801885501F, 7.88249745e-05F};
    static const float log_rest[] = {-1.84960556F,   -2.63896537F,    -0.843136728F,  -0.041419223F,
                                     0.00974113308F, -0.00170857261F, 0.000153278277F};
    float size = QD_MIN(4.F, fabsf(x));
    float near_zero = size * qd_polynomial(size * size, ratio, QD_COUNT(ratio));
    float elsewhere = 1 - qd_exp_in_range(qd_polynomial(size - 1, log_rest, QD_COUNT(log_rest)));
    return copysignf(size < 1 ? near_zero : elsewhere, x);
}

#endif
