/* Functions of single numbers that several families share. */
#ifndef QD_OPS_MATH_SCALAR_H
#define QD_OPS_MATH_SCALAR_H

#include <math.h>
#include <stdint.h>

/* Unlike fmax and fmin, these give NaN if either float is one. They evaluate their arguments more than once. */
#define QD_GREATER(a, b) ((((a) > (b)) | (isnan(a) != 0)) ? (a) : (b))
#define QD_LESSER(a, b) ((((a) < (b)) | (isnan(a) != 0)) ? (a) : (b))

/* The magnitude of INT64_MIN has no int64. */
static inline uint64_t qd_magnitude(int64_t x)
{
    return x < 0 ? -(uint64_t)x : (uint64_t)x;
}

/* log(e^a + e^b), without either power. Equal infinities have no difference. */
static inline double qd_add_in_logs(double a, double b)
{
    return a == b ? a + M_LN2 : QD_GREATER(a, b) + log1p(exp(-fabs(a - b)));
}

#endif
