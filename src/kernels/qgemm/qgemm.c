#include "kernels/qgemm/qgemm.h"

#include <string.h>

#include "base/numbers.h"
#include "kernels/qgemm/blocking.h"

/* What a thread remembers between blocks, at the start of its scratch. Neighbouring blocks share their rows of A. */
typedef struct workspace {
    size_t problem_index;
    size_t row_block; /* Counted over the whole batch. */
    qd_qgemm_problem problem;
    const uint8_t *a; /* The rows, in the form that the tile kernel reads. */
    size_t a_stride_bytes;
    int32_t *sums;
    uint8_t *a_bytes;
    int16_t *a_words;
    void *b_panel; /* For a B that is not packed. */
    qd_sum_block block;
} workspace;

typedef struct batch {
    qd_qgemm_size size;
    qd_blocking blocks;
    qd_qgemm_describe *describe;
    const void *context;
    const qd_kernels *kernels;
    uint8_t *scratch;
    size_t workspace_bytes;
} batch;

/* The offsets of a workspace's arrays, each a multiple of 64. */
typedef struct layout {
    size_t sums;
    size_t a_bytes;
    size_t a_words;
    size_t b_panel;
    size_t end;
} layout;

static layout lay_out(const qd_blocking *blocks, const qd_qgemm_size *size)
{
    layout at = {.sums = sizeof(workspace)};
    at.a_bytes = at.sums + blocks->pass_rows * QD_BLOCK_COLUMNS * sizeof(int32_t);
    at.a_words = at.a_bytes + blocks->rows * blocks->padded_k;
    if (qd_qgemm_has_spans(size)) {
        at.b_panel = at.a_words;
        at.end = at.b_panel + qd_groups_panel_room_bytes(size->spans, size->k);
    } else {
        at.b_panel = at.a_words + blocks->rows * blocks->padded_k * sizeof(int16_t);
        at.end = at.b_panel + qd_weights_room_bytes(size->k, size->n);
    }
    return at;
}

static bool is_empty(const qd_qgemm_size *size)
{
    return size->count == 0 || size->m == 0 || size->n == 0;
}

size_t qd_qgemm_scratch_bytes(const qd_qgemm_size *size, const qd_threads *threads)
{
    if (is_empty(size))
        return 0;
    qd_blocking blocks = qd_blocking_choose(size, qd_threads_count(threads));
    return qd_threads_count(threads) * lay_out(&blocks, size).end;
}

/* Points the workspace at the block's rows as bytes: in place, unless they are patches. */
static void fetch_rows(const batch *job, workspace *work, size_t first_row, size_t rows)
{
    const qd_qgemm_a *a = &work->problem.a;
    if (!a->window) {
        work->a = a->data + first_row * a->stride;
        work->a_stride_bytes = a->stride;
        return;
    }
    qd_patches patches = {
        .window = a->window,
        .images = a->data,
        .pixel_bytes = a->stride,
        .taken_bytes = qd_qgemm_row_bytes(&job->size) / qd_window_taps(a->window),
        .padding = qd_qgemm_has_spans(&job->size) ? 0 : (uint8_t)(a->coding.zero_point ^ a->coding.flip),
    };
    qd_patches_gather(&patches, first_row, rows, work->a_bytes, job->blocks.padded_k);
    work->a = work->a_bytes;
    work->a_stride_bytes = job->blocks.padded_k;
}

static void widen_rows(const batch *job, workspace *work, size_t rows)
{
    const qd_coding *coding = &work->problem.a.coding;
    size_t k = job->size.k;
    size_t stride = qd_round_up(k, 2);
    if (work->a_stride_bytes == k && stride == k)
        job->kernels->widen_row(work->a, rows * k, coding, work->a_words);
    else
        for (size_t row = 0; row < rows; row++)
            job->kernels->widen_row(work->a + row * work->a_stride_bytes, k, coding, work->a_words + row * stride);
    work->a = (const uint8_t *)work->a_words;
    work->a_stride_bytes = stride * sizeof(int16_t);
}

