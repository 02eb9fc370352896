/* Raising a graph's opset. This is the only place that knows how an operator was spelled in older ones:
 * the engine raises every graph to QD_NEWEST_OPSET, so each operator is implemented in its newest form alone. */
#ifndef QD_ONNX_UPGRADE_H
#define QD_ONNX_UPGRADE_H

#include "graph/graph.h"

enum {
    QD_OLDEST_OPSET = 7,
    QD_NEWEST_OPSET = 29,
};

/* Converts the nodes to what they mean at `opset`, and raises the IR version to one that allows it. At any opset, a
 * sequence that is only split off a tensor and indexed gives way to slices; but for that, a graph that is there already
 * is left alone. Every value keeps its id, name and meaning.
 * Fails if the graph's own opset is outside the range above. */
qd_status qd_onnx_upgrade(qd_graph *graph, int64_t opset, qd_error *err);

/* Whether an operator of the default domain is spelled alike, and means the same, at both opsets. */
bool qd_onnx_is_unchanged(const char *op, int64_t one, int64_t other);

#endif
