/* Adding nodes and constants to a graph, so that a rewrite reads like its formula:
 *
 *     qd_builder b = qd_builder_before(node);
 *     qd_value *shifted = QD_BUILD(&b, "Add", x, qd_build_float(&b, 1));
 *
 * As everywhere in a graph, failure is sticky (graph.h). Argument order is unspecified in C, and names are numbered as
 * they are made: give a call at most one argument that builds, and the result is the same with every compiler. */
#ifndef QD_GRAPH_BUILD_H
#define QD_GRAPH_BUILD_H

#include "graph/graph.h"

typedef struct qd_builder {
    qd_graph *graph;
    qd_node *before;  /* New nodes go before this one; at the end if it is NULL. */
    const char *stem; /* New names start with this. */
} qd_builder;

qd_builder qd_builder_before(qd_node *node);

/* Builds at the first place where `value` is available. */
qd_builder qd_builder_after(qd_graph *graph, const qd_value *value);

/* A value called "STEM_ROLE", with no producer yet. */
qd_value *qd_build_value(const qd_builder *builder, const char *role);

/* A node with one fresh output. Omitted inputs at the end are left off. */
qd_node *qd_build_node(const qd_builder *builder, const char *op, qd_value *const *inputs, size_t input_count);

#define QD_BUILD_NODE(builder, op, ...) \
    qd_build_node(builder, op, (qd_value *[]){__VA_ARGS__}, sizeof((qd_value *[]){__VA_ARGS__}) / sizeof(qd_value *))

/* Likewise, but yields the output. */
#define QD_BUILD(builder, op, ...) qd_node_output(QD_BUILD_NODE(builder, op, __VA_ARGS__), 0)

/* Each gives a node that has just been built an attribute, and yields its first output. */
qd_value *qd_with_int(qd_node *node, const char *name, int64_t number);
qd_value *qd_with_ints(qd_node *node, const char *name, qd_shape list);

qd_value *qd_build_cast(const qd_builder *builder, qd_value *value, qd_dtype to);

/* A constant called "STEM_ROLE". Takes over the tensor's reference, even on failure, and zeroes `*tensor`. */
qd_value *qd_build_tensor(const qd_builder *builder, const char *role, qd_tensor *tensor);

/* Likewise from a copy of `data`. */
qd_value *qd_build_constant(const qd_builder *builder, const char *role, qd_dtype dtype, qd_shape shape,
                            const void *data);

/* Likewise, with elements that the caller is still to write. */
qd_value *qd_build_blank(const qd_builder *builder, const char *role, qd_dtype dtype, qd_shape shape);

qd_value *qd_build_float(const qd_builder *builder, float scalar);
qd_value *qd_build_ints(const qd_builder *builder, const int64_t *list, size_t count);

/* A float32 value times a number: the value itself if that is 1. */
qd_value *qd_build_times(const qd_builder *builder, qd_value *value, float factor);

#endif
