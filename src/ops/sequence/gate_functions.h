/* The activations that a recurrent layer names in its attributes. */
#ifndef QD_OPS_SEQUENCE_GATE_FUNCTIONS_H
#define QD_OPS_SEQUENCE_GATE_FUNCTIONS_H

#include "graph/graph.h"
#include "ops/shared/broadcast.h"

typedef struct qd_gate_function {
    qd_span_kernel *kernel;
    float alpha;
    float beta;
} qd_gate_function;

/* Gives each of `count` names its kernel, and its share of the node's 'activation_alpha' and 'activation_beta'. */
qd_status qd_gate_functions_find(const qd_node *node, const char *const *names, size_t count,
                                 qd_gate_function *functions, qd_error *err);

/* `results` may be exactly `values`. */
void qd_gate_function_apply(const qd_gate_function *function, const float *values, size_t count, void *results);

#endif
