/* Folding its neighbours into a convolution that is still channels-first. The compiler does both, and the quantizer
 * may: they take a checked graph at opset 13 or later whose constants are folded, use only operators that were there,
 * and leave it pruned. As with all passes, the graph remembers a failure (graph.h). */
#ifndef QD_ENGINE_PASSES_CONV_FOLDS_H
#define QD_ENGINE_PASSES_CONV_FOLDS_H

#include "graph/build.h"

/* Moves a Pad with zeros into the 'pads' of a Conv that reads it, directly or through a QuantizeLinear and a
 * DequantizeLinear. */
void qd_fold_pads(qd_graph *graph);

/* Moves the BatchNormalization, and the Mul and Add by a constant for each channel, that follow a Conv or ConvTranspose
 * into its constant weights and bias. */
void qd_fold_channel_terms(qd_graph *graph);

/* Constant vectors such that a BatchNormalization is x * gains + shifts. */
typedef struct qd_channel_terms {
    qd_value *gains;
    qd_value *shifts;
} qd_channel_terms;

/* False unless the node is a BatchNormalization for inference whose parameters are float32 constants. */
bool qd_batch_norm_terms(qd_node *node, qd_channel_terms *terms);

#endif
