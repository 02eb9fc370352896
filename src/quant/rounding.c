#include "quant/rounding.h"

#include <math.h>

#include "base/numbers.h"

enum {
    BLOCK_COLUMNS = 16 /* Columns are often the fast axis, so a cache line of them is read together. */
};

/* As for activations: the product of the two must be a normal number. */
static const float least_scale = 1e-18F;

typedef struct job {
    const qd_weight_view *view;
    const qd_rounding *rounding;
    const qd_rounded_weights *out;
    float *scratch; /* For each thread, a block of columns with each one's weights adjacent. */
} job;

static float largest_pair_sum(const float *weights, size_t count)
{
    float largest = 0;
    for (size_t k = 0; k + 1 < count; k += 2) {
        float sum = fabsf(weights[k] + weights[k + 1]);
        largest = QD_MAX(largest, sum);
    }
    return largest;
}

/* If two weights add up to 127 steps at most, then their codes add up to 128 at most. */
static float choose_scale(const job *work, const float *weights, size_t column)
{
    const qd_weight_view *view = work->view;
    size_t count = view->taps * view->depth;
    float largest = 0;
    for (size_t k = 0; k < count; k++)
        largest = QD_MAX(largest, fabsf(weights[k]));
    if (work->rounding->pair_safe) {
        /* ONNX Runtime pairs along the whole column, and OpenVINO afresh within each tap. */
        largest = fmaxf(largest, largest_pair_sum(weights, count));
        for (size_t tap = 0; view->depth % 2 == 1 && tap < view->taps; tap++)
            largest = fmaxf(largest, largest_pair_sum(weights + tap * view->depth, view->depth));
    }
    float least = work->rounding->least_scales ? work->rounding->least_scales[column] : 0;
    return fmaxf(largest / INT8_MAX, fmaxf(least, least_scale));
}

static size_t offset_of(const qd_weight_view *view, size_t tap, size_t channel, size_t column)
{
    return tap * view->tap_stride + channel * view->depth_stride + column * view->column_stride;
}

static void round_block(void *context, size_t index, size_t thread)
{
    const job *work = context;
    const qd_weight_view *view = work->view;
    const float *weights = view->tensor->data;
    size_t first = index * BLOCK_COLUMNS;
    size_t columns = QD_MIN((size_t)BLOCK_COLUMNS, view->columns - first);
    size_t count = view->taps * view->depth;
    float *block = work->scratch + thread * BLOCK_COLUMNS * count;
    float *scales = (float *)work->out->scales.data + first;
    int8_t *codes = work->out->codes.data;

    for (size_t tap = 0, k = 0; tap < view->taps; tap++)
        for (size_t channel = 0; channel < view->depth; channel++, k++)
            for (size_t i = 0; i < columns; i++)
                block[i * count + k] = weights[offset_of(view, tap, channel, first + i)];
    for (size_t i = 0; i < columns; i++)
        scales[i] = choose_scale(work, block + i * count, first + i);
    for (size_t tap = 0, k = 0; tap < view->taps; tap++)
        for (size_t channel = 0; channel < view->depth; channel++, k++)
            for (size_t i = 0; i < columns; i++)
                codes[offset_of(view, tap, channel, first + i)] = (int8_t)lrintf(block[i * count + k] / scales[i]);
}

qd_status qd_round_weights(qd_threads *threads, const qd_weight_view *view, const qd_rounding *rounding,
                           qd_rounded_weights *rounded, qd_error *err)
{
    *rounded = (qd_rounded_weights){0};
    QD_TRY(qd_tensor_init(&rounded->codes, QD_I8, &view->tensor->shape, err));
    QD_TRY(qd_tensor_init(&rounded->scales, QD_F32, &QD_SHAPE((int64_t)view->columns), err));
    float *scratch = qd_alloc(qd_threads_count(threads) * BLOCK_COLUMNS * view->taps * view->depth, sizeof(float));
    if (!scratch)
        return qd_fail_memory(err);
    job work = {view, rounding, rounded, scratch};
    qd_parallel_for(threads, qd_ceil_div(view->columns, BLOCK_COLUMNS), round_block, &work);
    qd_free(scratch);
    qd_buffer_evict(view->tensor->buffer, view->tensor->data, qd_tensor_bytes(view->tensor));
    return QD_OK;
}
