/* Pad. Negative pads crop first, and the margins are then made from what is left.
 * The output is written a row at a time: a row lies along the last axis that is padded, and its cells span the axes
 * after that one. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/strided.h"

enum {
    PADS = 1,
    VALUE,
    AXES
};

typedef enum pad_mode {
    CONSTANT,
    REFLECT,
    EDGE,
    WRAP
} pad_mode;

static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};

typedef struct padded_axis {
    int64_t size;   /* In the output. */
    int64_t margin; /* The places in the output before the first one that is kept. */
    int64_t first;  /* In the input, of those that are kept. */
    int64_t kept;
    ptrdiff_t stride; /* In the input. */
} padded_axis;

typedef struct padding {
    pad_mode mode;
    int row_axis;
    size_t cell_elements;
    padded_axis axes[QD_MAX_RANK];
} padding;

static int64_t modulo(int64_t x, int64_t period)
{
    int64_t rest = x % period;
    return rest < 0 ? rest + period : rest;
}

/* The place in the input that a place in the output shows; -1 for the constant. */
static inline int64_t source_of(const padded_axis *axis, pad_mode mode, int64_t place)
{
    int64_t i = place - axis->margin;
    int64_t last = axis->kept - 1;
    if (i >= 0 && i <= last)
        return axis->first + i;
    if (mode == CONSTANT)
        return -1;
    if (mode == EDGE || last == 0)
        return axis->first + QD_CLAMP(i, 0, last);
    if (mode == WRAP)
        return axis->first + modulo(i, axis->kept);
    int64_t phase = modulo(i, 2 * last);
    return axis->first + QD_MIN(phase, 2 * last - phase);
}

typedef struct pad_job {
    const padding *plan;
    const char *input;
    char *output;
    qd_dtype dtype;
    size_t element_bytes;
    const void *value;
} pad_job;

/* Writes cells `begin` to `end - 1` of a row, none of which is kept. */
static void write_margin(const pad_job *job, const char *from, char *row, int64_t begin, int64_t end)
{
    const padding *plan = job->plan;
    size_t cell_bytes = plan->cell_elements * job->element_bytes;
    if (plan->mode == CONSTANT) {
        qd_fill(job->dtype, job->value, row + (size_t)begin * cell_bytes, (size_t)(end - begin) * plan->cell_elements);
        return;
    }
    for (int64_t place = begin; place < end; place++) {
        size_t source = (size_t)source_of(&plan->axes[plan->row_axis], plan->mode, place);
        memcpy(row + (size_t)place * cell_bytes, from + source * cell_bytes, cell_bytes);
    }
}

/* `places` are those of the row along the axes before its own. */
static void write_row(const pad_job *job, const int64_t *places, char *row)
{
    const padding *plan = job->plan;
    const padded_axis *along = &plan->axes[plan->row_axis];
    ptrdiff_t offset = 0;
    bool is_all_margin = along->kept == 0;
    for (int axis = 0; axis < plan->row_axis; axis++) {
        int64_t source = source_of(&plan->axes[axis], plan->mode, places[axis]);
        is_all_margin |= source < 0;
        offset += source * plan->axes[axis].stride;
    }
    if (is_all_margin) {
        qd_fill(job->dtype, job->value, row, (size_t)along->size * plan->cell_elements);
        return;
    }
    const char *from = job->input + (size_t)offset * job->element_bytes;
    size_t cell_bytes = plan->cell_elements * job->element_bytes;
    write_margin(job, from, row, 0, along->margin);
    memcpy(row + (size_t)along->margin * cell_bytes, from + (size_t)along->first * cell_bytes,
           (size_t)along->kept * cell_bytes);
    write_margin(job, from, row, along->margin + along->kept, along->size);
}

static void pad_range(void *context, size_t begin, size_t end)
{
    const pad_job *job = context;
    const padding *plan = job->plan;
    size_t row_bytes = (size_t)plan->axes[plan->row_axis].size * plan->cell_elements * job->element_bytes;
    int64_t places[QD_MAX_RANK] = {0};
    int64_t rest = (int64_t)begin;
    for (int axis = plan->row_axis - 1; axis >= 0; axis--) {
        places[axis] = rest % plan->axes[axis].size;
        rest /= plan->axes[axis].size;
    }
    for (size_t row = begin; row < end; row++) {
        write_row(job, places, job->output + row * row_bytes);
        for (int axis = plan->row_axis - 1; axis >= 0 && ++places[axis] == plan->axes[axis].size; axis--)
            places[axis] = 0;
    }
}

