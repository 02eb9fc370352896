/* DynamicQuantizeLinear: quantization to uint8 over the range of the tensor at hand. */
#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/shared/common.h"

enum {
    PART = 16 * 1024
};

typedef struct job {
    const qd_kernels *kernels;
    const float *values;
    uint8_t *codes;
    qd_range *ranges; /* One for each part. */
    qd_coding coding;
} job;

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_tensor *x = call->inputs[0];
    qd_call_set_output(call, 0, QD_U8, &x->shape);
    qd_call_set_output(call, 1, QD_F32, &QD_SCALAR_SHAPE);
    qd_call_set_output(call, 2, QD_U8, &QD_SCALAR_SHAPE);
    call->scratch_bytes = qd_ceil_div(qd_tensor_count(x), PART) * sizeof(qd_range);
    return qd_expect_dtype(call, 0, QD_F32, err);
}

static void measure(void *context, size_t begin, size_t end)
{
    const job *work = context;
    work->ranges[begin / PART] = work->kernels->find_range(work->values + begin, end - begin);
}

static void quantize(void *context, size_t begin, size_t end)
{
    const job *work = context;
    work->kernels->quantize(work->values + begin, NULL, end - begin, &work->coding, work->codes + begin);
}

static qd_coding coding_for(const qd_range *ranges, size_t count)
{
    qd_range all = {0, 0};
    for (size_t i = 0; i < count; i++)
        all = (qd_range){fminf(all.low, ranges[i].low), fmaxf(all.high, ranges[i].high)};
    return qd_dynamic_coding(all.low, all.high);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    size_t count = qd_tensor_count(call->inputs[0]);
    job work = {.kernels = qd_active_kernels(),
                .values = call->inputs[0]->data,
                .codes = call->outputs[0]->data,
                .ranges = call->scratch};
    qd_parallel_ranges(call->threads, count, PART, measure, &work);
    work.coding = coding_for(work.ranges, qd_ceil_div(count, PART));
    qd_parallel_ranges(call->threads, count, PART, quantize, &work);
    *(float *)call->outputs[1]->data = work.coding.scale;
    *(uint8_t *)call->outputs[2]->data = (uint8_t)work.coding.zero_point;
    return QD_OK;
}

static const qd_op ops[] = {
    {.name = "DynamicQuantizeLinear", .inputs = {1, 1}, .outputs = {3, 3}, .infer = infer, .run = run},
};

const qd_op_family qd_ops_dynamic_quantize = {ops, QD_COUNT(ops)};
