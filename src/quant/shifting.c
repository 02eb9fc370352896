#include "quant/shifting.h"

#include "engine/passes/qdq.h"
#include "graph/attr.h"
#include "graph/build.h"
#include "quant/rescale.h"

/* Of the input's energy, that must lie in its means. */
static const double worthwhile_share = 0.2;

/* Where a vector is added, or can be. */
typedef struct addend {
    qd_node *node; /* NULL for nowhere. */
    size_t slot;
} addend;

static addend addend_of_sum(qd_node *node, size_t count)
{
    for (size_t slot = 0; qd_node_is(node, "Add") && slot < 2; slot++)
        if (qd_is_channel_vector(node->inputs[slot], count))
            return (addend){node, slot};
    return (addend){0};
}

static addend addend_before(const qd_subject *subject)
{
    size_t count = subject->channels->count;
    const qd_value *value = qd_behind_reshapes(subject->value);
    qd_node *node = value->producer;
    if (!qd_has_at_most_readers(subject->value, subject->readers.count))
        return (addend){0};
    if (!qd_node_is(node, "LayerNormalization"))
        return addend_of_sum(node, count);
    bool fits = node->outputs[0] == value && qd_is_channel_vector(node->inputs[1], count) &&
                (!qd_node_input(node, 2) || qd_is_channel_vector(node->inputs[2], count));
    return (addend){fits ? node : NULL, 2};
}

/* The layer's output gets a new name, and a sum takes its old one. */
static addend append_sum(qd_layer *layer, qd_node *node)
{
    qd_value *output = node->outputs[0];
    qd_builder b = qd_builder_after(node->graph, output);
    qd_node *sum = qd_node_create(node->graph, "Add", 2, 1, b.before);
    qd_value *product = qd_build_value(&b, "centred");
    if (!sum || !product)
        return (addend){0};
    qd_node_set_output(sum, 0, product);
    qd_value_supersede(output, product);
    qd_node_set_input(sum, 0, product);
    product->dtype = output->dtype;
    product->rank = output->rank;
    layer->output_id = product->id;
    return (addend){sum, 1};
}

static addend addend_after(qd_layer *layer, qd_node *node, size_t columns)
{
    if (qd_layer_bias(node, layer->kind))
        return (addend){node, 2};
    addend found = addend_of_sum(qd_sole_element_reader(node->outputs[0]), columns);
    return found.node ? found : append_sum(layer, node);
}

static bool is_worthwhile(const qd_channels *channels)
{
    qd_range before = {0, 0};
    qd_range after = {0, 0};
    double in_means = 0;
    double energy = 0;
    for (size_t k = 0; k < channels->count; k++) {
        qd_range range = qd_channel_range(&channels->items[k]);
        float mean = (float)qd_channel_mean(channels, k);
        before = qd_range_union(before, range);
        after = qd_range_union(after, (qd_range){range.low - mean, range.high - mean});
        in_means += (double)mean * mean;
        energy += channels->items[k].energy / channels->rows;
    }
    return in_means > worthwhile_share * energy && after.high - after.low < before.high - before.low;
}

static void add_product(float *bias, const qd_weight_view *view, const float *means, float alpha)
{
    const float *weights = view->tensor->data;
    for (size_t column = 0; column < view->columns; column++) {
        double sum = 0;
        for (size_t k = 0; k < view->depth; k++)
            sum += (double)means[k] * weights[column * view->column_stride + k * view->depth_stride];
        bias[column] += (float)(alpha * sum);
    }
}

static void compensate(const qd_graph *model, qd_layer *layer, const float *means)
{
    qd_node *node = qd_layer_node(layer, model);
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    addend after = addend_after(layer, node, view.columns);
    float *bias = after.node ? qd_edit_vector(after.node, after.slot, view.columns) : NULL;
    if (bias)
        add_product(bias, &view, means, qd_attr_float(node, "alpha", 1));
}

static void centre_channel(qd_channel *channel, float mean)
{
    for (size_t fold = 0; fold < QD_FOLDS; fold++) {
        channel->extremes[fold].low -= mean;
        channel->extremes[fold].high -= mean;
    }
    channel->energy = fmax(channel->energy - mean * channel->sum, 0);
    channel->sum = 0;
}

static void shift(const qd_graph *model, const qd_subject *subject, addend before)
{
    qd_channels *channels = subject->channels;
    float *means = QD_ARENA_NEW(&subject->graph->arena, float, channels->count);
    float *bias = qd_edit_vector(before.node, before.slot, channels->count);
    if (!means || !bias)
        return;
    for (size_t k = 0; k < channels->count; k++) {
        means[k] = (float)qd_channel_mean(channels, k);
        bias[k] -= means[k];
        centre_channel(&channels->items[k], means[k]);
    }
    for (size_t i = 0; i < subject->readers.count; i++)
        compensate(model, subject->readers.items[i], means);
}

qd_status qd_shift(const qd_survey *survey, qd_error *err)
{
    for (size_t i = 0; i < survey->subjects.count; i++) {
        const qd_subject *subject = survey->subjects.items[i];
        if (subject->is_image || subject->feeds == 0 || subject->readers.count == 0)
            continue;
        addend before = addend_before(subject);
        if (before.node && is_worthwhile(subject->channels))
            shift(survey->model, subject, before);
        QD_TRY(qd_graph_status(survey->model, err));
    }
    return QD_OK;
}
