/* Operators that quantd does not run, spelled with ones that it does. For upgrade.c.
 * Each function turns the node itself into the last step, and leaves alone what it cannot convert. */
#ifndef QD_ONNX_RETIRED_H
#define QD_ONNX_RETIRED_H

#include "graph/graph.h"

/* The experimental operators, which ONNX dropped by opset 10. They took only float32. */
void qd_retire_affine(qd_node *node);
void qd_retire_crop(qd_node *node);
void qd_retire_dynamic_slice(qd_node *node);
void qd_retire_image_scaler(qd_node *node);
void qd_retire_parametric_softplus(qd_node *node);
void qd_retire_scale(qd_node *node);
void qd_retire_scaled_tanh(qd_node *node);

/* PyTorch writes `split` and `unbind` as a SplitToSequence whose parts are taken by SequenceAt. If nothing else reads
 * the sequence, each part becomes a Slice or a Gather, and the node is removed. */
void qd_retire_split_to_sequence(qd_node *node);

#endif
