/* The kernel reads a whole strip of channels through a pointer for each tap. So a tap outside the image points at a
 * pixel of zero points, the last strip steps back to end with the last filter, and images that do not have a channel
 * for each filter of a strip are first spread out into ones that do. */
#include "kernels/qgemm/depthwise.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

enum {
    MOST_BLOCK_ROWS = 56,
    MOST_BLOCK_TAPS = 2048, /* The pointers stay in the first-level cache, beside the sums. */
    BLOCK_STRIPS = 4,
};

struct qd_depthwise_weights {
    qd_tap_pair *pairs; /* Strip by strip. */
    int32_t *filter_sums;
};

static size_t first_filter(size_t strip, size_t filters)
{
    return filters < QD_STRIP_CHANNELS ? 0 : QD_MIN(strip * QD_STRIP_CHANNELS, filters - QD_STRIP_CHANNELS);
}

/* Returns the sum of the filter's weights. */
static int32_t pack_filter(const qd_qgemm_b *b, size_t taps, size_t filter, size_t place, qd_tap_pair *pairs)
{
    uint32_t sum = 0;
    for (size_t tap = 0; tap < taps; tap++) {
        uint8_t code = b->data[tap * b->k_stride + filter * b->column_stride] ^ qd_sign_flip(b->is_signed);
        int weight = code - qd_weights_zero_point(b, filter);
        pairs[tap / 2].weights[place][tap % 2] = (int16_t)weight;
        sum += (uint32_t)weight;
    }
    return (int32_t)sum;
}

qd_status qd_depthwise_pack(const qd_qgemm_b *b, size_t taps, size_t filters, qd_depthwise_weights **weights,
                            qd_error *err)
{
    size_t strips = qd_ceil_div(filters, QD_STRIP_CHANNELS);
    size_t pairs = qd_ceil_div(taps, 2);
    qd_depthwise_weights *out = QD_NEW(qd_depthwise_weights);
    if (out)
        *out = (qd_depthwise_weights){QD_NEW_ARRAY(qd_tap_pair, strips * pairs), QD_NEW_ARRAY(int32_t, filters)};
    if (!out || !out->pairs || !out->filter_sums) {
        qd_depthwise_destroy(out);
        return qd_fail_memory(err);
    }
    for (size_t strip = 0; strip < strips; strip++) {
        size_t first = first_filter(strip, filters);
        for (size_t i = 0; i < QD_MIN(filters, (size_t)QD_STRIP_CHANNELS); i++)
            out->filter_sums[first + i] =
                pack_filter(b, taps, first + i, qd_strip_place(i), out->pairs + strip * pairs);
    }
    *weights = out;
    return QD_OK;
}

void qd_depthwise_destroy(qd_depthwise_weights *weights)
{
    if (!weights)
        return;
    qd_free(weights->pairs);
    qd_free(weights->filter_sums);
    qd_free(weights);
}

/* What a thread remembers between blocks. Neighbouring blocks share their pixels, and so their taps. */
typedef struct workspace {
    _Alignas(QD_ALIGNMENT) int32_t sums[MOST_BLOCK_ROWS * QD_BLOCK_COLUMNS];
    qd_sum_block block;
    size_t row_block;
    const uint8_t *taps[];
} workspace;

/* Scratch holds a workspace for each thread, the pixel of padding, and perhaps the spread images. */
typedef struct job {
    const qd_depthwise_problem *problem;
    const qd_kernels *kernels;
    size_t filters;
    size_t pairs;
    size_t block_rows;
    size_t column_blocks;
    size_t pixel_bytes; /* Of the images that the kernel reads. */
    size_t spread_pixels;
    size_t workspace_bytes;
    uint8_t *scratch;
    uint8_t *padding;
    const uint8_t *images;
} job;

