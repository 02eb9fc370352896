#include "ops/nn/plain_product.h"

#include <math.h>

/* Where the operands of one row of C lie, in elements. */
typedef struct row_plan {
    size_t a;
    size_t a_k_step;
    size_t b;
    size_t b_k_step;
    size_t b_column_step;
    size_t c;
} row_plan;

typedef void row_function(const qd_plain_product *product, row_plan at);

/* Signed integers are multiplied as unsigned ones, which gives the same bits and cannot overflow. */
#define ROW_FUNCTION(name, T, Factor)                                                                                  \
    static void name(const qd_plain_product *product, row_plan at)                                                     \
    {                                                                                                                  \
        for (size_t column = 0; column < product->shape->n; column++, at.b += at.b_column_step, at.c++) {              \
            T sum = 0;                                                                                                 \
            for (size_t k = 0; k < product->shape->k; k++)                                                             \
                sum +=                                                                                                 \
                    ((const T *)product->a)[at.a + k * at.a_k_step] * ((const T *)product->b)[at.b + k * at.b_k_step]; \
            T addend = product->beta == 0 ? 0 : (T)(Factor)product->beta * ((const T *)product->c)[at.c];              \
            ((T *)product->c)[at.c] = (T)(Factor)product->alpha * sum + addend;                                        \
        }                                                                                                              \
    }

ROW_FUNCTION(row_f64, double, double)
ROW_FUNCTION(row_u32, uint32_t, int64_t)
ROW_FUNCTION(row_u64, uint64_t, int64_t)

static row_function *row_function_of(qd_dtype dtype)
{
    if (dtype == QD_I32 || dtype == QD_U32)
        return row_u32;
    if (dtype == QD_I64 || dtype == QD_U64)
        return row_u64;
    return dtype == QD_F64 ? row_f64 : NULL;
}

static bool is_integer(float factor)
{
    return factor == truncf(factor) && fabsf(factor) < 0x1p63F;
}

qd_status qd_plain_product_check(const qd_plain_product *product, qd_error *err)
{
    if (!row_function_of(product->dtype))
        return qd_fail(err, QD_UNSUPPORTED, "products of %s are not supported", qd_dtype_name(product->dtype));
    if (product->dtype != QD_F64 && (!is_integer(product->alpha) || !is_integer(product->beta)))
        return qd_fail(err, QD_UNSUPPORTED, "'alpha' and 'beta' must be whole numbers for %s",
                       qd_dtype_name(product->dtype));
    return QD_OK;
}

static void run_rows(void *context, size_t begin, size_t end)
{
    const qd_plain_product *product = context;
    const qd_matmul_shape *shape = product->shape;
    for (size_t row = begin; row < end; row++) {
        qd_matrix_pair pair = qd_matmul_operands(shape, row / shape->m);
        row_plan at = {
            .a = pair.a * shape->m * shape->k + row % shape->m * (product->transposes_a ? 1 : shape->k),
            .a_k_step = product->transposes_a ? shape->m : 1,
            .b = pair.b * shape->k * shape->n,
            .b_k_step = product->transposes_b ? 1 : shape->n,
            .b_column_step = product->transposes_b ? shape->k : 1,
            .c = row * shape->n,
        };
        row_function_of(product->dtype)(product, at);
    }
}

void qd_plain_product_run(const qd_plain_product *product, qd_threads *threads)
{
    const qd_matmul_shape *shape = product->shape;
    qd_parallel_ranges(threads, shape->count * shape->m, qd_grain(shape->n * shape->k), run_rows, (void *)product);
}
