/* Passing over the positions that an `attention_mask` input marks as padding. What a model computes there reaches no
 * other position, and is often far out of the usual range. */
#ifndef QD_QUANT_PADDING_H
#define QD_QUANT_PADDING_H

#include "graph/graph.h"

/* The mask among the inputs of a model's main graph; NULL if it has none, and for a body. */
qd_value *qd_padding_mask(const qd_graph *graph);

typedef void qd_run_visitor(void *context, const float *values, size_t count);

/* Visits the elements of a float32 tensor that are not padding, in runs. Its positions lie along `axis`, which counts
 * from the end, and may be merged with the batch. If the mask is NULL or does not fit, all of it is one run. */
void qd_visit_unpadded(const qd_tensor *tensor, int axis, const qd_tensor *mask, qd_run_visitor *visit, void *context);

#endif
