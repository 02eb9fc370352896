#include "base/numbers.h"
#include "engine/ahead_of_time.h"
#include "graph/attr.h"
#include "graph/pattern.h"

enum {
    X = 1,
    FLAT,
};

/* Raising the opset wraps an old Softmax like this, which is needless if its axis was the last one anyway. */
static qd_value *unwrap_softmax(const qd_builder *b, const qd_match *match)
{
    const qd_node *softmax = match->nodes[1];
    const qd_node *shape = match->nodes[0]->inputs[1]->producer;
    int64_t axis = qd_attr_int(match->values[FLAT]->producer, "axis", 1);
    int rank = match->values[X]->rank;
    if (rank < 1 || axis != rank - 1 || qd_attr_int(softmax, "axis", -1) != -1 || shape->attrs)
        return NULL;
    qd_node *plain = QD_BUILD_NODE(b, softmax->op, match->values[X]);
    qd_attr_set_int(plain, "axis", -1);
    if (plain)
        plain->name = softmax->name;
    return qd_node_output(plain, 0);
}

#define WRAPPED(op) QD_OP("Reshape", QD_OP(op, QD_OP_AS(FLAT, "Flatten", QD_ANY(X))), QD_OP("Shape", QD_ANY(X)))

static const qd_rule rules[] = {
    {WRAPPED("Softmax"), unwrap_softmax},
    {WRAPPED("LogSoftmax"), unwrap_softmax},
};

static bool changes_nothing(const qd_node *node)
{
    if (qd_node_is(node, "Cast"))
        return node->inputs[0]->dtype != QD_UNTYPED && node->inputs[0]->dtype == qd_attr_int(node, "to", 0);
    return qd_node_is(node, "Identity") || (qd_node_is(node, "Sum") && node->input_count == 1);
}

void qd_simplify(qd_graph *graph)
{
    QD_EACH_NODE(node, graph)
        if (changes_nothing(node))
            qd_value_redirect(node->outputs[0], node->inputs[0]);
    qd_rewrite(graph, rules, QD_COUNT(rules));
}
