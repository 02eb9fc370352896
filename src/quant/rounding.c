#include "quant/rounding.h"

#include <math.h>

#include "base/numbers.h"
#include "kernels/kernels.h"

enum {
    BLOCK_COLUMNS = 16 /* Columns are often the fast axis, so a cache line of them is read together. */
};

/* As for activations: the product of the two must be a normal number. */
static const float least_scale = 1e-18F;

/* What rounding must know of the input that weight k of a column multiplies. */
typedef struct steering {
    float mean;
    float pull; /* How far, in steps, the weight should lean against each unit of drift. */
} steering;

typedef struct job {
    const qd_weight_view *view;
    const qd_rounding *rounding;
    const qd_rounded_weights *out;
    steering *steerings; /* For each group, one for each weight of a column; all 0 if the input is not known. */
    float *scratch;      /* For each thread, a block of columns with each one's weights adjacent. */
} job;

/* Where inputs have a mean, as after a Relu, the weights' rounding errors e add up to a constant error in the output:
 * the drift d = sum(mean e). Rounding a few weights the other way cancels it almost for free. For inputs that are
 * otherwise independent the squared error is d^2 + sum(variance e^2); the weights still to come can shrink the first
 * term by 1 + sum(mean^2 / variance), and minimising over this weight's e gives its pull. */
static void plan_steering(const qd_weight_view *view, const qd_channels *input, size_t group, steering *steerings)
{
    const qd_channel *channels = input->items + group * view->depth;
    double energy = 0;
    for (size_t k = 0; k < view->depth; k++)
        energy += channels[k].energy / input->rows / (double)view->depth;
    if (!isnormal(energy))
        return;

    double relief = 1;
    for (size_t k = view->taps * view->depth; k-- > 0;) {
        const qd_channel *channel = &channels[k % view->depth];
        double mean = channel->sum / input->rows;
        /* A channel that was constant in the survey may not stay so. */
        double variance = fmax(channel->energy / input->rows - mean * mean, 0) + 0.01 * energy;
        steerings[k] = (steering){(float)mean, (float)(mean / (variance * relief + mean * mean))};
        relief += mean * mean / variance;
    }
}

static float largest_pair_sum(const float *weights, size_t count)
{
    float largest = 0;
    for (size_t k = 0; k + 1 < count; k += 2) {
        float sum = fabsf(weights[k] + weights[k + 1]);
        largest = QD_MAX(largest, sum);
    }
    return largest;
}

/* Each code is less than one step from its weight. So if two weights add up to 127 steps at most, their codes add up
 * to 128 at most. */
static float choose_scale(const job *work, const float *weights, size_t column)
{
    const qd_weight_view *view = work->view;
    size_t count = view->taps * view->depth;
    qd_range range = qd_active_kernels()->find_range(weights, count);
    float largest = fmaxf(range.high, -range.low);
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

static int8_t round_weight(float steps, const steering *steer, float *drift)
{
    float lean = QD_CLAMP(-steer->pull * *drift, -0.49F, 0.49F);
    long nearest = lrintf(steps + lean);
    long code = QD_CLAMP(nearest, -INT8_MAX, INT8_MAX);
    *drift += steer->mean * ((float)code - steps);
    return (int8_t)code;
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
    for (size_t tap = 0, k = 0; tap < view->taps; tap++)
        for (size_t channel = 0; channel < view->depth; channel++, k++)
            for (size_t i = 0; i < columns; i++)
                block[i * count + k] = weights[offset_of(view, tap, channel, first + i)];

    float *scales = (float *)work->out->scales.data + first;
    const steering *steerings[BLOCK_COLUMNS];
    for (size_t i = 0; i < columns; i++) {
        scales[i] = choose_scale(work, block + i * count, first + i);
        steerings[i] = work->steerings + (first + i) / (view->columns / view->groups) * count;
    }

    int8_t *codes = work->out->codes.data;
    float drifts[BLOCK_COLUMNS] = {0};
    for (size_t tap = 0, k = 0; tap < view->taps; tap++)
        for (size_t channel = 0; channel < view->depth; channel++, k++)
            for (size_t i = 0; i < columns; i++)
                codes[offset_of(view, tap, channel, first + i)] =
                    round_weight(block[i * count + k] / scales[i], &steerings[i][k], &drifts[i]);
}

void qd_rounded_weights_deinit(qd_rounded_weights *rounded)
{
    qd_tensor_deinit(&rounded->codes);
    qd_tensor_deinit(&rounded->scales);
}

qd_status qd_round_weights(qd_threads *threads, const qd_weight_view *view, const qd_rounding *rounding,
                           qd_rounded_weights *rounded, qd_error *err)
{
    *rounded = (qd_rounded_weights){0};
    QD_TRY(qd_tensor_init(&rounded->codes, QD_I8, &view->tensor->shape, err));
    QD_TRY(qd_tensor_init(&rounded->scales, QD_F32, &QD_SHAPE((int64_t)view->columns), err));
    size_t count = view->taps * view->depth;
    job work = {view, rounding, rounded, QD_NEW_ARRAY(steering, view->groups * count),
                qd_alloc(qd_threads_count(threads) * BLOCK_COLUMNS * count, sizeof(float))};
    bool has_room = work.steerings && work.scratch;
    if (has_room) {
        for (size_t group = 0; rounding->input && group < view->groups; group++)
            plan_steering(view, rounding->input, group, work.steerings + group * count);
        qd_parallel_for(threads, qd_ceil_div(view->columns, BLOCK_COLUMNS), round_block, &work);
        qd_buffer_evict(view->tensor->buffer, view->tensor->data, qd_tensor_bytes(view->tensor));
    }
    qd_free(work.steerings);
    qd_free(work.scratch);
    return has_room ? QD_OK : qd_fail_memory(err);
}
