#include "tests/fuzz/elements.h"

#include "ops/shared/convert.h"

static void set_element(qd_dtype dtype, int64_t integer, double real, void *element)
{
    if (qd_dtype_is_float(dtype))
        qd_convert(QD_F64, &real, dtype, element, 1);
    else
        qd_convert(QD_I64, &integer, dtype, element, 1);
}

void set_tame_element(dice *d, qd_dtype dtype, void *element)
{
    int64_t integer = (int64_t)roll(d, 2);
    set_element(dtype, integer, (double)roll(d, 64) / 16 - 1, element);
}

void set_wild_element(dice *d, qd_dtype dtype, void *element)
{
    int64_t integer = other_integer(d, 2);
    set_element(dtype, integer, other_real(d, 3), element);
}
