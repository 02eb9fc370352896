/* Folding BatchNormalization into the weights and bias of a Conv. */
#include <math.h>

#include "graph/attr.h"
#include "graph/build.h"
#include "quant/prepare.h"

enum {
    GAINS = 1,
    BIASES,
    MEANS,
    VARIANCES,
};

static const float *vector_of(const qd_value *value, size_t count)
{
    const qd_tensor *tensor = qd_value_constant(value);
    return tensor && tensor->dtype == QD_F32 && qd_tensor_count(tensor) == count ? tensor->data : NULL;
}

static bool can_fold(const qd_node *conv, const qd_node *norm)
{
    const qd_tensor *weights = qd_value_constant(qd_node_input(conv, 1));
    if (!weights || weights->dtype != QD_F32 || weights->shape.rank < 3 ||
        qd_value_sole_reader(conv->outputs[0]) != norm)
        return false;
    size_t filters = (size_t)weights->shape.dims[0];
    for (size_t slot = GAINS; slot <= VARIANCES; slot++)
        if (!vector_of(norm->inputs[slot], filters))
            return false;
    return !qd_node_input(conv, 2) || vector_of(conv->inputs[2], filters);
}

static void fold_numbers(const qd_node *conv, const qd_node *norm, const qd_tensor *weights, const qd_tensor *bias)
{
    size_t filters = qd_tensor_count(bias);
    size_t filter_size = qd_shape_product(&weights->shape, 1, weights->shape.rank);
    const float *old_bias = vector_of(qd_node_input(conv, 2), filters);
    const float *in[VARIANCES + 1];
    for (size_t slot = GAINS; slot <= VARIANCES; slot++)
        in[slot] = norm->inputs[slot]->constant.data;
    double epsilon = qd_attr_float(norm, "epsilon", 1e-5F);

    for (size_t filter = 0; filter < filters; filter++) {
        double gain = in[GAINS][filter] / sqrt(in[VARIANCES][filter] + epsilon);
        double centred = (old_bias ? old_bias[filter] : 0.0) - in[MEANS][filter];
        ((float *)bias->data)[filter] = (float)(centred * gain + in[BIASES][filter]);
        float *row = (float *)weights->data + filter * filter_size;
        for (size_t i = 0; i < filter_size; i++)
            row[i] = (float)(row[i] * gain);
    }
}

static qd_status fold(qd_node *conv, qd_node *norm, qd_error *err)
{
    qd_tensor weights = {0};
    qd_tensor bias = {0};
    qd_status status = qd_tensor_copy(&conv->inputs[1]->constant, &weights, err);
    if (status == QD_OK)
        status = qd_tensor_init(&bias, QD_F32, &QD_SHAPE(weights.shape.dims[0]), err);
    if (status != QD_OK) {
        qd_tensor_deinit(&weights);
        return status;
    }
    fold_numbers(conv, norm, &weights, &bias);

    qd_builder b = qd_builder_before(conv);
    qd_value *result = norm->outputs[0];
    qd_node_set_input(conv, 1, qd_build_tensor(&b, "weights", &weights));
    qd_node_set_input(conv, 2, qd_build_tensor(&b, "bias", &bias));
    qd_node_remove(norm);
    qd_node_set_output(conv, 0, result);
    return qd_graph_status(conv->graph, err);
}

qd_status qd_fold_batch_norms(qd_graph *graph, qd_error *err)
{
    QD_TRY(qd_graph_status(graph, err));
    QD_EACH_NODE(node, graph) {
        qd_node *conv = qd_node_is(node, "BatchNormalization") ? qd_value_made_by(node->inputs[0], "Conv") : NULL;
        if (conv && can_fold(conv, node))
            QD_TRY(fold(conv, node, err));
    }
    qd_graph_prune(graph);
    return QD_OK;
}
