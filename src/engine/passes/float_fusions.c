#include <math.h>

#include "base/numbers.h"
#include "engine/passes/passes.h"
#include "graph/attr.h"
#include "graph/pattern.h"

enum {
    X = 1,
    MEAN,
    CENTRED,
    VARIANCE,
    EPSILON,
    GAINS,
    BIASES,
};

static bool reduces_last_axis(const qd_node *mean, int rank)
{
    const qd_tensor *axes = qd_value_constant(qd_node_input(mean, 1));
    if (!axes || qd_tensor_count(axes) != 1 || qd_attr_int(mean, "keepdims", 1) != 1)
        return false;
    return qd_tensor_int(axes, 0) == -1 || (rank > 0 && qd_tensor_int(axes, 0) == rank - 1);
}

static bool is_vector(const qd_value *value)
{
    return value->constant.dtype == QD_F32 && value->constant.shape.rank == 1;
}

static qd_value *emit_layer_norm(const qd_builder *b, const qd_match *match)
{
    qd_value *const *v = match->values;
    float epsilon;
    if (!reduces_last_axis(v[MEAN]->producer, v[X]->rank) || !reduces_last_axis(v[VARIANCE]->producer, v[X]->rank) ||
        !qd_value_is_number(v[EPSILON], &epsilon) || !is_vector(v[GAINS]) || !is_vector(v[BIASES]))
        return NULL;
    qd_node *norm = QD_BUILD_NODE(b, "LayerNormalization", v[X], v[GAINS], v[BIASES]);
    qd_attr_set_float(norm, "epsilon", epsilon);
    return qd_node_output(norm, 0);
}

static qd_value *emit_gelu(const qd_builder *b, const qd_match *match)
{
    /* Its constants may be lists of one, which would give a scalar an axis. */
    return match->values[X]->rank == 0 ? NULL : QD_BUILD(b, "Gelu", match->values[X]);
}

#define CENTRED_X QD_OP_AS(CENTRED, "Sub", QD_ANY(X), QD_OP_AS(MEAN, "ReduceMean", QD_ANY(X), QD_ETC))
#define DEVIATION(square) \
    QD_OP("Sqrt", QD_OP("Add", QD_OP_AS(VARIANCE, "ReduceMean", square, QD_ETC), QD_CONSTANT(EPSILON)))
#define LAYER_NORM(square) \
    QD_OP("Add", QD_OP("Mul", QD_OP("Div", CENTRED_X, DEVIATION(square)), QD_CONSTANT(GAINS)), QD_CONSTANT(BIASES))

#define ONE_PLUS_ERF(argument) QD_OP("Add", QD_OP("Erf", argument), QD_NUMBER(1))
#define GELU_RULES(argument)                                                                        \
    {QD_OP("Mul", QD_OP("Mul", ONE_PLUS_ERF(argument), QD_ANY(X)), QD_NUMBER(0.5)), emit_gelu},     \
        {QD_OP("Mul", ONE_PLUS_ERF(argument), QD_OP("Mul", QD_ANY(X), QD_NUMBER(0.5))), emit_gelu}, \
    {                                                                                               \
        QD_OP("Mul", QD_OP("Mul", ONE_PLUS_ERF(argument), QD_NUMBER(0.5)), QD_ANY(X)), emit_gelu    \
    }

static const qd_rule rules[] = {
    {LAYER_NORM(QD_OP("Pow", QD_ANY(CENTRED), QD_NUMBER(2))), emit_layer_norm},
    {LAYER_NORM(QD_OP("Mul", QD_ANY(CENTRED), QD_ANY(CENTRED))), emit_layer_norm},
    GELU_RULES(QD_OP("Div", QD_ANY(X), QD_NUMBER(M_SQRT2))),
    GELU_RULES(QD_OP("Mul", QD_ANY(X), QD_NUMBER(M_SQRT1_2))),
};

void qd_fuse_float_patterns(qd_graph *graph)
{
    qd_rewrite(graph, rules, QD_COUNT(rules));
}
