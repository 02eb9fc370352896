/* DFT and STFT. Each transforms many lines of its input; they differ in where those lie.
 * The last axis of a tensor holds a real number, or the two parts of a complex one. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/strided.h"
#include "ops/signal/fft.h"

/* One line of a tensor. */
typedef struct line {
    size_t count;
    ptrdiff_t stride; /* In elements. */
    size_t parts;
} line;

typedef struct fourier {
    qd_walk lines; /* Over their first elements, in the input and in the output. */
    line from;
    line to;
    size_t length; /* Of the transform. A line is cut to it, or filled up with zeros. */
    bool is_inverse;
    bool has_window;
    size_t table_count;
    size_t work_count;
} fourier;

enum {
    WINDOW = 2
};

typedef struct fourier_job {
    const qd_call *call;
    qd_fft fft;
    const double *window;
    qd_complex *work;
} fourier_job;

static inline double load(const qd_tensor *tensor, ptrdiff_t index)
{
    return tensor->dtype == QD_F32 ? ((const float *)tensor->data)[index] : qd_tensor_number(tensor, (size_t)index);
}

static inline void store(const qd_tensor *tensor, ptrdiff_t index, double number)
{
    if (tensor->dtype == QD_F32)
        ((float *)tensor->data)[index] = (float)number;
    else
        qd_convert(QD_F64, &number, tensor->dtype, qd_element(tensor, index), 1);
}

/* An inverse transform is the forward one between two conjugations: one here, and one in write_line. */
static void read_line(const fourier_job *job, ptrdiff_t first, qd_complex *values)
{
    const fourier *plan = job->call->params;
    const qd_tensor *input = job->call->inputs[0];
    for (size_t i = 0; i < plan->length; i++)
        values[i] = (qd_complex){0, 0};
    for (size_t i = 0; i < plan->from.count; i++) {
        ptrdiff_t index = first + (ptrdiff_t)i * plan->from.stride;
        double weight = plan->has_window ? job->window[i] : 1;
        values[i].re = weight * load(input, index);
        if (plan->from.parts == 2)
            values[i].im = (plan->is_inverse ? -weight : weight) * load(input, index + 1);
    }
    /* The spectrum of a real signal is given by its first half. */
    for (size_t i = 1; plan->to.parts == 1 && 2 * i < plan->length; i++)
        values[plan->length - i] = (qd_complex){values[i].re, -values[i].im};
}

static void write_line(const fourier_job *job, ptrdiff_t first, const qd_complex *values)
{
    const fourier *plan = job->call->params;
    const qd_tensor *output = job->call->outputs[0];
    double scale = plan->is_inverse ? 1 / (double)plan->length : 1;
    for (size_t i = 0; i < plan->to.count; i++) {
        ptrdiff_t index = first + (ptrdiff_t)i * plan->to.stride;
        store(output, index, scale * values[i].re);
        if (plan->to.parts == 2)
            store(output, index + 1, (plan->is_inverse ? -scale : scale) * values[i].im);
    }
}

static void transform_line(void *context, size_t index, size_t thread)
{
    const fourier_job *job = context;
    const fourier *plan = job->call->params;
    qd_complex *work = job->work + thread * plan->work_count;
    qd_cursor at;
    qd_cursor_start(&at, &plan->lines, index, index + 1, 1);
    read_line(job, at.offsets[QD_SOURCE], work);
    write_line(job, at.offsets[QD_DESTINATION], qd_fft_run(&job->fft, work));
}

/* The scratch holds the tables, each thread's work space, and the window. */
static qd_status run_fourier(const qd_call *call, qd_error *err)
{
    (void)err;
    const fourier *plan = call->params;
    qd_complex *tables = call->scratch;
    qd_complex *work = tables + plan->table_count;
    double *window = (double *)(work + qd_threads_count(call->threads) * plan->work_count);
    if (plan->has_window)
        qd_convert(call->inputs[WINDOW]->dtype, call->inputs[WINDOW]->data, QD_F64, window, plan->length);
    fourier_job job = {.call = call, .window = window, .work = work};
    qd_fft_init(&job.fft, plan->length, tables, work);
    qd_parallel_for(call->threads, qd_walk_count(&plan->lines), transform_line, &job);
    return QD_OK;
}

static qd_status plan_length(qd_call *call, int64_t length, qd_error *err)
{
    if (length < 1 || length > INT32_MAX)
        return qd_fail(err, QD_INVALID_DATA, "a transform of length %" PRId64 " is out of range", length);
    fourier *plan = call->params;
    plan->length = (size_t)length;
    plan->table_count = qd_fft_table_count(plan->length);
    plan->work_count = qd_fft_work_count(plan->length);
    size_t numbers = plan->table_count + qd_threads_count(call->threads) * plan->work_count;
    call->scratch_bytes = numbers * sizeof(qd_complex) + plan->length * sizeof(double);
    return QD_OK;
}

static qd_status check_signal(const qd_call *call, const qd_shape *shape, qd_error *err)
{
    if (!qd_dtype_is_float(call->inputs[0]->dtype))
        return qd_refuse_dtype(call, 0, err);
    if (shape->rank < 2 || shape->dims[shape->rank - 1] < 1 || shape->dims[shape->rank - 1] > 2)
        return qd_fail(err, QD_INVALID_DATA, "%s is no signal: its last axis must hold one or two parts of a number",
                       qd_shape_format(shape).text);
    return QD_OK;
}

static line line_along(const qd_shape *shape, int axis)
{
    return (line){(size_t)shape->dims[axis], qd_stride(shape, axis), (size_t)shape->dims[shape->rank - 1]};
}