static void copy_rows_unsigned(const batch *job, workspace *work, size_t rows)
{
    uint8_t flip = work->problem.a.coding.flip;
    size_t k = job->size.k;
    for (size_t row = 0; row < rows; row++) {
        const uint8_t *from = work->a + row * work->a_stride_bytes;
        uint8_t *to = work->a_bytes + row * job->blocks.padded_k;
        for (size_t i = 0; i < k; i++)
            to[i] = from[i] ^ flip;
    }
    work->a = work->a_bytes;
    work->a_stride_bytes = job->blocks.padded_k;
}

/* Kernels read whole steps, so they may read past K. B is 0 there, which makes any bytes do; but they must be ours. */
static void prepare_rows(const batch *job, workspace *work, size_t first_row, size_t rows)
{
    const qd_packed_weights *packed = work->problem.packed;
    size_t granule = packed && packed->shuffles ? QD_SHUFFLE_BYTES : QD_STEP_BYTES;
    fetch_rows(job, work, first_row, rows);
    if (qd_qgemm_has_spans(&job->size))
        return;
    if ((packed ? packed->format : qd_weights_plain_format(job->kernels)) == QD_WEIGHTS_WORDS)
        widen_rows(job, work, rows);
    else if (work->problem.a.coding.flip || (work->a != work->a_bytes && job->size.k % granule != 0))
        copy_rows_unsigned(job, work, rows);
}

/* Points a product, which knows its number of panels, at those from `first` on. */
static void aim(const batch *job, const workspace *work, const qd_packed_weights *b, size_t first,
                qd_panel_product *product)
{
    const size_t *steps = b->first_steps;
    product->panel = b->panels + steps[first] * QD_PANEL_STEP_BYTES;
    product->steps = steps[first + 1] - steps[first];
    if (b->shuffles)
        product->shuffles = b->shuffles + steps[first] * QD_STEP_BYTES / QD_SHUFFLE_BYTES;
    if (!work->problem.packed)
        return;
    size_t next = first + product->panels;
    size_t end = QD_MIN(next + product->panels, qd_ceil_div(job->size.n, QD_PANEL_COLUMNS));
    product->upcoming = b->panels + steps[next] * QD_PANEL_STEP_BYTES;
    product->upcoming_bytes = (steps[end] - steps[next]) * QD_PANEL_STEP_BYTES;
}

/* Makes the block's sums from the rows at `a`. */
static void multiply_pass(const batch *job, const workspace *work, const qd_packed_weights *b, const uint8_t *a,
                          size_t first_column)
{
    const qd_sum_block *block = &work->block;
    size_t panels = b->shuffles ? 1 : qd_ceil_div(block->columns, QD_PANEL_COLUMNS);
    qd_panel_product product = {.a = a, .a_stride_bytes = work->a_stride_bytes, .rows = block->rows, .panels = panels};
    for (size_t column = 0; column < block->columns; column += panels * QD_PANEL_COLUMNS) {
        product.sums = block->sums + column;
        aim(job, work, b, (first_column + column) / QD_PANEL_COLUMNS, &product);
        b->multiply(&product);
    }
    if (b->zero_points)
        job->kernels->subtract_zero_points(&product, job->size.k, b->zero_points + first_column);
}

/* Does the whole block with one kernel, if there is one for it. */
static bool multiply_to_codes(const batch *job, const workspace *work, const qd_packed_weights *b,
                              const qd_block_origin *origin)
{
    qd_code_block out;
    if (!job->kernels->multiply_to_codes || b->format != QD_WEIGHTS_BYTES || b->zero_points ||
        !qd_output_stage_codes(&work->problem.output, origin, &out))
        return false;
    qd_panel_product product = {
        .a = work->a,
        .a_stride_bytes = work->a_stride_bytes,
        .rows = work->block.rows,
        .panels = qd_ceil_div(work->block.columns, QD_PANEL_COLUMNS),
    };
    aim(job, work, b, origin->column / QD_PANEL_COLUMNS, &product);
    job->kernels->multiply_to_codes(&product, &work->block, &out);
    return true;
}

