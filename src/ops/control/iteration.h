/* What Loop and Scan share. A body's outputs are states, which its next iteration reads, and then elements, which are
 * piled up. The node's outputs are the last states, and then the piles. */
#ifndef QD_OPS_CONTROL_ITERATION_H
#define QD_OPS_CONTROL_ITERATION_H

#include "ops/control/host.h"

/* Where the states are. */
typedef struct qd_state_layout {
    size_t count;
    size_t first_input;  /* Among the inputs of the node, and of the body. */
    size_t first_output; /* Among the outputs of the body. */
} qd_state_layout;

typedef struct qd_pile {
    qd_tensor element; /* The type and shape of each. */
    QD_LIST(uint8_t) bytes;
} qd_pile;

typedef struct qd_iteration {
    const qd_call *call;
    const qd_graph *body;
    qd_state_layout states;
    qd_tensor *inputs; /* Of the body. The operator sets those that are neither states nor captures. */
    qd_tensor *next_states;
    qd_pile *piles;
    size_t pile_count;
    size_t done;
} qd_iteration;

/* Deinit it even on failure. */
qd_status qd_iteration_init(qd_iteration *iteration, const qd_call *call, qd_state_layout states, qd_error *err);
void qd_iteration_deinit(qd_iteration *iteration);

/* Runs the body once. `*condition`, unless it is NULL, becomes its first output. */
qd_status qd_iteration_step(qd_iteration *iteration, bool *condition, qd_error *err);

/* Gives the node its outputs. Each pile has its elements along its first axis. */
qd_status qd_iteration_finish(qd_iteration *iteration, qd_error *err);

/* For `infer`, in place of the last two: the outputs that there would be after one iteration, as far as their types and
 * ranks hold for any number. */
qd_status qd_iteration_foresee(qd_iteration *iteration, qd_error *err);

#endif