static qd_status check_fourier(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_flag(node, "inverse", err));
    return qd_check_flag(node, "onesided", err);
}

static qd_status read_dft_axis(const qd_call *call, int *axis, qd_error *err)
{
    int rank = call->inputs[0]->shape.rank;
    int64_t given = -2;
    QD_TRY(qd_read_integer(call, 2, &given, err));
    QD_TRY(qd_resolve_axis(given, rank, axis, err));
    if (*axis == rank - 1)
        return qd_fail(err, QD_INVALID_DATA, "the last axis holds the parts of a number, and cannot be transformed");
    return QD_OK;
}

static qd_status infer_dft(qd_call *call, qd_error *err)
{
    const qd_shape *input = &call->inputs[0]->shape;
    fourier *plan = call->params;
    int axis = 0;
    QD_TRY(check_signal(call, input, err));
    QD_TRY(read_dft_axis(call, &axis, err));
    plan->is_inverse = qd_attr_int(call->node, "inverse", 0);
    bool is_one_sided = qd_attr_int(call->node, "onesided", 0);
    bool gives_reals = is_one_sided && plan->is_inverse;
    int64_t length = gives_reals ? 2 * (input->dims[axis] - 1) : input->dims[axis];
    QD_TRY(qd_read_integer(call, 1, &length, err));
    QD_TRY(plan_length(call, length, err));

    qd_shape shape = *input;
    shape.dims[axis] = is_one_sided && !plan->is_inverse ? length / 2 + 1 : length;
    shape.dims[shape.rank - 1] = gives_reals ? 1 : 2;
    QD_TRY(qd_shape_check(&shape, QD_INVALID_DATA, err));
    plan->from = line_along(input, axis);
    plan->from.count = QD_MIN(plan->from.count, plan->length);
    plan->to = line_along(&shape, axis);
    for (int other = shape.rank - 2; other >= 0; other--)
        if (other != axis)
            qd_walk_wrap(&plan->lines, (qd_walk_axis){(size_t)shape.dims[other],
                                                      {qd_stride(input, other), qd_stride(&shape, other)}});
    qd_call_set_output(call, 0, call->inputs[0]->dtype, &shape);
    return QD_OK;
}

/* PyTorch writes a real signal without its last axis, and ONNX Runtime takes that. */
static qd_status read_frames(const qd_call *call, qd_shape *signal, int64_t *length, int64_t *step, qd_error *err)
{
    const qd_tensor *window = qd_call_input(call, WINDOW);
    *signal = call->inputs[0]->shape;
    if (signal->rank == 2)
        signal->dims[signal->rank++] = 1;
    if (signal->rank != 3)
        return qd_fail(err, QD_INVALID_DATA, "%s is no batch of signals", qd_shape_format(signal).text);
    QD_TRY(check_signal(call, signal, err));
    *length = window ? (int64_t)qd_tensor_count(window) : signal->dims[1];
    QD_TRY(qd_read_integer(call, 3, length, err));
    QD_TRY(qd_read_integer(call, 1, step, err));
    if (window && !qd_shape_equal(&window->shape, &QD_SHAPE(*length)))
        return qd_fail(err, QD_INVALID_DATA, "a window of shape %s does not fit frames of %" PRId64,
                       qd_shape_format(&window->shape).text, *length);
    if (*step < 1 || *length > signal->dims[1])
        return qd_fail(err, QD_INVALID_DATA,
                       "cannot cut %" PRId64 " samples into frames of %" PRId64 ", %" PRId64 " apart", signal->dims[1],
                       *length, *step);
    return QD_OK;
}

static qd_status infer_stft(qd_call *call, qd_error *err)
{
    qd_shape signal;
    int64_t length = 0;
    int64_t step = 0;
    QD_TRY(read_frames(call, &signal, &length, &step, err));
    QD_TRY(plan_length(call, length, err));
    step = QD_MIN(step, signal.dims[1]); /* A longer one gives the same one frame, and might overflow a stride. */
    int64_t frames = (signal.dims[1] - length) / step + 1;
    qd_shape shape =
        QD_SHAPE(signal.dims[0], frames, qd_attr_int(call->node, "onesided", 1) ? length / 2 + 1 : length, 2);
    QD_TRY(qd_shape_check(&shape, QD_INVALID_DATA, err));

    fourier *plan = call->params;
    plan->has_window = qd_call_input(call, WINDOW);
    plan->from = line_along(&signal, 1);
    plan->from.count = plan->length;
    plan->to = line_along(&shape, 2);
    qd_walk_wrap(&plan->lines, (qd_walk_axis){(size_t)frames, {step * signal.dims[2], qd_stride(&shape, 1)}});
    qd_walk_wrap(&plan->lines, (qd_walk_axis){(size_t)shape.dims[0], {qd_stride(&signal, 0), qd_stride(&shape, 0)}});
    qd_call_set_output(call, 0, call->inputs[0]->dtype, &shape);
    return QD_OK;
}

#define FOURIER .outputs = {1, 1}, .params_bytes = sizeof(fourier), .check = check_fourier, .run = run_fourier

static const qd_op ops[] = {
    {
        .name = "DFT",
        .inputs = {1, 3},
        .attributes = "inverse:int onesided:int",
        .shape_inputs = QD_SLOT(1) | QD_SLOT(2),
        .infer = infer_dft,
        FOURIER,
    },
    {
        .name = "STFT",
        .inputs = {2, 4},
        .attributes = "onesided:int",
        .shape_inputs = QD_SLOT(1) | QD_SLOT(3),
        .infer = infer_stft,
        FOURIER,
    },
};

const qd_op_family qd_ops_fourier = {ops, QD_COUNT(ops)};
