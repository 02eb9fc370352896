/* Passing over the positions that an `attention_mask` input marks as padding. What a model computes there reaches no
 * other position, and is often far out of the usual range. */
#ifndef QD_QUANT_PADDING_H
#define QD_QUANT_PADDING_H

#include "graph/graph.h"

/* The mask among the inputs of a model's main graph; NULL if it has none, and for a body. */
qd_value *qd_padding_mask(const qd_graph *graph);

/* Most masks are 1 at tokens and 0 at padding. One that is added to scores is 0 at tokens, and negative at padding. */
typedef struct qd_mask {
    const qd_tensor *tensor; /* NULL if no position is to be passed over. */
    bool is_additive;
} qd_mask;

/* Accepts NULL. A mask that is 0 throughout is an additive one with no padding, or else says nothing. */
qd_mask qd_read_mask(const qd_tensor *tensor);

static inline bool qd_is_padding(const qd_mask *mask, size_t position)
{
    return mask->tensor && (qd_tensor_number(mask->tensor, position) == 0) != mask->is_additive;
}

typedef void qd_run_visitor(void *context, const float *values, size_t count);

/* Visits the elements of a float32 tensor that are not padding, in runs. Its positions lie along `axis`, which counts
 * from the end, and may be merged with the batch. If the mask is NULL or does not fit, all of it is one run. */
void qd_visit_unpadded(const qd_tensor *tensor, int axis, const qd_tensor *mask, qd_run_visitor *visit, void *context);

#endif