static job plan(const qd_depthwise_size *size)
{
    job work = {.filters = size->channels * size->multiplier, .pairs = qd_ceil_div(qd_window_taps(size->window), 2)};
    work.block_rows = QD_CLAMP(MOST_BLOCK_TAPS / (2 * work.pairs), 1, (size_t)MOST_BLOCK_ROWS);
    work.column_blocks = QD_MAX(work.filters / ((size_t)BLOCK_STRIPS * QD_STRIP_CHANNELS), 1);
    work.pixel_bytes = QD_MAX(work.filters, (size_t)QD_STRIP_CHANNELS);
    work.spread_pixels = work.pixel_bytes == size->channels ? 0 : size->images * qd_window_input_pixels(size->window);
    work.workspace_bytes =
        qd_round_up(sizeof(workspace) + work.block_rows * 2 * work.pairs * sizeof(const uint8_t *), QD_ALIGNMENT);
    return work;
}

bool qd_depthwise_scratch_bytes(const qd_depthwise_size *size, const qd_threads *threads, size_t *bytes)
{
    job work = plan(size);
    size_t workspaces;
    size_t pixels;
    if (!qd_checked_mul(qd_threads_count(threads), work.workspace_bytes, &workspaces) ||
        !qd_checked_mul(work.spread_pixels + 1, work.pixel_bytes, &pixels) || pixels > SIZE_MAX / 2)
        return false;
    return qd_checked_add(workspaces, qd_round_up(pixels, QD_ALIGNMENT), bytes);
}

static void spread_pixels(void *context, size_t begin, size_t end)
{
    const job *work = context;
    size_t channels = work->problem->size.channels;
    size_t multiplier = work->problem->size.multiplier;
    uint8_t *spread = work->padding + work->pixel_bytes;
    memset(spread + begin * work->pixel_bytes, 0, (end - begin) * work->pixel_bytes);
    for (size_t pixel = begin; pixel < end; pixel++) {
        const uint8_t *from = work->problem->images + pixel * channels;
        uint8_t *to = spread + pixel * work->pixel_bytes;
        if (multiplier == 1)
            memcpy(to, from, channels);
        else
            for (size_t copy = 0; copy < multiplier; copy++)
                for (size_t channel = 0; channel < channels; channel++)
                    to[channel * multiplier + copy] = from[channel];
    }
}

/* Points at the pixels under one window. Returns whether they are all inside the image. */
static bool find_taps(const job *work, const qd_window_cursor *cursor, const uint8_t **taps)
{
    const qd_window_axis *axes = cursor->window->axes;
    const struct qd_window_span *spans = cursor->spans;
    for (size_t tap = 0; tap < 2 * work->pairs; tap++)
        taps[tap] = work->padding;
    size_t inside = 0;
    for (int64_t z = spans[0].first_tap; z < spans[0].end_tap; z++) {
        for (int64_t y = spans[1].first_tap; y < spans[1].end_tap; y++) {
            const uint8_t **line = taps + (z * axes[1].kernel + y) * axes[2].kernel;
            size_t pixel = qd_window_pixel(cursor, z, y, spans[2].first_tap);
            for (int64_t x = spans[2].first_tap; x < spans[2].end_tap; x++, inside++, pixel += (size_t)axes[2].dilation)
                line[x] = work->images + pixel * work->pixel_bytes;
        }
    }
    if (inside < qd_window_taps(cursor->window))
        return false;
    /* The tap that fills up the last pair has no weight, so it may slide with the others. */
    taps[2 * work->pairs - 1] = taps[inside - 1];
    return true;
}

/* How many more steps a window that is inside the image can take along its line, and stay so. */
static size_t free_steps(const qd_window_cursor *cursor)
{
    const qd_window_axis *axis = &cursor->window->axes[2];
    int64_t room = axis->input - 1 - cursor->spans[2].origin - (axis->kernel - 1) * axis->dilation;
    return (size_t)QD_MIN(room / axis->stride, axis->output - 1 - cursor->spans[2].position);
}