static void multiply_codes(const batch *job, workspace *work, size_t first_row, size_t first_column)
{
    const qd_qgemm_problem *problem = &work->problem;
    qd_sum_block *block = &work->block;
    const qd_packed_weights *b = problem->packed;
    if (!b)
        b = qd_weights_pack_block(
            &(qd_weights_part){job->kernels, &problem->b, job->size.k, job->size.n, first_column, block->columns},
            work->b_panel);
    qd_block_origin origin = {first_row, first_column, &problem->a.coding, b->column_sums};
    qd_output_stage_prepare(&problem->output, &origin, block);
    if (multiply_to_codes(job, work, b, &origin))
        return;
    for (size_t done = 0, rows = block->rows; done < rows; done += block->rows) {
        origin.row = first_row + done;
        block->rows = QD_MIN(job->blocks.pass_rows, rows - done);
        block->sums = work->sums;
        multiply_pass(job, work, b, work->a + done * work->a_stride_bytes, first_column);
        qd_output_stage_store(job->kernels, &problem->output, &origin, block);
    }
}

static void multiply_spans(const batch *job, workspace *work, size_t first_row, size_t first_column)
{
    const qd_qgemm_problem *problem = &work->problem;
    const qd_sum_block *block = &work->block;
    qd_grouped_product product = {
        .form = job->size.spans,
        .a = work->a,
        .a_stride_bytes = work->a_stride_bytes,
        .rows = block->rows,
        .has_small_codes = problem->a.has_small_codes,
    };
    for (size_t column = 0; column < block->columns; column += QD_PANEL_COLUMNS) {
        size_t panel = problem->first_panel + (first_column + column) / QD_PANEL_COLUMNS;
        product.panel = problem->packed_groups
                            ? qd_groups_panel(problem->packed_groups, panel)
                            : qd_groups_pack_panel(problem->grouped, product.form, panel, work->b_panel);
        product.sums = (float *)block->sums + column;
        bool is_all_bytes = product.panel.bits == 8 && product.form.code_bytes == 1;
        (is_all_bytes ? job->kernels->groups.multiply_bytes : job->kernels->groups.multiply)(&product);
    }
    qd_block_origin origin = {.row = first_row, .column = first_column};
    qd_output_stage_apply_to_floats(job->kernels, &problem->output, &origin, block);
}

static void run_block(void *context, size_t index, size_t thread)
{
    const batch *job = context;
    workspace *work = (workspace *)(job->scratch + thread * job->workspace_bytes);
    size_t row_block = index / job->blocks.column_blocks;
    size_t problem_index = row_block / job->blocks.row_blocks;
    size_t first_row = row_block % job->blocks.row_blocks * job->blocks.rows;
    size_t first_column = index % job->blocks.column_blocks * job->blocks.columns;

    qd_sum_block *block = &work->block;
    block->sums = work->sums;
    block->rows = QD_MIN(job->blocks.rows, job->size.m - first_row);
    block->columns = QD_MIN(job->blocks.columns, job->size.n - first_column);
    if (work->problem_index != problem_index)
        job->describe(job->context, problem_index, &work->problem);
    if (work->row_block != row_block)
        prepare_rows(job, work, first_row, block->rows);
    work->problem_index = problem_index;
    work->row_block = row_block;

    if (qd_qgemm_has_spans(&job->size))
        multiply_spans(job, work, first_row, first_column);
    else
        multiply_codes(job, work, first_row, first_column);
}

void qd_qgemm_only_problem(const void *context, size_t index, qd_qgemm_problem *problem)
{
    (void)index;
    *problem = *(const qd_qgemm_problem *)context;
}

void qd_qgemm(const qd_qgemm_size *size, qd_qgemm_describe *describe, const void *context, qd_threads *threads,
              void *scratch)
{
    if (is_empty(size))
        return;
    qd_blocking blocks = qd_blocking_choose(size, qd_threads_count(threads));
    layout at = lay_out(&blocks, size);
    for (size_t thread = 0; thread < qd_threads_count(threads); thread++) {
        uint8_t *base = (uint8_t *)scratch + thread * at.end;
        workspace *work = (workspace *)base;
        work->problem_index = SIZE_MAX;
        work->row_block = SIZE_MAX;
        work->sums = (int32_t *)(base + at.sums);
        work->a_bytes = base + at.a_bytes;
        work->a_words = (int16_t *)(base + at.a_words);
        work->b_panel = base + at.b_panel;
    }
    batch job = {*size, blocks, describe, context, qd_active_kernels(), scratch, at.end};
    qd_parallel_for(threads, size->count * blocks.row_blocks * blocks.column_blocks, run_block, &job);
}
