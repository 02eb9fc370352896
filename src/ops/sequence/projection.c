#include "ops/sequence/projection.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/sgemm/packed.h"

static qd_sgemm_size float_size(const qd_projection *projection, size_t rows)
{
    return (qd_sgemm_size){.count = 1, .m = rows, .n = projection->outputs, .k = projection->inputs};
}

static qd_qgemm_size integer_size(const qd_projection *projection, size_t rows)
{
    return (qd_qgemm_size){.count = 1, .m = rows, .n = projection->outputs, .k = projection->inputs};
}

qd_status qd_projection_pack(const qd_projection *projection, qd_packed_projection *packed, qd_error *err)
{
    if (projection->is_quantized)
        return qd_weights_pack(&projection->codes, projection->inputs, projection->outputs, &packed->codes, err);
    qd_sgemm_size size = float_size(projection, 0);
    packed->floats = qd_sgemm_pack(&size, projection->floats, projection->is_transposed);
    return packed->floats ? QD_OK : qd_fail_memory(err);
}

void qd_packed_projection_deinit(qd_packed_projection *packed)
{
    qd_free(packed->floats);
    qd_weights_destroy(packed->codes);
}

/* Scratch starts with the codes of x. */
static size_t code_bytes(const qd_projection *projection, size_t rows)
{
    return qd_round_up(rows * projection->inputs, QD_ALIGNMENT);
}

qd_status qd_projection_plan(const qd_projection *projection, size_t rows, const qd_threads *threads,
                             size_t *scratch_bytes, qd_error *err)
{
    qd_sgemm_size floats = float_size(projection, rows);
    qd_qgemm_size integers = integer_size(projection, rows);
    QD_TRY(qd_sgemm_check(&floats, err));
    size_t bytes = projection->is_quantized ? code_bytes(projection, rows) + qd_qgemm_scratch_bytes(&integers, threads)
                                            : qd_sgemm_packed_scratch_bytes(&floats, threads);
    *scratch_bytes = qd_round_up(bytes, QD_ALIGNMENT);
    return QD_OK;
}

/* Describes a batch of one to SGEMM: the context is the problem. */
static void as_given(const void *context, size_t index, qd_sgemm_problem *problem)
{
    (void)index;
    *problem = *(const qd_sgemm_problem *)context;
}

static void project_floats(const qd_projection *projection, qd_projected_rows rows, qd_threads *threads, void *scratch)
{
    qd_sgemm_size size = float_size(projection, rows.count);
    qd_sgemm_problem problem = {
        .a = {.data = rows.x, .stride = projection->inputs},
        .b = {projection->floats, projection->is_transposed ? size.k : size.n, projection->is_transposed},
        .c = rows.y,
        .c_stride = projection->outputs,
        .alpha = 1,
        .bias = projection->bias,
        .activation = QD_NO_ACTIVATION,
    };
    if (projection->packed.floats)
        qd_sgemm_packed(&size, projection->packed.floats, as_given, &problem, threads, scratch);
    else
        qd_sgemm(&size, as_given, &problem, threads, NULL);
}

static qd_coding quantize_over_own_range(const float *values, size_t count, uint8_t *codes)
{
    const qd_kernels *kernels = qd_active_kernels();
    qd_range range = kernels->find_range(values, count);
    qd_coding coding = qd_dynamic_coding(range.low, range.high);
    kernels->quantize(values, NULL, count, &coding, codes);
    return coding;
}

static void qgemm_as_given(const void *context, size_t index, qd_qgemm_problem *problem)
{
    (void)index;
    *problem = *(const qd_qgemm_problem *)context;
}

static void project_codes(const qd_projection *projection, qd_projected_rows rows, qd_threads *threads,
                          uint8_t *scratch)
{
    qd_qgemm_size size = integer_size(projection, rows.count);
    qd_qgemm_problem problem = {
        .a = {.data = rows.coding ? rows.x : scratch, .stride = size.k},
        .b = projection->codes,
        .packed = projection->packed.codes,
        .output = {.kind = QD_OUTPUT_FLOATS,
                   .data = rows.y,
                   .stride = size.n,
                   .b_scales = projection->scales,
                   .b_scale_step = projection->scale_step,
                   .bias = projection->bias,
                   .activation = QD_NO_ACTIVATION},
    };
    problem.a.coding = rows.coding ? *rows.coding : quantize_over_own_range(rows.x, size.m * size.k, scratch);
    qd_qgemm(&size, qgemm_as_given, &problem, threads, scratch + code_bytes(projection, rows.count));
}

void qd_project(const qd_projection *projection, qd_projected_rows rows, qd_threads *threads, void *scratch)
{
    if (projection->is_quantized)
        project_codes(projection, rows, threads, scratch);
    else
        project_floats(projection, rows, threads, scratch);
}
