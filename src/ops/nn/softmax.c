/* Softmax and its kin, along any axis. */
#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/shared/common.h"
#include "ops/shared/float32.h"

/* `results` may be `values`. */
typedef void line_function(const float *values, size_t count, float *results);

typedef struct lines {
    size_t count;
    size_t length;
    size_t stride; /* Between the elements of one line. */
    size_t grain;
} lines;

static void softmax(const float *values, size_t count, float *results)
{
    qd_active_kernels()->floats.softmax(values, count, results);
}

static size_t first_largest(const float *values, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

static void log_softmax(const float *values, size_t count, float *results)
{
    float largest = values[first_largest(values, count)];
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += expf(values[i] - largest);
    float log_sum = (float)log(sum);
    for (size_t i = 0; i < count; i++)
        results[i] = values[i] - largest - log_sum;
}

static void hardmax(const float *values, size_t count, float *results)
{
    size_t best = first_largest(values, count);
    for (size_t i = 0; i < count; i++)
        results[i] = i == best ? 1 : 0;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    lines *plan = call->params;
    int axis;
    QD_TRY(qd_expect_all_float32(call, err));
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), shape->rank, &axis, err));
    plan->length = (size_t)shape->dims[axis];
    plan->stride = qd_shape_product(shape, axis + 1, shape->rank);
    plan->count = qd_shape_product(shape, 0, axis) * plan->stride;
    plan->grain = qd_grain(plan->length);
    if (plan->stride > 1)
        call->scratch_bytes = qd_threads_count(call->threads) * plan->length * sizeof(float);
    qd_call_set_output(call, 0, QD_F32, shape);
    return QD_OK;
}

static void run_lines(void *context, size_t index, size_t thread)
{
    const qd_call *call = context;
    const lines *plan = call->params;
    line_function *function = *(line_function *const *)call->op->variant;
    size_t end = QD_MIN((index + 1) * plan->grain, plan->count);
    for (size_t line = index * plan->grain; line < end; line++) {
        size_t first = line / plan->stride * plan->length * plan->stride + line % plan->stride;
        const float *x = (const float *)call->inputs[0]->data + first;
        float *y = (float *)call->outputs[0]->data + first;
        if (plan->stride == 1) {
            function(x, plan->length, y);
            continue;
        }
        float *dense = (float *)call->scratch + thread * plan->length;
        for (size_t i = 0; i < plan->length; i++)
            dense[i] = x[i * plan->stride];
        function(dense, plan->length, dense);
        for (size_t i = 0; i < plan->length; i++)
            y[i * plan->stride] = dense[i];
    }
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const lines *plan = call->params;
    qd_parallel_for(call->threads, qd_ceil_div(plan->count, plan->grain), run_lines, (void *)call);
    return QD_OK;
}

#define ALONG_AXIS(op_name, function)                                                                            \
    {                                                                                                            \
        .name = (op_name), .inputs = {1, 1}, .outputs = {1, 1}, .attributes = "axis:int",                        \
        .params_bytes = sizeof(lines), .variant = &(line_function *const){function}, .infer = infer, .run = run, \
    }

static const qd_op ops[] = {
    ALONG_AXIS("Softmax", softmax),
    ALONG_AXIS("LogSoftmax", log_softmax),
    ALONG_AXIS("Hardmax", hardmax),
};

const qd_op_family qd_ops_softmax = {ops, QD_COUNT(ops)};
