/* The one broadcasting loop. It hands a kernel plain arrays of the types that the kernel was written for: an operand
 * of another type is converted on the way, and one that stands still along a run is spread out, a chunk at a time. */
#ifndef QD_OPS_SHARED_BROADCAST_H
#define QD_OPS_SHARED_BROADCAST_H

#include "base/threads.h"
#include "ops/shared/walk.h"

/* What a kernel works on. `result` may be one of the operands, but overlaps them in no other way. */
typedef struct qd_span {
    size_t count;
    const void *operands[QD_WALK_ARRAYS];
    void *result;
    float alpha;
    float beta;
} qd_span;

typedef void qd_span_kernel(const qd_span *span);

typedef struct qd_broadcast {
    qd_span_kernel *kernel;
    size_t operand_count;
    qd_dtype operand_dtypes[QD_WALK_ARRAYS]; /* The kernel's, which need not be the tensors'. */
    qd_dtype result_dtype;
    float alpha;
    float beta;
    qd_walk walk;
} qd_broadcast;

/* The stride of a dense tensor along an axis of the rank that it is broadcast to: 0 where it repeats. */
ptrdiff_t qd_broadcast_stride(const qd_shape *shape, int rank, int axis);

/* Sets `loop->walk` for `loop->operand_count` operands, whose shapes broadcast to `shape`. */
void qd_broadcast_plan(qd_broadcast *loop, const qd_tensor *const *operands, const qd_shape *shape);

/* `result` may be one of the operands. */
void qd_broadcast_run(const qd_broadcast *loop, qd_threads *threads, const qd_tensor *const *operands,
                      const qd_tensor *result);

#endif
