/* Changing the types of tensors in a graph. */
#ifndef QD_QUANT_NARROW_CASTS_H
#define QD_QUANT_NARROW_CASTS_H

#include "graph/build.h"

/* The nearest number of a narrow type. */
float qd_rounded_to(qd_dtype dtype, float number);

/* Between float types. It evicts what it reads. */
qd_status qd_tensor_convert(const qd_tensor *tensor, qd_dtype dtype, qd_tensor *converted, qd_error *err);

/* Converts a node's tensor attribute. An absent one is a single 0, as in ConstantOfShape. */
qd_status qd_attr_convert(qd_node *node, const char *name, qd_dtype dtype, qd_error *err);

/* A new Cast, right after the value is made. */
qd_value *qd_cast_after(qd_graph *graph, qd_value *value, qd_dtype dtype);

/* Lets the producer of a graph's output change type: it and the other nodes get a new value, which is returned, and
 * the output becomes a Cast of that to `dtype`. */
qd_value *qd_cast_on_the_way_out(qd_graph *graph, qd_value *output, qd_dtype dtype);

#endif
