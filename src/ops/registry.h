/* Finding a node's operator, and checking the node against it. */
#ifndef QD_OPS_REGISTRY_H
#define QD_OPS_REGISTRY_H

#include "ops/op.h"

/* The prefix of operators that only the compiler may put in a graph. */
#define QD_INTERNAL_OP "quantd:"

/* NULL if there is none. */
const qd_op *qd_op_find(const char *name);

/* Lists the operators, in no useful order; NULL past the last. */
const qd_op *qd_op_at(size_t index);

/* Whether a model file may use this operator. */
bool qd_op_is_public(const char *name);

/* Whether the node's operator is known and has all of `flags`. Accepts NULL. */
bool qd_node_has_flags(const qd_node *node, unsigned flags);

/* Checks the numbers of inputs and outputs, and the attributes' names, kinds and values. */
qd_status qd_op_check(const qd_op *op, const qd_node *node, qd_error *err);

#endif
