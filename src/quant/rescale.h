/* Changing the constants of a graph channel by channel. */
#ifndef QD_QUANT_RESCALE_H
#define QD_QUANT_RESCALE_H

#include "quant/plan.h"

/* Whether the value is a float32 constant with `count` numbers, all along its last axis. Accepts NULL. */
bool qd_is_channel_vector(const qd_value *value, size_t count);

/* Gives the node a copy of the vector in that slot, or of zeros if it is omitted, and returns its elements for the
 * caller to change. NULL if memory runs out, which the graph remembers. */
float *qd_edit_vector(qd_node *node, size_t slot, size_t count);

void qd_divide_vector(qd_node *node, size_t slot, const float *divisors, size_t count);

/* The Conv or dense layer that makes the value, if it is quantized and its weights and bias are its own to change. */
const qd_layer *qd_scalable_maker(const qd_plan *plan, const qd_graph *model, const qd_value *value);

/* For such a layer: divides each of its output channels. */
qd_status qd_divide_columns(qd_node *node, qd_layer_kind kind, const float *divisors, qd_error *err);

/* For a Conv or dense layer with weights of its own: multiplies those that read each input channel. */
qd_status qd_multiply_rows(qd_node *node, qd_layer_kind kind, const float *factors, qd_error *err);

/* The value that only reshapes, and nothing else that reads elements, turn into this one; maybe itself. */
qd_value *qd_behind_reshapes(qd_value *value);

/* Whether no more than `count` slots of nodes see the value's elements, and no caller does. */
bool qd_has_at_most_readers(const qd_value *value, size_t count);

#endif
