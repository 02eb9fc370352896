/* Changing the constants of a graph channel by channel. */
#ifndef QD_QUANT_RANGES_RESCALE_H
#define QD_QUANT_RANGES_RESCALE_H

#include "quant/plan.h"

/* Gives the node a divided copy of the float32 constant in that slot. Failure is sticky (graph.h). */
void qd_divide_vector(qd_node *node, size_t slot, const float *divisors);

/* The Conv or dense layer that makes the value, if it is quantized and its weights and bias are its own to change. */
const qd_layer *qd_scalable_maker(const qd_plan *plan, const qd_graph *model, const qd_value *value);

/* For such a layer: divides each of its output channels. */
qd_status qd_divide_columns(qd_node *node, qd_layer_kind kind, const float *divisors, qd_error *err);

/* For a Conv or dense layer with weights of its own: multiplies those that read each input channel. */
qd_status qd_multiply_rows(qd_node *node, qd_layer_kind kind, const float *factors, qd_error *err);

/* Whether no more than `count` slots of nodes see the value's elements, and no caller does. */
bool qd_has_at_most_readers(const qd_value *value, size_t count);

#endif
