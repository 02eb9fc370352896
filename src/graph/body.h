/* Bodies: the graphs that If, Loop and Scan hold as attributes.
 *
 * In a file, a body may read any tensor of the graphs round it. Here it is closed, so that a pass can treat it like any
 * other graph, and the use lists of the outer graph tell the whole truth:
 *  - An outer tensor that a body reads is a *capture*. The last `capture_count` inputs of the node are the captures of
 *    all its bodies, and each body has as many extra inputs at the end of its own, in the same order.
 *  - An outer constant is no capture: the body has a constant of its own, which shares the elements.
 * A body has the opset of its model. Its ports may be untyped, and its names need be unique only within it. */
#ifndef QD_GRAPH_BODY_H
#define QD_GRAPH_BODY_H

#include "graph/graph.h"

/* Makes `body` an attribute of the node. The node's graph owns it from now on, even on failure. */
void qd_node_adopt_body(qd_node *node, const char *name, qd_graph *body);

/* NULL if the node has no such attribute. */
qd_graph *qd_node_body(const qd_node *node, const char *name);

/* The first attribute from `attr` on that is a body; NULL if there is none. */
const qd_attr *qd_next_body(const qd_attr *attr);

#define QD_EACH_BODY(attr, node) \
    for (const qd_attr *attr = qd_next_body((node)->attrs); attr; attr = qd_next_body(attr->next))

/* The node's own inputs: those that a file lists. */
static inline size_t qd_node_operand_count(const qd_node *node)
{
    return node->input_count - node->capture_count;
}

typedef qd_status qd_graph_visitor(qd_graph *graph, void *context, qd_error *err);

/* Visits a graph, and then the bodies that it has by then, at every depth. Stops at the first failure. */
qd_status qd_graph_walk(qd_graph *graph, qd_graph_visitor *visit, void *context, qd_error *err);

/* qd_graph_sort, for the graph and its bodies. */
qd_status qd_graph_sort_all(qd_graph *graph, qd_error *err);

/* Numbers a model's graph, from 0, and its bodies at every depth; returns how many there are. With the id of a value,
 * such a *scope* finds it in the model and in any clone. */
size_t qd_graph_number_scopes(qd_graph *model);
qd_graph *qd_graph_scope(const qd_graph *model, size_t scope);

/* Restores the rules above, for the graph's own nodes, after a pass: a capture that has become a constant moves into
 * the bodies, and one that no body reads is dropped. */
void qd_graph_settle_captures(qd_graph *graph);

#endif
