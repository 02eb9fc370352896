/* What ONNX Runtime's attention operators share: their options, and their two masks. */
#ifndef QD_OPS_SEQUENCE_CONTRIB_ATTENTION_H
#define QD_OPS_SEQUENCE_CONTRIB_ATTENTION_H

#include "ops/sequence/attention_core.h"

#define QD_CONTRIB_ATTENTION_ATTRIBUTES "num_heads:int! unidirectional:int scale:float mask_filter_value:float"

typedef struct qd_contrib_masks {
    /* Integers: a flag for each key, or for each query and key; or where each item's keys end, and perhaps start. */
    size_t padding_slot;
    size_t bias_slot; /* Past the inputs if the operator has none. */
    size_t flags_offset;
} qd_contrib_masks;

qd_status qd_contrib_attention_check(const qd_node *node, qd_error *err);

/* For an attention whose queries are known, before it is planned. */
void qd_contrib_attention_read_options(const qd_node *node, qd_attention *attention);

/* For a planned attention. The caller sets the slots. */
qd_status qd_contrib_masks_plan(qd_call *call, const qd_attention *attention, qd_contrib_masks *masks, qd_error *err);

void qd_contrib_masks_load(const qd_call *call, const qd_attention *attention, const qd_contrib_masks *masks,
                           qd_attention_data *data);

#endif
