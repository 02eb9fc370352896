/* Running totals along an axis. Floats accumulate in float64, and integers wrap. */
#include "base/numbers.h"
#include "ops/math/scalar.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

/* Folds a row of values into the totals, and replaces each by its total: the one before it, if `is_exclusive`. */
typedef void step_kernel(qd_scalar *totals, qd_scalar *values, size_t count, bool is_exclusive);

#define STEP(name, T, member, expression)                                                                     \
    static void name(qd_scalar *restrict totals, qd_scalar *restrict values, size_t count, bool is_exclusive) \
    {                                                                                                         \
        for (size_t i = 0; i < count; i++) {                                                                  \
            const T total = totals[i].member;                                                                 \
            const T x = values[i].member;                                                                     \
            totals[i].member = (expression);                                                                  \
            values[i].member = is_exclusive ? total : totals[i].member;                                       \
        }                                                                                                     \
    }

STEP(sum_f64, double, f64, total + x)
STEP(sum_u64, uint64_t, u64, total + x)
STEP(product_f64, double, f64, (total * x))
STEP(product_u64, uint64_t, u64, (total * x))
STEP(log_sum_exp_f64, double, f64, qd_add_in_logs(total, x))

typedef struct accumulator {
    double start;
    step_kernel *of_floats;
    step_kernel *of_integers; /* NULL if it takes none. */
} accumulator;

typedef struct running {
    qd_around around;
    step_kernel *step;
    qd_dtype wide;
    qd_scalar start;
    bool is_exclusive;
    bool is_reversed;
} running;

/* Works down `width` neighbouring columns from element `first` on. Whole rows are converted several at a time. */
static void accumulate_columns(const qd_call *call, size_t first, size_t width)
{
    const running *plan = call->params;
    const qd_tensor *input = call->inputs[0];
    size_t most_rows = width == plan->around.inner ? QD_CHUNK / width : 1;
    qd_scalar totals[QD_CHUNK];
    qd_scalar values[QD_CHUNK];
    for (size_t i = 0; i < width; i++)
        totals[i] = plan->start;
    for (size_t done = 0; done < plan->around.length; done += most_rows) {
        size_t rows = QD_MIN(most_rows, plan->around.length - done);
        size_t top = plan->is_reversed ? plan->around.length - done - rows : done;
        ptrdiff_t offset = (ptrdiff_t)(first + top * plan->around.inner);
        qd_convert(input->dtype, qd_element(input, offset), plan->wide, values, rows * width);
        for (size_t row = 0; row < rows; row++)
            plan->step(totals, values + (plan->is_reversed ? rows - 1 - row : row) * width, width, plan->is_exclusive);
        qd_convert(plan->wide, values, input->dtype, qd_element(call->outputs[0], offset), rows * width);
    }
}

static void accumulate_range(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const qd_around *around = &((const running *)call->params)->around;
    size_t strips = qd_ceil_div(around->inner, QD_CHUNK);
    for (size_t i = begin; i < end; i++) {
        size_t column = i % strips * QD_CHUNK;
        accumulate_columns(call, i / strips * around->length * around->inner + column,
                           QD_MIN(around->inner - column, (size_t)QD_CHUNK));
    }
}

static qd_status run_running(const qd_call *call, qd_error *err)
{
    (void)err;
    const qd_around *around = &((const running *)call->params)->around;
    size_t strips = around->outer * qd_ceil_div(around->inner, QD_CHUNK);
    qd_call context = *call;
    qd_parallel_ranges(call->threads, strips, qd_grain(qd_tensor_count(call->inputs[0]) / strips), accumulate_range,
                       &context);
    return QD_OK;
}

static qd_status check_running(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_flag(node, "exclusive", err));
    return qd_check_flag(node, "reverse", err);
}

/* The axis is an input of two of the operators, and an attribute of the third. */
static qd_status infer_running(qd_call *call, qd_error *err)
{
    const accumulator *kind = call->op->variant;
    const qd_tensor *input = call->inputs[0];
    bool is_float = qd_dtype_is_float(input->dtype);
    if (input->dtype == QD_BOOL || (!is_float && !kind->of_integers))
        return qd_refuse_dtype(call, 0, err);
    int64_t given = qd_attr_int(call->node, "axis", 0);
    int axis = 0;
    QD_TRY(qd_read_integer(call, 1, &given, err));
    QD_TRY(qd_resolve_axis(given, input->shape.rank, &axis, err));

    running *plan = call->params;
    *plan = (running){
        .around = qd_around_axis(&input->shape, axis),
        .step = is_float ? kind->of_floats : kind->of_integers,
        .wide = is_float ? QD_F64 : QD_U64,
        .is_exclusive = qd_attr_int(call->node, "exclusive", 0),
        .is_reversed = qd_attr_int(call->node, "reverse", 0),
    };
    qd_convert(QD_F64, &kind->start, plan->wide, &plan->start, 1);
    qd_call_set_output(call, 0, input->dtype, &input->shape);
    return QD_OK;
}

#define RUNNING(op_name, input_count, op_attributes, ...)                                                          \
    {                                                                                                              \
        .name = (op_name), .inputs = {input_count, input_count}, .outputs = {1, 1}, .attributes = (op_attributes), \
        .shape_inputs = QD_SLOT(1), .params_bytes = sizeof(running), .variant = &(const accumulator){__VA_ARGS__}, \
        .check = check_running, .infer = infer_running, .run = run_running,                                        \
    }

static const qd_op ops[] = {
    RUNNING("CumSum", 2, "exclusive:int reverse:int", 0, sum_f64, sum_u64),
    RUNNING("CumProd", 2, "exclusive:int reverse:int", 1, product_f64, product_u64),
    RUNNING("LogCumSumExp", 1, "axis:int", -INFINITY, log_sum_exp_f64, NULL),
};

const qd_op_family qd_ops_cumulative = {ops, QD_COUNT(ops)};
