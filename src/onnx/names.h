/* What the tensors of a graph and its bodies are called in a file, and which graph stores each constant.
 *
 * In memory a name need be unique only in its own graph, but in a file a body sees every name round it. So the top
 * graph keeps its names, and a body's tensor is renamed if any other in the model has its name.
 * Constants that share their elements get one name, and are stored once. Failure is sticky in the arena. */
#ifndef QD_ONNX_NAMES_H
#define QD_ONNX_NAMES_H

#include "graph/graph.h"
#include "onnx/onnx.pb-c.h"

/* Names that are in use. Set `arena` to start it, and deinit `taken` to end it. It borrows the names. */
typedef struct qd_name_pool {
    qd_arena *arena;
    qd_map taken;
    size_t renamed_count;
} qd_name_pool;

void qd_name_pool_reserve(qd_name_pool *pool, const char *name);

/* Takes `wanted` or, if that is in use, `wanted` and a number. */
const char *qd_name_pool_take(qd_name_pool *pool, const char *wanted);

typedef struct qd_stored_constant {
    const char *name;
    const qd_tensor *tensor;
    Onnx__Graph *home; /* The one graph that reads it, or else the top one. */
} qd_stored_constant;

/* Set the pool's arena and `top`, and zero the rest. */
typedef struct qd_names {
    qd_name_pool pool;
    Onnx__Graph *top;
    QD_LIST(qd_stored_constant *) constants;
    qd_map constants_by_elements;
} qd_names;

void qd_names_deinit(qd_names *names);

/* Names the values of the graph that `message` stands for, and returns the names by value id; NULL on failure.
 * The top graph comes first. For a body, `captures` has the outer names of its last `capture_count` inputs. */
const char **qd_names_assign(qd_names *names, const qd_graph *graph, Onnx__Graph *message, char *const *captures,
                             size_t capture_count);

#endif
