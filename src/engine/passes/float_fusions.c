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

#define TIMES_X(factor) QD_OP("Mul", factor, QD_ANY(X))

static void fuse_layer_norm(qd_graph *graph, const qd_pattern *square)
{
    const qd_pattern *mean = QD_OP_AS(MEAN, "ReduceMean", QD_ANY(X), QD_ETC);
    const qd_pattern *centred = QD_OP_AS(CENTRED, "Sub", QD_ANY(X), mean);
    const qd_pattern *variance = QD_OP_AS(VARIANCE, "ReduceMean", square, QD_ETC);
    const qd_pattern *deviation = QD_OP("Sqrt", QD_OP("Add", variance, QD_CONSTANT(EPSILON)));
    const qd_pattern *scaled = QD_OP("Mul", QD_OP("Div", centred, deviation), QD_CONSTANT(GAINS));
    qd_rewrite(graph, &(qd_rule){QD_OP("Add", scaled, QD_CONSTANT(BIASES)), emit_layer_norm}, 1);
}

static void fuse_rms_norm(qd_graph *graph)
{
    const qd_pattern *square = QD_OP("Pow", QD_ANY(X), QD_NUMBER(2));
    const qd_pattern *mean = QD_OP_AS(VARIANCE, "ReduceMean", square, QD_ETC);
    const qd_pattern *root = QD_OP("Sqrt", QD_OP("Add", mean, QD_CONSTANT(EPSILON)));
    const qd_pattern *inverses[] = {QD_OP("Reciprocal", root), QD_OP("Div", QD_NUMBER(1), root)};
    for (size_t i = 0; i < QD_COUNT(inverses); i++)
        qd_rewrite(graph, &(qd_rule){QD_OP("Mul", TIMES_X(inverses[i]), QD_CONSTANT(GAINS)), emit_rms_norm}, 1);
}

/* Half of x times the rule's pattern, multiplied in each order. */
static void fuse_half_x_times(qd_graph *graph, qd_rule sum)
{
    const qd_pattern *half = QD_NUMBER(0.5);
    const qd_rule rules[] = {
        {QD_OP("Mul", TIMES_X(sum.pattern), half), sum.replace},
        {QD_OP("Mul", sum.pattern, TIMES_X(half)), sum.replace},
        {TIMES_X(QD_OP("Mul", sum.pattern, half)), sum.replace},
    };
    qd_rewrite(graph, rules, QD_COUNT(rules));
}

static void fuse_gelu(qd_graph *graph)
{
    const qd_pattern *arguments[] = {QD_OP("Div", QD_ANY(X), QD_NUMBER(M_SQRT2)), TIMES_X(QD_NUMBER(M_SQRT1_2))};
    for (size_t i = 0; i < QD_COUNT(arguments); i++)
        fuse_half_x_times(graph, (qd_rule){QD_OP("Add", QD_OP("Erf", arguments[i]), QD_NUMBER(1)), emit_gelu});
}

static void fuse_tanh_gelu(qd_graph *graph)
{
    const qd_pattern *factor = QD_NUMBER(0.044715);
    const qd_pattern *cubics[] = {
        QD_OP("Mul", QD_OP("Pow", QD_ANY(X), QD_NUMBER(3)), factor),
        QD_OP("Mul", TIMES_X(TIMES_X(QD_ANY(X))), factor),
        TIMES_X(TIMES_X(TIMES_X(factor))),
    };
    for (size_t i = 0; i < QD_COUNT(cubics); i++) {
        const qd_pattern *argument = QD_OP("Mul", QD_OP("Add", cubics[i], QD_ANY(X)), QD_NUMBER(M_2_SQRTPI / M_SQRT2));
        fuse_half_x_times(graph, (qd_rule){QD_OP("Add", QD_OP("Tanh", argument), QD_CONSTANT(NUMBER)), emit_tanh_gelu});
    }
}

static void fuse_gates(qd_graph *graph)
{
    const qd_pattern *six = QD_NUMBER(6);
    const qd_pattern *clipped = QD_OP_AS(GATE, "Clip", QD_OP("Add", QD_ANY(X), QD_NUMBER(3)), QD_NUMBER(0), six);
    const qd_rule rules[] = {
        {TIMES_X(QD_OP("Sigmoid", QD_ANY(X))), emit_self_gate},
        {TIMES_X(QD_OP("Sigmoid", TIMES_X(QD_CONSTANT(NUMBER)))), emit_self_gate},
        {TIMES_X(QD_OP_AS(GATE, "HardSigmoid", QD_ANY(X))), emit_hard_swish},
        {QD_OP("Div", TIMES_X(clipped), six), emit_hard_swish},
        {TIMES_X(QD_OP("Div", clipped, six)), emit_hard_swish},
    };
    qd_rewrite(graph, rules, QD_COUNT(rules));
}

void qd_fuse_float_patterns(qd_graph *graph)
{
    qd_fold_pads(graph);
    qd_fold_channel_terms(graph);
    fuse_layer_norm(graph, QD_OP("Pow", QD_ANY(CENTRED), QD_NUMBER(2)));
    fuse_layer_norm(graph, QD_OP("Mul", QD_ANY(CENTRED), QD_ANY(CENTRED)));
    fuse_rms_norm(graph);
    fuse_gelu(graph);
    fuse_tanh_gelu(graph);
    fuse_gates(graph);
}
