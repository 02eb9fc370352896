#include "ops/shared/walk.h"

#include <assert.h>

#include "base/numbers.h"

static bool continues(const qd_walk_axis *outer, const qd_walk_axis *inner)
{
    for (int array = 0; array < QD_WALK_ARRAYS; array++)
        if (outer->strides[array] != inner->strides[array] * (ptrdiff_t)inner->size)
            return false;
    return true;
}

void qd_walk_wrap(qd_walk *walk, qd_walk_axis axis)
{
    if (axis.size == 1)
        return;
    if (walk->rank > 0 && continues(&axis, &walk->axes[walk->rank - 1])) {
        walk->axes[walk->rank - 1].size *= axis.size;
        return;
    }
    assert(walk->rank < QD_WALK_AXES);
    walk->axes[walk->rank++] = axis;
}

size_t qd_walk_count(const qd_walk *walk)
{
    size_t count = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        count *= walk->axes[axis].size;
    return count;
}

static inline void move_to(qd_cursor *cursor, int axis, size_t index)
{
    ptrdiff_t steps = (ptrdiff_t)index - (ptrdiff_t)cursor->indices[axis];
    for (int array = 0; array < QD_WALK_ARRAYS; array++)
        cursor->offsets[array] += steps * cursor->walk->axes[axis].strides[array];
    cursor->indices[axis] = index;
}

static inline void measure_run(qd_cursor *cursor)
{
    size_t in_row = cursor->walk->rank > 0 ? cursor->walk->axes[0].size - cursor->indices[0] : 1;
    size_t wanted = QD_MIN(cursor->end - cursor->position, cursor->longest);
    cursor->length = QD_MIN(in_row, wanted);
}

void qd_cursor_start(qd_cursor *cursor, const qd_walk *walk, size_t begin, size_t end, size_t longest)
{
    *cursor = (qd_cursor){.position = begin, .walk = walk, .end = end, .longest = longest};
    for (int axis = 0; begin > 0 && axis < walk->rank; axis++) {
        move_to(cursor, axis, begin % walk->axes[axis].size);
        begin /= walk->axes[axis].size;
    }
    measure_run(cursor);
}

void qd_cursor_next(qd_cursor *cursor)
{
    cursor->position += cursor->length;
    size_t steps = cursor->length;
    for (int axis = 0; axis < cursor->walk->rank; axis++) {
        size_t index = cursor->indices[axis] + steps;
        bool carries = index == cursor->walk->axes[axis].size;
        move_to(cursor, axis, carries ? 0 : index);
        if (!carries)
            break;
        steps = 1;
    }
    measure_run(cursor);
}
