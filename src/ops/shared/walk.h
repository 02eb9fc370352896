/* A nest of loops over up to three strided arrays at once. Broadcasts, reductions and copies are all walks. */
#ifndef QD_OPS_SHARED_WALK_H
#define QD_OPS_SHARED_WALK_H

#include "graph/tensor.h"

enum {
    QD_WALK_ARRAYS = 3,
    QD_WALK_AXES = 2 * QD_MAX_RANK, /* Tile makes two of each. */
};

typedef struct qd_walk_axis {
    size_t size;
    ptrdiff_t strides[QD_WALK_ARRAYS]; /* In elements. */
} qd_walk_axis;

/* Zeroed, it visits one element. */
typedef struct qd_walk {
    int rank;
    qd_walk_axis axes[QD_WALK_AXES]; /* The innermost first. */
} qd_walk;

/* Puts a loop around the walk. One of size 1 is dropped, and one that continues the loop inside it in every array is
 * merged with that, so runs are as long as they can be. The sizes must come from a shape that passed qd_shape_check. */
void qd_walk_wrap(qd_walk *walk, qd_walk_axis axis);

size_t qd_walk_count(const qd_walk *walk);

/* A run of consecutive steps along a walk's innermost axis:
 *     for (qd_cursor_start(&at, walk, begin, end, longest); at.length > 0; qd_cursor_next(&at)) */
typedef struct qd_cursor {
    size_t position; /* Of the run's first step, in the whole walk. */
    size_t length;   /* 0 at the end. */
    ptrdiff_t offsets[QD_WALK_ARRAYS];

    const qd_walk *walk;
    size_t end;
    size_t longest;
    size_t indices[QD_WALK_AXES];
} qd_cursor;

/* Covers the steps from `begin` to `end - 1` with runs of at most `longest`. */
void qd_cursor_start(qd_cursor *cursor, const qd_walk *walk, size_t begin, size_t end, size_t longest);
void qd_cursor_next(qd_cursor *cursor);

#endif
