/* How an operator's outline (outline.h) follows from those of its inputs. Each rule is for output 0. */
#ifndef QD_ENGINE_PASSES_SIZES_RULES_H
#define QD_ENGINE_PASSES_SIZES_RULES_H

#include "engine/passes/sizes/outline.h"
#include "graph/pattern.h"

typedef struct qd_outliner {
    qd_outlines *outlines;
    const qd_node *node;
} qd_outliner;

/* Each leaves alone what it cannot tell. */
void qd_outline_type_and_shape(const qd_outliner *at, qd_outline *output);
void qd_outline_elements(const qd_outliner *at, qd_outline *output);

static inline const qd_outline *qd_outliner_input(const qd_outliner *at, size_t slot)
{
    return qd_outline_of(at->outlines, qd_node_input(at->node, slot));
}

static inline const qd_sizes *qd_input_shape(const qd_outliner *at, size_t slot)
{
    return &qd_outliner_input(at, slot)->shape;
}

static inline qd_size qd_new_unknown(qd_outlines *outlines)
{
    return (qd_size){1, {++outlines->unknowns}};
}

/* Whether none of its unknowns can be 0. */
static inline bool qd_cannot_vanish(const qd_outlines *outlines, qd_size size)
{
    return size.unknowns[0] <= outlines->nonzero_unknowns;
}

/* False unless the axis is in [-rank, rank); it is then moved to [0, rank). A rank of -1 is not known. */
static inline bool qd_settle_axis(int64_t *axis, int rank)
{
    if (*axis < -rank || *axis >= rank)
        return false;
    *axis += *axis < 0 ? rank : 0;
    return true;
}

/* The items from `start` to `end - 1`, as Slice and Shape count and clamp them. */
qd_sizes qd_sizes_between(const qd_sizes *sizes, int64_t start, int64_t end);

/* Divides the first of the sizes that it can. */
bool qd_sizes_cancel(qd_sizes *sizes, qd_size divisor);

/* Marks the axes that an input lists. False unless they are known and valid. */
bool qd_read_axes(const qd_outliner *at, size_t slot, int rank, bool *is_listed);

/* The shape that an input of unknown elements states, if its length is known. */
qd_sizes qd_unknown_shape(const qd_outliner *at, size_t slot);

/* move_rules.c */
qd_sizes qd_shape_reshaped(const qd_outliner *at);
qd_sizes qd_shape_unsqueezed(const qd_outliner *at);
qd_sizes qd_shape_squeezed(const qd_outliner *at);
qd_sizes qd_shape_transposed(const qd_outliner *at);
qd_sizes qd_shape_joined(const qd_outliner *at);
qd_sizes qd_shape_sliced(const qd_outliner *at);
qd_sizes qd_shape_gathered(const qd_outliner *at);
qd_sizes qd_shape_gathered_by_tuples(const qd_outliner *at);
qd_sizes qd_shape_of_part(const qd_outliner *at, size_t slot); /* For any output of a Split. */

/* What a Shape node gives. */
qd_sizes qd_shape_elements(const qd_outliner *at);

#endif
