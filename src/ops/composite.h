/* An operator that is defined as a few others. The compiler puts those in its place. Until then, or if nothing is to be
 * fused, it infers and runs by building them in a graph of their own. */
#ifndef QD_OPS_COMPOSITE_H
#define QD_OPS_COMPOSITE_H

#include "graph/build.h"
#include "ops/op.h"

/* Such an operator's `variant`. */
typedef struct qd_composite {
    /* Builds the nodes for the one output; none may work channels-last. Types and ranks may be unknown. */
    qd_value *(*expand)(const qd_builder *builder, const qd_node *node);
} qd_composite;

qd_status qd_composite_infer(qd_call *call, qd_error *err);
qd_status qd_composite_run(const qd_call *call, qd_error *err);

/* Puts its parts in the place of each such node, so that passes meet one form. It leaves the graph pruned. */
void qd_expand_composites(qd_graph *graph);

#endif
