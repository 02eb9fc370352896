/* The engine: compile a graph once into a program, then run it through sessions. */
#ifndef QD_ENGINE_ENGINE_H
#define QD_ENGINE_ENGINE_H

#include "base/threads.h"
#include "device/device.h"
#include "graph/graph.h"

/* Immutable, so any number of threads may share one. */
typedef struct qd_program qd_program;

/* The state of runs: memory, and plans for the input shapes seen lately. One thread at a time may use it. */
typedef struct qd_session qd_session;

/* Fails unless the engine can run every node: QD_UNSUPPORTED names all the operators that it lacks.
 * It is quick, and packs no weights. qd_program_create makes the same checks. */
qd_status qd_engine_check(const qd_graph *graph, qd_error *err);

/* Fails if these types and shapes, whatever their elements, could not get through a graph that passed that check. */
qd_status qd_engine_check_inputs(const qd_graph *graph, const qd_tensor *inputs, qd_error *err);

/* Whether the engine has that operator, or can convert all of the graph's nodes of it to ones that it has. */
bool qd_engine_supports(const qd_graph *graph, const char *op);

typedef struct qd_compile_options {
    bool no_fusion; /* Runs each node as it is written: slower, and the reference for the fusions. */
    bool has_taps;  /* The graph was built here, not read from a file, and may use internal operators. */
    /* Rounds every float16 or bfloat16 tensor, as a GPU does, rather than computing in float32 between the ports.
     * It is slower, and `no_fusion` implies it. */
    bool keeps_rounding;
    qd_threads *threads;  /* To pack weights on; may be NULL. */
    bool proves_batching; /* For qd_program_batching_obstacle. It needs the fusions. */
    /* Runs there whatever it claims, and must outlive the program. Bodies and streamed graphs stay on the CPU. */
    qd_device *device;
} qd_compile_options;

/* The program does not depend on `graph` afterwards. `options` may be NULL.
 * The program of a graph that is too big to hold (graph/residence.h) streams its large weights: they are not packed,
 * and each is evicted after the step that reads it. That is slower, and may round floats differently. */
qd_status qd_program_create(const qd_graph *graph, const qd_compile_options *options, qd_program **program,
                            qd_error *err);

/* Likewise, but takes over the graph, even on failure. Each of its weights is then freed as soon as it is packed. */
qd_status qd_program_consume(qd_graph *graph, const qd_compile_options *options, qd_program **program, qd_error *err);

void qd_program_destroy(qd_program *program);

/* The graph as compiled. Its inputs and outputs are those of the source, in the same order. */
const qd_graph *qd_program_graph(const qd_program *program);

enum {
    QD_MOST_SAMPLES = 1 << 16
};

/* NULL if the program is proved to keep samples apart; else why not. Inputs that are not empty, and agree past their
 * first axes, may then be joined along those, up to QD_MOST_SAMPLES. If that run succeeds, each sample has an equal
 * part of every output's first axis, with the very bits that it would get alone. */
const char *qd_program_batching_obstacle(const qd_program *program);

/* The program and the pool (which may be NULL, and may be shared) must outlive the session. */
qd_status qd_session_create(const qd_program *program, qd_threads *threads, qd_session **session, qd_error *err);
void qd_session_destroy(qd_session *session);

/* Runs on one tensor for each of the graph's inputs, in their order. A type or shape other than the declared one, and
 * a bad value such as an index out of range, fail with QD_INVALID_DATA; the session stays usable.
 * `*outputs` is the session's array of one tensor for each output. They hold until its next run or its end, and may
 * share memory with the inputs. The thread's allowance (base/allowance.h) bounds the run. */
qd_status qd_session_run(qd_session *session, const qd_tensor *inputs, const qd_tensor **outputs, qd_error *err);

/* Where the last run took place: NULL if all of it was on the CPU. */
const qd_device *qd_session_device(const qd_session *session);

/* Told of each node of the compiled graph just after it has run; of a node with bodies, of their nodes instead.
 * The tensors are valid only during the call. */
typedef struct qd_step_event {
    const qd_node *node;
    const qd_tensor *const *inputs; /* The elements of weights that were packed are not there. */
    qd_tensor *const *outputs;
    double elapsed_ms; /* 0 unless the steps are timed. */
    /* If set, the node ran there, and only its inputs that stay on the host have their elements above. Should work that
     * the observer queues there fail, and the CPU take over, the observer is told of this node again. */
    const struct qd_device_call *on_device;
} qd_step_event;

typedef void qd_step_observer(void *context, const qd_step_event *event);

/* Sets the observer of later runs; NULL for none. */
void qd_session_observe(qd_session *session, qd_step_observer *observer, void *context);

/* Likewise, and times each step. A device is then waited for after each, which slows it down. */
void qd_session_time_steps(qd_session *session, qd_step_observer *observer, void *context);

typedef qd_status qd_outputs_visitor(void *context, const qd_tensor *outputs, qd_error *err);

/* For an observer, at a node that is in no body; it may have changed that node's outputs. Runs the rest of the graph,
 * unobserved and as far as the outputs need it, shows them to `visit`, and puts everything back as it was. */
qd_status qd_session_look_ahead(qd_session *session, qd_outputs_visitor *visit, void *context, qd_error *err);

#endif
