#include "ops/shared/broadcast.h"

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/strided.h"

ptrdiff_t qd_broadcast_stride(const qd_shape *shape, int rank, int axis)
{
    int own_axis = axis - (rank - shape->rank);
    return own_axis < 0 || shape->dims[own_axis] == 1 ? 0 : qd_stride(shape, own_axis);
}

void qd_broadcast_plan(qd_broadcast *loop, const qd_tensor *const *operands, const qd_shape *shape)
{
    loop->walk = (qd_walk){0};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        qd_walk_axis along = {.size = (size_t)shape->dims[axis]};
        for (size_t i = 0; i < loop->operand_count; i++)
            along.strides[i] = qd_broadcast_stride(&operands[i]->shape, shape->rank, axis);
        qd_walk_wrap(&loop->walk, along);
    }
}

typedef struct broadcast_job {
    const qd_broadcast *loop;
    const qd_tensor *const *operands;
    const qd_tensor *result;
} broadcast_job;

/* An operand's chunk. It remembers what was last spread over it, so a scalar is spread once for many runs. */
typedef struct staging {
    qd_chunk chunk;
    ptrdiff_t spread_offset;
    size_t spread_count;
} staging;

static const void *stage_operand(const broadcast_job *job, size_t operand, const qd_cursor *at, staging *stage)
{
    const qd_tensor *tensor = job->operands[operand];
    qd_dtype dtype = job->loop->operand_dtypes[operand];
    ptrdiff_t offset = at->offsets[operand];
    if (job->loop->walk.axes[0].strides[operand] == 1)
        return qd_elements_as(tensor, offset, at->length, dtype, &stage->chunk);

    if (stage->spread_count < at->length || stage->spread_offset != offset) {
        qd_scalar element;
        qd_convert(tensor->dtype, qd_element(tensor, offset), dtype, &element, 1);
        qd_fill(dtype, &element, stage->chunk.bytes, at->length);
        stage->spread_offset = offset;
        stage->spread_count = at->length;
    }
    return stage->chunk.bytes;
}

static void run_range(void *context, size_t begin, size_t end)
{
    const broadcast_job *job = context;
    const qd_broadcast *loop = job->loop;
    bool converts_result = loop->result_dtype != job->result->dtype;
    qd_chunk unconverted;
    staging stages[QD_WALK_ARRAYS];
    for (size_t i = 0; i < QD_WALK_ARRAYS; i++)
        stages[i].spread_count = 0;

    qd_cursor at;
    for (qd_cursor_start(&at, &loop->walk, begin, end, QD_CHUNK); at.length > 0; qd_cursor_next(&at)) {
        void *destination = qd_element(job->result, (ptrdiff_t)at.position);
        qd_span span = {.count = at.length, .alpha = loop->alpha, .beta = loop->beta};
        span.result = converts_result ? unconverted.bytes : destination;
        for (size_t i = 0; i < loop->operand_count; i++)
            span.operands[i] = stage_operand(job, i, &at, &stages[i]);
        loop->kernel(&span);
        if (converts_result)
            qd_convert(loop->result_dtype, unconverted.bytes, job->result->dtype, destination, at.length);
    }
}

void qd_broadcast_run(const qd_broadcast *loop, qd_threads *threads, const qd_tensor *const *operands,
                      const qd_tensor *result)
{
    broadcast_job job = {loop, operands, result};
    /* Ranges of whole chunks leave a kernel no tail, and share no cache line. */
    qd_parallel_ranges(threads, qd_tensor_count(result), qd_round_up(qd_grain(0), QD_CHUNK), run_range, &job);
}
