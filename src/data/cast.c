#include "data/cast.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "formats/float16.h"

_Static_assert(LDBL_MANT_DIG >= 64, "a long double holds every element of every type exactly");

/* On a little-endian machine, a narrow integer is the first bytes of `bits`. */
typedef union element {
    uint64_t bits;
    uint16_t half;
    float single;
    double wide;
} element;

static long double number_at(const qd_tensor *tensor, size_t index)
{
    if (tensor->dtype == QD_U64)
        return ((const uint64_t *)tensor->data)[index];
    if (qd_dtype_is_float(tensor->dtype))
        return qd_tensor_number(tensor, index);
    return qd_tensor_int(tensor, index);
}

/* Rounding this again to fewer bits gives what one rounding would, since an inexact result is never left on a tie. */
static float round_to_odd(long double number)
{
    float nearest = (float)number;
    if (nearest == number || !isfinite(nearest) || qd_float_bits(nearest) % 2 == 1)
        return nearest;
    return nextafterf(nearest, nearest < number ? INFINITY : -INFINITY);
}

static element round_to_float(long double number, qd_dtype dtype)
{
    switch (dtype) {
    case QD_F16:
        return (element){.half = qd_f16_encode(round_to_odd(number))};
    case QD_BF16:
        return (element){.half = qd_bf16_encode((float)number)};
    case QD_F32:
        return (element){.single = (float)number};
    default:
        return (element){.wide = (double)number};
    }
}

/* Zero for what no integer holds; the low bits for what only a wider one does. Either fails the way back. */
static element wrap_to_integer(long double number, qd_dtype dtype)
{
    if (dtype == QD_BOOL)
        return (element){.bits = number == 1};
    if (number >= 0 && number < 0x1p64L)
        return (element){.bits = (uint64_t)number};
    return (element){.bits = number < 0 && number >= -0x1p63L ? (uint64_t)(int64_t)number : 0};
}

qd_status qd_cast(const qd_tensor *source, qd_dtype dtype, void *elements, qd_error *err)
{
    bool to_float = qd_dtype_is_float(dtype);
    bool may_round = to_float && qd_dtype_is_float(source->dtype);
    size_t element_bytes = qd_dtype_bytes(dtype);
    element converted;
    const qd_tensor result = {dtype, QD_SCALAR_SHAPE, &converted, NULL};

    for (size_t i = 0, count = qd_tensor_count(source); i < count; i++) {
        long double number = number_at(source, i);
        converted = to_float ? round_to_float(number, dtype) : wrap_to_integer(number, dtype);
        long double back = number_at(&result, 0);
        if (may_round ? isfinite(number) && !isfinite(back) : back != number)
            return qd_fail(err, QD_INVALID_DATA, "its %s value %.*Lg does not fit %s, which the model takes",
                           qd_dtype_name(source->dtype), qd_dtype_is_float(source->dtype) ? 9 : 20, number,
                           qd_dtype_name(dtype));
        if (elements)
            memcpy((char *)elements + i * element_bytes, &converted, element_bytes);
    }
    return QD_OK;
}
