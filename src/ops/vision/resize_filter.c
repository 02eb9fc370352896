/* Linear and cubic resizing, with a pass for each axis that moves. */
#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/vision/resize.h"

typedef struct schedule {
    qd_dtype dtype; /* Of the arithmetic. */
    int count;
    int axes[QD_MAX_RANK];
    size_t buffer_bytes; /* Scratch has two such buffers, which the passes write in turn, and then the taps. */
    size_t taps_bytes;
} schedule;

typedef struct pass {
    const qd_resize_axis *axis;
    qd_rows rows;
    const qd_tap *taps;
    size_t taps_each;
    char *destination;
} pass;

/* Axes that shrink go first. A pass is slowest on an inner axis, so those come where the tensor is smallest. */
static void order_passes(const qd_resampling *plan, schedule *passes)
{
    for (int axis = 0; axis < plan->rank; axis++)
        if (plan->axes[axis].output < plan->axes[axis].input)
            passes->axes[passes->count++] = axis;
    for (int axis = plan->rank - 1; axis >= 0; axis--)
        if (plan->axes[axis].output >= plan->axes[axis].input && qd_resampling_moves(plan, axis))
            passes->axes[passes->count++] = axis;
}

static schedule schedule_of(const qd_resampling *plan, const qd_tensor *x)
{
    bool fits_float = x->dtype == QD_F32 || qd_dtype_bytes(x->dtype) <= 2;
    schedule passes = {.dtype = fits_float ? QD_F32 : QD_F64};
    order_passes(plan, &passes);

    bool converts = passes.dtype != x->dtype;
    size_t count = qd_tensor_count(x);
    size_t largest = converts ? count : 0;
    for (int i = 0; i < passes.count; i++) {
        const qd_resize_axis *axis = &plan->axes[passes.axes[i]];
        size_t taps = axis->output * qd_resampling_tap_count(plan, passes.axes[i]);
        passes.taps_bytes = QD_MAX(passes.taps_bytes, taps * sizeof(qd_tap));
        count = count / axis->input * axis->output;
        if (converts || i + 1 < passes.count)
            largest = QD_MAX(largest, count);
    }
    passes.buffer_bytes = qd_round_up(largest * qd_dtype_bytes(passes.dtype), QD_ALIGNMENT);
    return passes;
}

size_t qd_resize_filter_scratch_bytes(const qd_resampling *plan, const qd_call *call)
{
    schedule passes = schedule_of(plan, call->inputs[0]);
    return 2 * passes.buffer_bytes + passes.taps_bytes;
}

static void blend_rows(void *context, size_t begin, size_t end)
{
    const pass *p = context;
    size_t row_bytes = p->rows.width * qd_dtype_bytes(p->rows.dtype);
    for (size_t row = begin; row < end;) {
        size_t position = row % p->axis->output;
        size_t count = QD_MIN(p->axis->output - position, end - row);
        qd_rows slab = p->rows;
        slab.data = (const char *)slab.data + row / p->axis->output * p->axis->input * row_bytes;
        qd_blend(&slab, p->taps + position * p->taps_each, p->taps_each, count, p->destination + row * row_bytes);
        row += count;
    }
}

/* Resizes one axis of `*tensor`, which then describes the result. */
static void run_pass(const qd_resampling *plan, int axis, qd_threads *threads, qd_tap *taps, qd_tensor *tensor,
                     void *destination)
{
    size_t width = (size_t)qd_stride(&tensor->shape, axis);
    pass p = {
        .axis = &plan->axes[axis],
        .rows = {tensor->dtype, tensor->data, width, width},
        .taps = taps,
        .taps_each = qd_resampling_tap_count(plan, axis),
        .destination = destination,
    };
    for (size_t position = 0; position < p.axis->output; position++)
        qd_resampling_taps(plan, axis, position, taps + position * p.taps_each);
    tensor->shape.dims[axis] = (int64_t)p.axis->output;
    tensor->data = destination;
    qd_parallel_ranges(threads, qd_shape_product(&tensor->shape, 0, axis + 1), qd_grain(width), blend_rows, &p);
}

/* As in ONNX Runtime, a plain linear filter truncates to integers, and the others round. */
static void store_integers(const qd_resampling *plan, const qd_tensor *values, const qd_tensor *y)
{
    bool truncates = plan->mode == QD_RESIZE_LINEAR && !plan->antialias;
    /* The weights' own rounding must not take a flat area down to the next integer. */
    double nudge = truncates ? 0x1p-12 : 0.5;
    double codes = ldexp(1, 8 * (int)qd_dtype_bytes(y->dtype));
    double low = qd_dtype_is_signed(y->dtype) ? -codes / 2 : 0;
    double high = low + codes - 1;
    size_t total = qd_tensor_count(y);
    for (size_t first = 0; first < total; first += QD_CHUNK) {
        double chunk[QD_CHUNK];
        size_t count = QD_MIN(total - first, (size_t)QD_CHUNK);
        qd_convert(values->dtype, qd_element(values, (ptrdiff_t)first), QD_F64, chunk, count);
        for (size_t i = 0; i < count; i++)
            chunk[i] = QD_CLAMP(chunk[i] + copysign(nudge, chunk[i]), low, high);
        qd_convert(QD_F64, chunk, y->dtype, qd_element(y, (ptrdiff_t)first), count);
    }
}

void qd_resize_filter(const qd_resampling *plan, const qd_call *call)
{
    const qd_tensor *x = call->inputs[0];
    const qd_tensor *y = call->outputs[0];
    schedule passes = schedule_of(plan, x);
    char *buffers[] = {call->scratch, (char *)call->scratch + passes.buffer_bytes};
    qd_tap *taps = (void *)(buffers[1] + passes.buffer_bytes);

    bool converts = passes.dtype != x->dtype;
    qd_tensor current = {.dtype = passes.dtype, .shape = x->shape, .data = converts ? buffers[1] : x->data};
    if (converts)
        qd_convert(x->dtype, x->data, current.dtype, current.data, qd_tensor_count(x));
    for (int i = 0; i < passes.count; i++) {
        bool is_final = !converts && i + 1 == passes.count;
        run_pass(plan, passes.axes[i], call->threads, taps, &current, is_final ? y->data : buffers[i % 2]);
    }
    if (!qd_dtype_is_float(y->dtype))
        store_integers(plan, &current, y);
    else if (converts)
        qd_convert(current.dtype, current.data, y->dtype, y->data, qd_tensor_count(y));
}
