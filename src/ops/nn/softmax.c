/* Softmax and its kin, along any axis. */
#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

/* `results` may be `values`. */
typedef void line_function(const void *values, size_t count, void *results);

typedef struct by_dtype {
    line_function *f32;
    line_function *f64;
} by_dtype;

typedef struct lines {
    line_function *function;
    size_t count;
    size_t length;
    size_t stride; /* Between the elements of one line. */
    size_t grain;
} lines;

/* The largest element's share of the sum is 1, and is kept apart so that it does not round the others away. */
#define LINE_FUNCTIONS(T, suffix, exponential)                                        \
    static size_t first_largest_##suffix(const T *values, size_t count)               \
    {                                                                                 \
        size_t best = 0;                                                              \
        for (size_t i = 1; i < count; i++)                                            \
            best = values[i] > values[best] ? i : best;                               \
        return best;                                                                  \
    }                                                                                 \
                                                                                      \
    static void log_softmax_##suffix(const void *values, size_t count, void *results) \
    {                                                                                 \
        const T *x = values;                                                          \
        size_t best = first_largest_##suffix(x, count);                               \
        T largest = x[best];                                                          \
        double others = isfinite(largest) ? 0 : NAN;                                  \
        for (size_t i = 0; i < count; i++)                                            \
            others += i == best ? 0 : exponential(x[i] - largest);                    \
        T log_sum = (T)log1p(others);                                                 \
        for (size_t i = 0; i < count; i++)                                            \
            ((T *)results)[i] = x[i] - largest - log_sum;                             \
    }                                                                                 \
                                                                                      \
    static void hardmax_##suffix(const void *values, size_t count, void *results)     \
    {                                                                                 \
        size_t best = first_largest_##suffix(values, count);                          \
        for (size_t i = 0; i < count; i++)                                            \
            ((T *)results)[i] = i == best ? 1 : 0;                                    \
    }

LINE_FUNCTIONS(float, f32, expf)
LINE_FUNCTIONS(double, f64, exp)

static void softmax_f32(const void *values, size_t count, void *results)
{
    qd_active_kernels()->floats.softmax(values, count, results);
}

static void softmax_f64(const void *values, size_t count, void *results)
{
    double *y = results;
    log_softmax_f64(values, count, y);
    for (size_t i = 0; i < count; i++)
        y[i] = exp(y[i]);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    qd_dtype dtype = call->inputs[0]->dtype;
    const by_dtype *functions = call->op->variant;
    lines *plan = call->params;
    int axis;
    if (dtype != QD_F32 && dtype != QD_F64)
        return qd_refuse_dtype(call, 0, err);
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), shape->rank, &axis, err));
    plan->function = dtype == QD_F32 ? functions->f32 : functions->f64;
    plan->length = (size_t)shape->dims[axis];
    plan->stride = qd_shape_product(shape, axis + 1, shape->rank);
    plan->count = qd_shape_product(shape, 0, axis) * plan->stride;
    plan->grain = qd_grain(plan->length);
    if (plan->stride > 1)
        call->scratch_bytes = qd_threads_count(call->threads) * plan->length * qd_dtype_bytes(dtype);
    qd_call_set_output(call, 0, dtype, shape);
    return QD_OK;
}

static void copy_line(qd_dtype dtype, size_t count, const void *from, size_t from_step, void *to, size_t to_step)
{
    for (size_t i = 0; i < count; i++) {
        if (dtype == QD_F32)
            ((float *)to)[i * to_step] = ((const float *)from)[i * from_step];
        else
            ((double *)to)[i * to_step] = ((const double *)from)[i * from_step];
    }
}

static void run_lines(void *context, size_t index, size_t thread)
{
    const qd_call *call = context;
    const lines *plan = call->params;
    qd_dtype dtype = call->inputs[0]->dtype;
    size_t end = QD_MIN((index + 1) * plan->grain, plan->count);
    for (size_t line = index * plan->grain; line < end; line++) {
        ptrdiff_t first = (ptrdiff_t)(line / plan->stride * plan->length * plan->stride + line % plan->stride);
        const void *x = qd_element(call->inputs[0], first);
        void *y = qd_element(call->outputs[0], first);
        if (plan->stride == 1) {
            plan->function(x, plan->length, y);
            continue;
        }
        void *dense = (char *)call->scratch + thread * plan->length * qd_dtype_bytes(dtype);
        copy_line(dtype, plan->length, x, plan->stride, dense, 1);
        plan->function(dense, plan->length, dense);
        copy_line(dtype, plan->length, dense, 1, y, plan->stride);
    }
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const lines *plan = call->params;
    qd_parallel_for(call->threads, qd_ceil_div(plan->count, plan->grain), run_lines, (void *)call);
    return QD_OK;
}

#define ALONG_AXIS(op_name, function)                                                             \
    {                                                                                             \
        .name = (op_name), .inputs = {1, 1}, .outputs = {1, 1}, .attributes = "axis:int",         \
        .flags = QD_OP_COMPUTES_IN_FLOAT32, .params_bytes = sizeof(lines),                        \
        .variant = &(const by_dtype){function##_f32, function##_f64}, .infer = infer, .run = run, \
    }

static const qd_op ops[] = {
    ALONG_AXIS("Softmax", softmax),
    ALONG_AXIS("LogSoftmax", log_softmax),
    ALONG_AXIS("Hardmax", hardmax),
};

const qd_op_family qd_ops_softmax = {ops, QD_COUNT(ops)};
