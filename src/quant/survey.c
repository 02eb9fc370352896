#include "quant/survey.h"

#include <math.h>

#include "base/numbers.h"
#include "graph/attr.h"
#include "quant/taps.h"

enum {
    /* Channels differ so steadily that a few samples show it. */
    SURVEYED_FEEDS = 32,
    /* Sums are made in float32, which vectorises, but over no more rows than this. */
    ROWS_PER_SUM = 256,
    CHANNELS_PER_SUM = 64,
};

static bool is_surveyed(const qd_layer *layer, const qd_node *node)
{
    bool rounds_input = layer->precision == QD_PRECISION_INT8 || layer->precision == QD_PRECISION_INT8_DYNAMIC;
    bool sums_channels = layer->kind == QD_LAYER_CONV || layer->kind == QD_LAYER_DENSE;
    return rounds_input && sums_channels && !qd_attr_int(node, "transA", 0) && !layer->shares_weights;
}

bool qd_needs_survey(const qd_plan *plan, const qd_graph *graph)
{
    for (size_t i = 0; i < plan->layers.count; i++)
        if (is_surveyed(&plan->layers.items[i], qd_layer_node(&plan->layers.items[i], graph)))
            return true;
    return false;
}

static void add_block(qd_channels *channels, const float *values, size_t rows, size_t first)
{
    size_t count = QD_MIN((size_t)CHANNELS_PER_SUM, channels->count - first);
    float lows[CHANNELS_PER_SUM] = {0};
    float highs[CHANNELS_PER_SUM] = {0};
    float sums[CHANNELS_PER_SUM] = {0};
    float energies[CHANNELS_PER_SUM] = {0};
    for (size_t row = 0; row < rows; row++) {
        const float *line = values + row * channels->count + first;
        for (size_t k = 0; k < count; k++) {
            float x = fabsf(line[k]) < INFINITY ? line[k] : 0;
            lows[k] = QD_MIN(lows[k], x);
            highs[k] = QD_MAX(highs[k], x);
            sums[k] += x;
            energies[k] += x * x;
        }
    }
    for (size_t k = 0; k < count; k++) {
        qd_channel *channel = &channels->items[first + k];
        channel->low = fminf(channel->low, lows[k]);
        channel->high = fmaxf(channel->high, highs[k]);
        channel->sum += sums[k];
        channel->energy += energies[k];
    }
}

static void add_rows(void *context, size_t index, const qd_tensor *const *tensors)
{
    qd_channels *channels = ((qd_plan *)context)->layers.items[index].input;
    const float *values = tensors[0]->data;
    size_t rows = tensors[0]->dtype == QD_F32 ? qd_tensor_count(tensors[0]) / channels->count : 0;
    for (size_t row = 0; row < rows; row += ROWS_PER_SUM)
        for (size_t first = 0; first < channels->count; first += CHANNELS_PER_SUM)
            add_block(channels, values + row * channels->count, QD_MIN((size_t)ROWS_PER_SUM, rows - row), first);
    channels->rows += (double)rows;
}

static qd_channels *earlier_record(const qd_plan *plan, const qd_graph *graph, const qd_layer *layer, size_t count)
{
    for (const qd_layer *other = plan->layers.items; other < layer; other++)
        if (other->input && other->kind == layer->kind && other->input->count == count &&
            qd_layer_node(other, graph)->inputs[0] == qd_layer_node(layer, graph)->inputs[0])
            return other->input;
    return NULL;
}

static void tap_input(qd_plan *plan, qd_graph *graph, size_t index)
{
    qd_layer *layer = &plan->layers.items[index];
    const qd_node *node = qd_layer_node(layer, graph);
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    size_t count = view.depth * view.groups;
    layer->input = earlier_record(plan, graph, layer, count);
    if (layer->input)
        return;
    layer->input = qd_arena_alloc(&plan->arena, sizeof(qd_channels) + count * sizeof(qd_channel), 1);
    if (!layer->input)
        return;
    layer->input->count = count;
    if (layer->kind == QD_LAYER_CONV)
        qd_tap_image(node->graph, index, node->inputs[0]);
    else
        qd_tap(node->graph, index, node->inputs[0]);
}

qd_status qd_survey_inputs(qd_workshop *shop, const qd_graph *graph, const qd_samples *samples, qd_plan *plan,
                           qd_error *err)
{
    qd_graph *tapped;
    QD_TRY(qd_graph_clone(graph, &tapped, err));
    for (size_t i = 0; i < plan->layers.count; i++)
        if (is_surveyed(&plan->layers.items[i], qd_layer_node(&plan->layers.items[i], graph)))
            tap_input(plan, tapped, i);
    qd_samples few = qd_samples_at_most(*samples, SURVEYED_FEEDS);
    QD_TRY(qd_watch(shop, tapped, &few, add_rows, plan, err));
    for (size_t i = 0; i < plan->layers.count; i++)
        if (plan->layers.items[i].input && plan->layers.items[i].input->rows == 0)
            plan->layers.items[i].input = NULL;
    return qd_arena_status(&plan->arena, err);
}
