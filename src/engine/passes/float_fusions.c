#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "engine/passes/conv_folds.h"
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
    NUMBER,
    GATE,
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

static qd_value *emit_rms_norm(const qd_builder *b, const qd_match *match)
{
    qd_value *const *v = match->values;
    float epsilon;
    if (v[X]->rank < 1 || !reduces_last_axis(v[VARIANCE]->producer, v[X]->rank) ||
        !qd_value_is_number(v[EPSILON], &epsilon) || !is_vector(v[GAINS]))
        return NULL;
    qd_node *norm = QD_BUILD_NODE(b, "RMSNormalization", v[X], v[GAINS]);
    qd_attr_set_float(norm, "epsilon", epsilon);
    return qd_node_output(norm, 0);
}

static qd_value *emit_gelu(const qd_builder *b, const qd_match *match)
{
    /* Its constants may be lists of one, which would give a scalar an axis. */
    return match->values[X]->rank == 0 ? NULL : QD_BUILD(b, "Gelu", match->values[X]);
}

/* Whether the value is one float32 number that gives `x` no more axes by broadcasting. */
static bool is_lone_number(const qd_value *value, const qd_value *x, float *number)
{
    const qd_tensor *tensor = &value->constant;
    if (tensor->dtype != QD_F32 || qd_tensor_count(tensor) != 1 || tensor->shape.rank > QD_MAX(x->rank, 0))
        return false;
    *number = *(const float *)tensor->data;
    return true;
}

static qd_value *emit_tanh_gelu(const qd_builder *b, const qd_match *match)
{
    float one;
    if (match->values[X]->rank == 0 || !is_lone_number(match->values[NUMBER], match->values[X], &one) || one != 1)
        return NULL;
    qd_node *gelu = QD_BUILD_NODE(b, "Gelu", match->values[X]);
    qd_attr_set_string(gelu, "approximate", "tanh");
    return qd_node_output(gelu, 0);
}

static qd_value *emit_self_gate(const qd_builder *b, const qd_match *match)
{
    qd_value *const *v = match->values;
    float factor = 1;
    if (v[NUMBER] && !is_lone_number(v[NUMBER], v[X], &factor))
        return NULL;
    qd_node *gate = QD_BUILD_NODE(b, "com.microsoft:QuickGelu", v[X]);
    qd_attr_set_float(gate, "alpha", factor);
    return qd_node_output(gate, 0);
}

static qd_value *emit_hard_swish(const qd_builder *b, const qd_match *match)
{
    const qd_node *gate = match->values[GATE]->producer;
    bool is_hard_swish =
        qd_node_is(gate, "Clip") || (fabsf(qd_attr_float(gate, "alpha", 0) * 6 - 1) <= 2 * FLT_EPSILON &&
                                     qd_attr_float(gate, "beta", 0.5F) == 0.5F);
    return is_hard_swish && match->values[X]->rank != 0 ? QD_BUILD(b, "HardSwish", match->values[X]) : NULL;
}

#define CENTRED_X QD_OP_AS(CENTRED, "Sub", QD_ANY(X), QD_OP_AS(MEAN, "ReduceMean", QD_ANY(X), QD_ETC))
#define DEVIATION(square) \
    QD_OP("Sqrt", QD_OP("Add", QD_OP_AS(VARIANCE, "ReduceMean", square, QD_ETC), QD_CONSTANT(EPSILON)))
#define LAYER_NORM(square) \
    QD_OP("Add", QD_OP("Mul", QD_OP("Div", CENTRED_X, DEVIATION(square)), QD_CONSTANT(GAINS)), QD_CONSTANT(BIASES))

#define ROOT_MEAN_SQUARE DEVIATION(QD_OP("Pow", QD_ANY(X), QD_NUMBER(2)))
#define RMS_NORM(normalized) QD_OP("Mul", normalized, QD_CONSTANT(GAINS))

/* Half of x times `sum`, multiplied in each order. */
#define HALF_X_TIMES(sum, emit)                                                 \
    RULE(QD_OP("Mul", QD_OP("Mul", sum, QD_ANY(X)), QD_NUMBER(0.5)), emit),     \
        RULE(QD_OP("Mul", sum, QD_OP("Mul", QD_ANY(X), QD_NUMBER(0.5))), emit), \
        RULE(QD_OP("Mul", QD_OP("Mul", sum, QD_NUMBER(0.5)), QD_ANY(X)), emit)
#define RULE(pattern, emit) \
    {                       \
        pattern, emit       \
    }
#define TIMES_X(factor) QD_OP("Mul", factor, QD_ANY(X))

#define GELU_RULES(argument) HALF_X_TIMES(QD_OP("Add", QD_OP("Erf", argument), QD_NUMBER(1)), emit_gelu)

#define CUBIC_FACTOR QD_NUMBER(0.044715)
#define TANH_OF(cubic) QD_OP("Tanh", QD_OP("Mul", QD_OP("Add", cubic, QD_ANY(X)), QD_NUMBER(M_2_SQRTPI / M_SQRT2)))
#define TANH_GELU_RULES(cubic) HALF_X_TIMES(QD_OP("Add", TANH_OF(cubic), QD_CONSTANT(NUMBER)), emit_tanh_gelu)

#define RELU6_OF_X_PLUS_3 QD_OP_AS(GATE, "Clip", QD_OP("Add", QD_ANY(X), QD_NUMBER(3)), QD_NUMBER(0), QD_NUMBER(6))

static const qd_rule rules[] = {
    {LAYER_NORM(QD_OP("Pow", QD_ANY(CENTRED), QD_NUMBER(2))), emit_layer_norm},
    {LAYER_NORM(QD_OP("Mul", QD_ANY(CENTRED), QD_ANY(CENTRED))), emit_layer_norm},
    {RMS_NORM(TIMES_X(QD_OP("Reciprocal", ROOT_MEAN_SQUARE))), emit_rms_norm},
    {RMS_NORM(TIMES_X(QD_OP("Div", QD_NUMBER(1), ROOT_MEAN_SQUARE))), emit_rms_norm},
    GELU_RULES(QD_OP("Div", QD_ANY(X), QD_NUMBER(M_SQRT2))),
    GELU_RULES(QD_OP("Mul", QD_ANY(X), QD_NUMBER(M_SQRT1_2))),
    TANH_GELU_RULES(QD_OP("Mul", QD_OP("Pow", QD_ANY(X), QD_NUMBER(3)), CUBIC_FACTOR)),
    TANH_GELU_RULES(QD_OP("Mul", TIMES_X(TIMES_X(QD_ANY(X))), CUBIC_FACTOR)),
    TANH_GELU_RULES(TIMES_X(TIMES_X(TIMES_X(CUBIC_FACTOR)))),
    {TIMES_X(QD_OP("Sigmoid", QD_ANY(X))), emit_self_gate},
    {TIMES_X(QD_OP("Sigmoid", TIMES_X(QD_CONSTANT(NUMBER)))), emit_self_gate},
    {TIMES_X(QD_OP_AS(GATE, "HardSigmoid", QD_ANY(X))), emit_hard_swish},
    {QD_OP("Div", TIMES_X(RELU6_OF_X_PLUS_3), QD_NUMBER(6)), emit_hard_swish},
    {TIMES_X(QD_OP("Div", RELU6_OF_X_PLUS_3, QD_NUMBER(6))), emit_hard_swish},
};

void qd_fuse_float_patterns(qd_graph *graph)
{
    qd_fold_pads(graph);
    qd_fold_channel_terms(graph);
    qd_rewrite(graph, rules, QD_COUNT(rules));
}
