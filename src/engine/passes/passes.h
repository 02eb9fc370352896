/* The compiler's passes, in the order in which they run. Each takes a checked graph at the newest opset, and keeps its
 * meaning up to rounding. They cannot fail but by running out of memory, which the graph remembers (graph.h). */
#ifndef QD_ENGINE_PASSES_PASSES_H
#define QD_ENGINE_PASSES_PASSES_H

#include "graph/graph.h"

/* Turns spelled-out normalizations and activations into single operators, and does the folds of conv_folds.h. */
void qd_fuse_float_patterns(qd_graph *graph);

/* Turns groups of QuantizeLinear and DequantizeLinear round products and sums into integer operators. */
void qd_lower_to_integers(qd_graph *graph);

/* Moves the bias, activation and quantization that follow a product into its output stage. */
void qd_absorb_epilogues(qd_graph *graph);

/* Puts layout changes round each operator that works channels-last. */
void qd_wrap_channels_last(qd_graph *graph);

/* Likewise, and carries that layout through whatever lies between them, so that most changes cancel. */
void qd_propagate_channels_last(qd_graph *graph);

/* Lets a product add a residual in its output stage. The graph must be sorted afterwards. */
void qd_offer_residuals(qd_graph *graph);

#endif