static void list_taps(const job *work, size_t first_row, size_t rows, const uint8_t **taps)
{
    const qd_window *window = work->problem->size.window;
    size_t width = 2 * work->pairs;
    size_t step_bytes = (size_t)window->axes[2].stride * work->pixel_bytes;
    qd_window_cursor cursor = qd_window_seek(window, first_row);
    for (size_t row = 0; row < rows; row++, qd_window_advance(&cursor)) {
        const uint8_t **first = taps + row * width;
        if (!find_taps(work, &cursor, first))
            continue;
        size_t steps = free_steps(&cursor);
        steps = QD_MIN(steps, rows - 1 - row);
        for (size_t step = 1; step <= steps; step++)
            for (size_t tap = 0; tap < width; tap++)
                first[step * width + tap] = first[tap] + step * step_bytes;
        row += steps;
        cursor = qd_window_seek(window, first_row + row);
    }
}

static void run_strip(const job *work, workspace *own, size_t first_row, size_t rows, size_t strip)
{
    const qd_depthwise_problem *problem = work->problem;
    qd_strip_product product = {
        .taps = own->taps,
        .first_channel = first_filter(strip, work->filters),
        .flip = problem->coding.flip,
        .rows = rows,
        .pairs = work->pairs,
        .weights = problem->weights->pairs + strip * work->pairs,
        .sums = own->sums,
    };
    work->kernels->multiply_strip(&product);

    own->block.sums = own->sums;
    own->block.rows = rows;
    own->block.columns = QD_MIN(work->filters, (size_t)QD_STRIP_CHANNELS);
    qd_block_origin origin = {first_row, product.first_channel, &problem->coding, problem->weights->filter_sums};
    qd_output_stage_apply(work->kernels, &problem->output, &origin, &own->block);
}

static size_t output_pixels(const qd_depthwise_size *size)
{
    return size->images * qd_window_output_pixels(size->window);
}

/* The last block takes the strips that are left over, so two that overlap are never written at once. */
static void run_block(void *context, size_t index, size_t thread)
{
    const job *work = context;
    workspace *own = (workspace *)(work->scratch + thread * work->workspace_bytes);
    size_t row_block = index / work->column_blocks;
    size_t first_row = row_block * work->block_rows;
    size_t rows = QD_MIN(work->block_rows, output_pixels(&work->problem->size) - first_row);
    if (own->row_block != row_block)
        list_taps(work, first_row, rows, own->taps);
    own->row_block = row_block;

    size_t first = index % work->column_blocks * BLOCK_STRIPS;
    bool is_last = (index + 1) % work->column_blocks == 0;
    size_t end = is_last ? qd_ceil_div(work->filters, QD_STRIP_CHANNELS) : first + BLOCK_STRIPS;
    for (size_t strip = first; strip < end; strip++)
        run_strip(work, own, first_row, rows, strip);
}

void qd_depthwise(const qd_depthwise_problem *problem, qd_threads *threads, void *scratch)
{
    job work = plan(&problem->size);
    work.problem = problem;
    work.kernels = qd_active_kernels();
    work.scratch = scratch;
    work.padding = work.scratch + qd_threads_count(threads) * work.workspace_bytes;
    work.images = work.spread_pixels ? work.padding + work.pixel_bytes : problem->images;
    memset(work.padding, problem->coding.zero_point ^ problem->coding.flip, work.pixel_bytes);
    for (size_t thread = 0; thread < qd_threads_count(threads); thread++)
        ((workspace *)(work.scratch + thread * work.workspace_bytes))->row_block = SIZE_MAX;

    qd_parallel_ranges(threads, work.spread_pixels, qd_grain(work.pixel_bytes), spread_pixels, &work);
    size_t row_blocks = qd_ceil_div(output_pixels(&problem->size), work.block_rows);
    qd_parallel_for(threads, row_blocks * work.column_blocks, run_block, &work);
}