static qd_status run_pad(const qd_call *call, qd_error *err)
{
    (void)err;
    static const qd_scalar zero = {.u64 = 0};
    const padding *plan = call->params;
    const qd_tensor *output = call->outputs[0];
    const qd_tensor *value = qd_call_input(call, VALUE);
    pad_job job = {
        .plan = plan,
        .input = call->inputs[0]->data,
        .output = output->data,
        .dtype = output->dtype,
        .element_bytes = qd_dtype_bytes(output->dtype),
        .value = value && qd_tensor_count(value) > 0 ? value->data : &zero,
    };
    size_t rows = qd_shape_product(&output->shape, 0, plan->row_axis);
    qd_parallel_ranges(call->threads, rows, qd_grain(qd_tensor_count(output) / rows), pad_range, &job);
    return QD_OK;
}

static qd_status pad_axis(padded_axis *axis, pad_mode mode, int64_t before, int64_t after, qd_error *err)
{
    const int64_t limit = INT64_C(1) << 61; /* Three such numbers can be added. */
    int64_t size = axis->size;
    if (before < -limit || before > limit || after < -limit || after > limit || size + before + after < 0)
        return qd_fail(err, QD_INVALID_DATA, "cannot pad a length of %" PRId64 " by %" PRId64 " and %" PRId64, size,
                       before, after);
    axis->size = size + before + after;
    axis->margin = QD_MAX(before, 0);
    axis->first = QD_MAX(-before, 0);
    axis->kept = QD_MAX(size + QD_MIN(before, 0) + QD_MIN(after, 0), 0);
    if (mode != CONSTANT && axis->kept == 0 && axis->size > 0)
        return qd_fail(err, QD_INVALID_DATA, "mode '%s' has no elements to pad with", modes[mode]);
    return QD_OK;
}

static qd_status read_axes(const qd_call *call, qd_axes *axes, qd_error *err)
{
    int rank = call->inputs[0]->shape.rank;
    qd_shape list;
    QD_TRY(qd_read_list(call, AXES, &list, err));
    for (; !qd_call_input(call, AXES) && list.rank < rank; list.rank++)
        list.dims[list.rank] = list.rank;
    QD_TRY(qd_resolve_axes(&list, rank, axes, err));
    QD_TRY(qd_expect_indices(call, PADS, err));
    size_t count = qd_tensor_count(call->inputs[PADS]);
    if (count != 2 * (size_t)axes->count)
        return qd_fail(err, QD_INVALID_DATA, "there are %zu pads for %d axes", count, axes->count);
    return QD_OK;
}

static qd_status infer_pad(qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    const qd_tensor *value = qd_call_input(call, VALUE);
    /* Some exporters write an empty tensor for an omitted value. */
    if (value && qd_tensor_count(value) > 0) {
        QD_TRY(qd_expect_dtype(call, VALUE, input->dtype, err));
        QD_TRY(qd_expect_scalar(call, VALUE, err));
    }
    qd_axes axes;
    QD_TRY(read_axes(call, &axes, err));

    padding *plan = call->params;
    qd_shape shape = input->shape;
    plan->mode = (pad_mode)qd_word_index(call->node, "mode", modes);
    plan->row_axis = -1;
    for (int axis = 0; axis < shape.rank; axis++)
        plan->axes[axis] =
            (padded_axis){.size = shape.dims[axis], .kept = shape.dims[axis], .stride = qd_stride(&shape, axis)};
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        int64_t before = qd_tensor_int(call->inputs[PADS], (size_t)i);
        int64_t after = qd_tensor_int(call->inputs[PADS], (size_t)axes.count + (size_t)i);
        QD_TRY_IN(pad_axis(&plan->axes[axis], plan->mode, before, after, err), err, "axis %d", axis);
        shape.dims[axis] = plan->axes[axis].size;
        if (before != 0 || after != 0)
            plan->row_axis = QD_MAX(plan->row_axis, axis);
    }
    plan->cell_elements = (size_t)qd_stride(&input->shape, plan->row_axis);
    call->is_view = plan->row_axis < 0;
    qd_call_set_output(call, 0, input->dtype, &shape);
    return QD_OK;
}

static qd_status check_pad(const qd_node *node, qd_error *err)
{
    return qd_check_word(node, "mode", modes, err);
}

/* Not QD_OP_KEEPS_SCALE: the constant is no element of the input. */
static const qd_op ops[] = {
    {
        .name = "Pad",
        .inputs = {2, 4},
        .outputs = {1, 1},
        .attributes = "mode:string",
        .shape_inputs = QD_SLOT(PADS) | QD_SLOT(AXES),
        .params_bytes = sizeof(padding),
        .check = check_pad,
        .infer = infer_pad,
        .run = run_pad,
    },
};

const qd_op_family qd_ops_pad = {ops, QD_COUNT(ops)};
