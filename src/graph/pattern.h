/* Rewriting a graph by rules. A rule is a pattern, which reads like its formula, and a replacement:
 *
 *     {QD_OP("Mul", QD_ANY(X), QD_OP("Sigmoid", QD_ANY(X))), emit_silu}
 *
 * The matcher tries both orders of Add and Mul, and refuses a match whose inner values are used outside it. */
#ifndef QD_GRAPH_PATTERN_H
#define QD_GRAPH_PATTERN_H

#include "graph/build.h"

enum {
    QD_PATTERN_INPUTS = 4,
    QD_CAPTURES = 10,
    QD_MATCH_NODES = 16,
};

typedef struct qd_pattern {
    enum {
        QD_MATCH_ANY,
        QD_MATCH_CONSTANT,
        QD_MATCH_NUMBER,
        QD_MATCH_OP
    } kind;
    int capture; /* From 1; 0 for none. Where it occurs twice, both must be the same value. */
    double number;
    const char *op;
    /* A node must have exactly these inputs, unless the list ends in QD_ETC. */
    const struct qd_pattern *inputs[QD_PATTERN_INPUTS + 1];
} qd_pattern;

extern const qd_pattern qd_pattern_etc;

#define QD_ANY(name) (&(const qd_pattern){.kind = QD_MATCH_ANY, .capture = (name)})
#define QD_CONSTANT(name) (&(const qd_pattern){.kind = QD_MATCH_CONSTANT, .capture = (name)})
/* A float32 constant of rank 0, or a list of one, that equals `value` to the precision that it was written in. */
#define QD_NUMBER(value) (&(const qd_pattern){.kind = QD_MATCH_NUMBER, .number = (value)})
/* The first output of a node. */
#define QD_OP(op_name, ...) QD_OP_AS(0, op_name, __VA_ARGS__)
#define QD_OP_AS(name, op_name, ...) \
    (&(const qd_pattern){.kind = QD_MATCH_OP, .capture = (name), .op = (op_name), .inputs = {__VA_ARGS__}})
#define QD_ETC (&qd_pattern_etc)

typedef struct qd_match {
    qd_value *values[QD_CAPTURES];
    qd_node *nodes[QD_MATCH_NODES]; /* The root first. */
    size_t node_count;
} qd_match;

typedef struct qd_rule {
    const qd_pattern *pattern;
    /* Builds the new node for the root's output; or, having built nothing, declines with NULL. */
    qd_value *(*replace)(const qd_builder *builder, const qd_match *match);
} qd_rule;

/* Applies to each node, in order, the first rule that matches and does not decline. It leaves the graph pruned. */
void qd_rewrite(qd_graph *graph, const qd_rule *rules, size_t count);

/* The number in a float32 constant of rank 0, or in a list of one. */
bool qd_value_is_number(const qd_value *value, float *number);

/* A list of operators, for qd_node_is_among. */
#define QD_OPS(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline bool qd_node_is_among(const qd_node *node, const char *const *ops)
{
    while (*ops && !qd_node_is(node, *ops))
        ops++;
    return *ops != NULL;
}

#endif
