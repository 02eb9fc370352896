#include <math.h>

#include "engine/passes/conv_folds.h"
#include "graph/attr.h"

enum {
    GAINS = 1,
    BIASES,
    MEANS,
    VARIANCES,
};

/* The elements of a float32 constant of `count` of them; else NULL. */
static float *floats_of(const qd_value *value, size_t count)
{
    const qd_tensor *tensor = qd_value_constant(value);
    return tensor && tensor->dtype == QD_F32 && qd_tensor_count(tensor) == count ? tensor->data : NULL;
}

/* A float32 constant whose elements are still to be written. */
static qd_value *build_floats(qd_node *node, const char *role, const qd_shape *shape)
{
    qd_builder b = qd_builder_before(node);
    return qd_build_blank(&b, role, QD_F32, *shape);
}

bool qd_batch_norm_terms(qd_node *node, qd_channel_terms *terms)
{
    if (!qd_node_is(node, "BatchNormalization") || node->output_count != 1 ||
        qd_attr_int(node, "training_mode", 0) != 0)
        return false;
    size_t count = qd_tensor_count(&node->inputs[GAINS]->constant);
    const float *in[VARIANCES + 1];
    for (size_t slot = GAINS; slot <= VARIANCES; slot++) {
        in[slot] = floats_of(node->inputs[slot], count);
        if (!in[slot])
            return false;
    }
    terms->gains = build_floats(node, "gains", &QD_SHAPE((int64_t)count));
    terms->shifts = build_floats(node, "shifts", &QD_SHAPE((int64_t)count));
    if (!terms->gains || !terms->shifts)
        return false;
    double epsilon = qd_attr_float(node, "epsilon", 1e-5F);
    for (size_t i = 0; i < count; i++) {
        double gain = in[GAINS][i] / sqrt(in[VARIANCES][i] + epsilon);
        ((float *)terms->gains->constant.data)[i] = (float)gain;
        ((float *)terms->shifts->constant.data)[i] = (float)(in[BIASES][i] - in[MEANS][i] * gain);
    }
    return true;
}

/* A convolution whose weights have a known shape, and whose bias is absent or a float32 constant. */
typedef struct layer {
    qd_node *node;
    qd_shape weights;
    bool is_transposed;
    size_t groups;
    size_t channels; /* Of its output. */
} layer;

static bool find_layer(qd_node *node, layer *conv)
{
    bool is_transposed = qd_node_is(node, "ConvTranspose");
    if (!is_transposed && !qd_node_is(node, "Conv"))
        return false;
    const qd_node *dequantize = qd_value_made_by(node->inputs[1], "DequantizeLinear");
    const qd_tensor *weights = qd_value_constant(dequantize ? dequantize->inputs[0] : node->inputs[1]);
    int64_t groups = qd_attr_int(node, "group", 1);
    if (!weights || weights->shape.rank < 3 || qd_tensor_count(weights) == 0 || groups < 1 ||
        weights->shape.dims[0] % groups != 0)
        return false;
    int64_t channels = is_transposed ? weights->shape.dims[1] * groups : weights->shape.dims[0];
    *conv = (layer){node, weights->shape, is_transposed, (size_t)groups, (size_t)channels};
    return !qd_node_input(node, 2) || floats_of(node->inputs[2], conv->channels);
}

/* Whether the value is a float32 constant that, broadcast over the layer's output, varies only by channel. */
static bool is_by_channel(const layer *conv, const qd_value *value)
{
    const qd_shape *shape = &value->constant.shape;
    int channel_axis = shape->rank - conv->weights.rank + 1;
    if (shape->rank > conv->weights.rank)
        return false;
    return floats_of(value, 1) || (floats_of(value, conv->channels) && channel_axis >= 0 &&
                                   (size_t)shape->dims[channel_axis] == conv->channels);
}

static float term_at(const qd_value *term, size_t channel, float fallback)
{
    if (!term)
        return fallback;
    return ((const float *)term->constant.data)[qd_tensor_count(&term->constant) > 1 ? channel : 0];
}

static void scale_weights(const layer *conv, const qd_value *gains)
{
    qd_value *scaled = build_floats(conv->node, "weights", &conv->weights);
    if (!scaled)
        return;
    const float *from = conv->node->inputs[1]->constant.data;
    float *to = scaled->constant.data;
    size_t rows = (size_t)conv->weights.dims[0];
    size_t columns = (size_t)conv->weights.dims[1];
    size_t taps = qd_shape_product(&conv->weights, 2, conv->weights.rank);
    for (size_t row = 0; row < rows; row++) {
        size_t first_channel = conv->is_transposed ? row / (rows / conv->groups) * columns : row;
        for (size_t column = 0; column < columns; column++) {
            float gain = term_at(gains, first_channel + (conv->is_transposed ? column : 0), 1);
            for (size_t tap = 0; tap < taps; tap++)
                *to++ = *from++ * gain;
        }
    }
    qd_node_set_input(conv->node, 1, scaled);
}

static void update_bias(const layer *conv, const qd_channel_terms *terms)
{
    qd_value *bias = build_floats(conv->node, "bias", &QD_SHAPE((int64_t)conv->channels));
    if (!bias)
        return;
    const qd_value *old = qd_node_input(conv->node, 2);
    for (size_t i = 0; i < conv->channels; i++)
        ((float *)bias->constant.data)[i] =
            term_at(old, i, 0) * term_at(terms->gains, i, 1) + term_at(terms->shifts, i, 0);
    qd_node_set_input(conv->node, 2, bias);
}

/* What the follower does to the layer's output; either term may stay NULL. */
static bool find_terms(const layer *conv, qd_node *follower, qd_channel_terms *terms)
{
    const qd_value *output = conv->node->outputs[0];
    if (!qd_node_is(follower, "Mul") && !qd_node_is(follower, "Add"))
        return follower->inputs[0] == output && qd_batch_norm_terms(follower, terms) &&
               floats_of(terms->gains, conv->channels);
    qd_value *term = follower->inputs[follower->inputs[0] == output];
    *(qd_node_is(follower, "Mul") ? &terms->gains : &terms->shifts) = term;
    return is_by_channel(conv, term);
}

static bool fold_follower(const layer *conv)
{
    qd_node *follower = qd_value_sole_reader(conv->node->outputs[0]);
    qd_channel_terms terms = {0};
    if (!follower || !find_terms(conv, follower, &terms))
        return false;
    if (terms.gains) {
        if (conv->node->inputs[1]->constant.dtype != QD_F32 || !qd_tensor_is_finite(&terms.gains->constant))
            return false;
        scale_weights(conv, terms.gains);
    }
    if (terms.shifts || qd_node_input(conv->node, 2))
        update_bias(conv, &terms);
    qd_value *result = follower->outputs[0];
    qd_node_remove(follower);
    qd_node_set_output(conv->node, 0, result);
    return true;
}

void qd_fold_channel_terms(qd_graph *graph)
{
    /* Not QD_EACH_NODE: the next node is the likeliest to be removed. */
    for (qd_node *node = graph->first; node; node = node->next) {
        layer conv;
        for (bool goes_on = find_layer(node, &conv); goes_on && !graph->arena.failed;)
            goes_on = fold_follower(&conv);
    }
    qd_graph_prune(graph);
}
