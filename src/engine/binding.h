/* A program bound to one set of input shapes: shape arithmetic evaluated, operators planned and memory placed, so that
 * a run only computes. */
#ifndef QD_ENGINE_BINDING_H
#define QD_ENGINE_BINDING_H

#include "engine/program.h"

/* How much of a tensor follows from the input shapes alone. */
typedef enum qd_knowledge {
    QD_KNOWS_NOTHING, /* Its shape depends on data. It is inferred and allocated in each run. */
    QD_KNOWS_SHAPE,
    QD_KNOWS_ELEMENTS,
} qd_knowledge;

typedef struct qd_bound_step {
    qd_call call;
    bool is_late; /* Its outputs are QD_KNOWS_NOTHING. */
} qd_bound_step;

/* The first four arrays are indexed by value id. */
typedef struct qd_binding {
    qd_tensor *tensors;
    qd_knowledge *knowledge;
    size_t *offsets;    /* In the run's memory, for the outputs of steps that are neither late nor views. */
    size_t *last_steps; /* The last step that needs the elements; SIZE_MAX if they outlive the run. */
    size_t tensor_count;
    qd_bound_step *steps; /* Those that are left to do in each run. */
    size_t step_count;
    size_t memory_bytes;
    size_t scratch_bytes;
    qd_arena arena;
} qd_binding;

/* Reads only the inputs' types and shapes. */
qd_status qd_binding_create(const qd_program *program, const qd_tensor *inputs, qd_threads *threads,
                            qd_binding **binding, qd_error *err);

/* For trial shapes, and never to be run: nothing is known of an untyped input, nor past a step that rejects its
 * shapes. Only ranks and types that would hold for other sizes too are reported as known. An input that has data counts
 * as known in full, and must outlive the binding. */
qd_status qd_binding_try(const qd_program *program, const qd_tensor *inputs, qd_body_host *host, qd_binding **binding,
                         qd_error *err);

void qd_binding_destroy(qd_binding *binding);

#endif
