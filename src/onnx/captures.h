/* Closing a body that has just been read: what it reads from the graphs round it becomes what graph/body.h says. */
#ifndef QD_ONNX_CAPTURES_H
#define QD_ONNX_CAPTURES_H

#include "graph/graph.h"

/* A graph whose nodes have been read, and those round it. */
typedef struct qd_scope {
    qd_graph *graph;
    const struct qd_scope *outer; /* NULL for the model's own graph. */
} qd_scope;

/* False of a name that has been mentioned, but not (or not yet) given a meaning in its graph. */
static inline bool qd_value_is_defined(const qd_value *value)
{
    return value && (value->producer || value->is_input || qd_value_constant(value));
}

/* Closes and sorts the bodies of a node of `scope`. Their own bodies must be closed already. A name that the node's
 * graph lacks too is left undefined there, to be captured in its turn.
 * `*port_count` counts the ports that captures have added to the model, which are bounded. */
qd_status qd_close_bodies(qd_node *node, const qd_scope *scope, size_t *port_count, qd_error *err);

#endif
