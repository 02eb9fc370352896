/* Nearest-neighbour resizing, in one pass. A line runs along the last axis that moves, and a cell is all that lies
 * after that axis: one element of a planar image, or a pixel of a channels-last one. */
#include <string.h>

#include "ops/shared/common.h"
#include "ops/vision/resize.h"

typedef struct picking {
    const qd_resampling *plan;
    int line_axis;
    size_t cell_bytes;
    const size_t *offsets[QD_MAX_RANK]; /* For each position of the output, into the input, in bytes. */
    const char *source;
    char *destination;
} picking;

static int last_moving_axis(const qd_resampling *plan)
{
    int axis = plan->rank - 1;
    while (!qd_resampling_moves(plan, axis))
        axis--;
    return axis;
}

size_t qd_resize_nearest_scratch_bytes(const qd_resampling *plan)
{
    size_t positions = 0;
    for (int axis = last_moving_axis(plan); axis >= 0; axis--)
        positions += plan->axes[axis].output;
    return positions * sizeof(size_t);
}

static inline void copy_cells(char *to, const char *from, const size_t *offsets, size_t count, size_t cell_bytes)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * cell_bytes, from + offsets[i], cell_bytes);
}

static void pick_line(const picking *pick, const char *from, char *to)
{
    const size_t *offsets = pick->offsets[pick->line_axis];
    size_t count = pick->plan->axes[pick->line_axis].output;
    /* With a constant size, each copy is one move. */
    if (pick->cell_bytes == 1)
        copy_cells(to, from, offsets, count, 1);
    else if (pick->cell_bytes == 2)
        copy_cells(to, from, offsets, count, 2);
    else if (pick->cell_bytes == 4)
        copy_cells(to, from, offsets, count, 4);
    else
        copy_cells(to, from, offsets, count, pick->cell_bytes);
}

static const char *source_line(const picking *pick, size_t line)
{
    const char *from = pick->source;
    for (int axis = pick->line_axis - 1; axis >= 0; axis--) {
        size_t side = pick->plan->axes[axis].output;
        from += pick->offsets[axis][line % side];
        line /= side;
    }
    return from;
}

static void pick_lines(void *context, size_t begin, size_t end)
{
    const picking *pick = context;
    size_t line_bytes = pick->plan->axes[pick->line_axis].output * pick->cell_bytes;
    const char *previous = NULL;
    for (size_t line = begin; line < end; line++) {
        const char *from = source_line(pick, line);
        char *to = pick->destination + line * line_bytes;
        if (from == previous)
            memcpy(to, to - line_bytes, line_bytes);
        else
            pick_line(pick, from, to);
        previous = from;
    }
}

void qd_resize_nearest(const qd_resampling *plan, const qd_call *call)
{
    const qd_tensor *x = call->inputs[0];
    const qd_tensor *y = call->outputs[0];
    picking pick = {.plan = plan, .line_axis = last_moving_axis(plan), .source = x->data, .destination = y->data};
    size_t *offsets = call->scratch;
    for (int axis = 0; axis <= pick.line_axis; axis++) {
        bool moves = qd_resampling_moves(plan, axis);
        pick.cell_bytes = (size_t)qd_stride(&x->shape, axis) * qd_dtype_bytes(x->dtype);
        pick.offsets[axis] = offsets;
        for (size_t position = 0; position < plan->axes[axis].output; position++)
            *offsets++ = (moves ? qd_resampling_nearest(plan, axis, position) : position) * pick.cell_bytes;
    }
    /* Even long lines go several at a time, so that a repeated one is a single copy. */
    size_t grain = 4 * qd_grain((size_t)qd_stride(&y->shape, pick.line_axis - 1));
    qd_parallel_ranges(call->threads, qd_shape_product(&y->shape, 0, pick.line_axis), grain, pick_lines, &pick);
}
