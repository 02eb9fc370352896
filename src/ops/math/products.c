#include "ops/math/products.h"

enum {
    FEWEST_SGEMM_PRODUCTS = 128 /* In one problem. Below this, setting it up costs more than the sums. */
};

/* Works out rows `begin` to `end - 1` of the whole batch. */
#define MULTIPLY_ROWS(name, T)                                                                                  \
    static void name(void *context, size_t begin, size_t end)                                                   \
    {                                                                                                           \
        const qd_products p = *(const qd_products *)context;                                                    \
        for (size_t row = begin; row < end; row++) {                                                            \
            size_t problem = row / p.size.m;                                                                    \
            const T *a = (const T *)p.a.data + problem * p.size.m * p.size.k + row % p.size.m * p.a.row_stride; \
            const T *b = (const T *)p.b.data + problem * p.size.k * p.size.n;                                   \
            for (size_t column = 0; column < p.size.n; column++, b += p.b.column_stride) {                      \
                T sum = 0;                                                                                      \
                for (size_t i = 0; i < p.size.k; i++)                                                           \
                    sum += a[i * p.a.column_stride] * b[i * p.b.row_stride];                                    \
                ((T *)p.c)[row * p.size.n + column] = sum;                                                      \
            }                                                                                                   \
        }                                                                                                       \
    }

MULTIPLY_ROWS(multiply_f32, float)
MULTIPLY_ROWS(multiply_f64, double)
MULTIPLY_ROWS(multiply_u64, uint64_t)

static qd_sgemm_operand operand_at(const qd_matrices *batch, size_t offset)
{
    return (qd_sgemm_operand){
        .data = (const float *)batch->data + offset,
        .stride = batch->is_transposed ? batch->column_stride : batch->row_stride,
        .transposed = batch->is_transposed,
    };
}

static void describe_product(const void *context, size_t index, qd_sgemm_problem *problem)
{
    const qd_products *p = context;
    *problem = (qd_sgemm_problem){
        .a = operand_at(&p->a, index * p->size.m * p->size.k),
        .b = operand_at(&p->b, index * p->size.k * p->size.n),
        .c = (float *)p->c + index * p->size.m * p->size.n,
        .c_stride = p->size.n,
        .alpha = 1,
        .activation = QD_NO_ACTIVATION,
    };
}

static bool suits_sgemm(const qd_products *batch)
{
    const qd_sgemm_size *size = &batch->size;
    return batch->dtype == QD_F32 && (double)size->m * (double)size->n * (double)size->k >= FEWEST_SGEMM_PRODUCTS;
}

qd_status qd_products_plan(const qd_products *batch, const qd_threads *threads, size_t *scratch_bytes, qd_error *err)
{
    *scratch_bytes = 0;
    if (suits_sgemm(batch)) {
        QD_TRY(qd_sgemm_check(&batch->size, err));
        *scratch_bytes = qd_sgemm_scratch_bytes(&batch->size, threads);
    }
    return QD_OK;
}

void qd_products_run(const qd_products *batch, qd_threads *threads, void *scratch)
{
    const qd_sgemm_size *size = &batch->size;
    if (suits_sgemm(batch)) {
        qd_sgemm(size, describe_product, batch, threads, scratch);
        return;
    }
    qd_products context = *batch;
    qd_range_task *task = batch->dtype == QD_F32 ? multiply_f32 : batch->dtype == QD_F64 ? multiply_f64 : multiply_u64;
    qd_parallel_ranges(threads, size->count * size->m, qd_grain(size->n * size->k), task, &context);
}
