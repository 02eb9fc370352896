#include "quant/weights/covariance.h"

#include <cblas.h>
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"

enum {
    /* Wider blocks gain little, since they also need more rows to be estimated well. */
    BLOCK_WIDTH = 768,
    /* A layer's products may take the room of its weights, or this many floats if that is more. */
    SPARE_FLOATS = 1 << 22,
};

static size_t widest_allowed(const qd_weight_view *view)
{
    size_t in_spare_room = SPARE_FLOATS / (view->groups * view->taps * view->depth);
    size_t affordable = QD_MAX(view->columns / view->groups, in_spare_room);
    return QD_MIN(affordable, (size_t)BLOCK_WIDTH);
}

bool qd_covariance_suits(const qd_weight_view *view)
{
    return view->taps <= widest_allowed(view);
}

qd_status qd_covariance_init(qd_covariance *covariance, const qd_weight_view *view, qd_error *err)
{
    size_t most_channels = widest_allowed(view) / view->taps;
    size_t count = qd_ceil_div(view->depth, most_channels);
    size_t widest = qd_ceil_div(view->depth, count) * view->taps;
    size_t block_floats = widest * (widest + 1);
    *covariance = (qd_covariance){view->groups, view->taps, view->depth, .widest = widest, .blocks_per_group = count};
    covariance->blocks = QD_NEW_ARRAY(qd_covariance_block, view->groups * count);
    covariance->storage = qd_alloc_zeroed(view->groups * count, block_floats * sizeof(float));
    if (!covariance->blocks || !covariance->storage)
        return qd_fail_memory(err);

    for (size_t i = 0; i < view->groups * count; i++) {
        size_t first = i % count * view->depth / count;
        size_t channels = (i % count + 1) * view->depth / count - first;
        float *sums = covariance->storage + i * block_floats;
        covariance->blocks[i] =
            (qd_covariance_block){i / count, first, channels, channels * view->taps, sums, sums + widest};
    }
    /* Blocks are what runs in parallel; OpenBLAS's own threads would make the sums depend on their number. */
    openblas_set_num_threads(1);
    return QD_OK;
}

void qd_covariance_deinit(qd_covariance *covariance)
{
    qd_free(covariance->blocks);
    qd_free(covariance->storage);
    *covariance = (qd_covariance){0};
}

typedef struct addition {
    const qd_covariance *covariance;
    const float *rows;
    size_t count;
    float *scratch;
} addition;

static void take_members(const qd_covariance *covariance, const qd_covariance_block *block, const float *row,
                         float *members)
{
    for (size_t tap = 0; tap < covariance->taps; tap++) {
        const float *values =
            row + (tap * covariance->groups + block->group) * covariance->depth + block->first_channel;
        for (size_t k = 0; k < block->channels; k++)
            *members++ = fabsf(values[k]) < INFINITY ? values[k] : 0;
    }
}

static void add_to_block(void *context, size_t index, size_t thread)
{
    const addition *work = context;
    const qd_covariance *covariance = work->covariance;
    const qd_covariance_block *block = &covariance->blocks[index];
    float *members = work->scratch + thread * work->count * covariance->widest;
    for (size_t row = 0; row < work->count; row++) {
        float *own = members + row * block->width;
        take_members(covariance, block, work->rows + row * qd_covariance_row_length(covariance), own);
        for (size_t k = 0; k < block->width; k++)
            block->sums[k] += own[k];
    }
    int width = (int)block->width;
    cblas_ssyrk(CblasRowMajor, CblasUpper, CblasTrans, width, (int)work->count, 1, members, width, 1, block->products,
                width);
}

void qd_covariance_add(qd_covariance *covariance, qd_threads *threads, const float *rows, size_t count, float *scratch)
{
    addition work = {.covariance = covariance, .rows = rows, .count = count};
    work.scratch = scratch;
    qd_parallel_for(threads, covariance->groups * covariance->blocks_per_group, add_to_block, &work);
    covariance->rows += count;
}
