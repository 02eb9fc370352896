#include "quant/rescale.h"

#include "graph/build.h"
#include "quant/carriers.h"
#include "quant/survey.h"

bool qd_is_channel_vector(const qd_value *value, size_t count)
{
    const qd_tensor *tensor = qd_value_constant(value);
    return tensor && tensor->dtype == QD_F32 && tensor->shape.rank > 0 && qd_tensor_count(tensor) == count &&
           (size_t)tensor->shape.dims[tensor->shape.rank - 1] == count;
}

float *qd_edit_vector(qd_node *node, size_t slot, size_t count)
{
    const qd_value *old = qd_node_input(node, slot);
    const void *elements = old ? old->constant.data : QD_ARENA_NEW(&node->graph->arena, float, count);
    qd_shape shape = old ? old->constant.shape : QD_SHAPE((int64_t)count);
    qd_builder b = qd_builder_before(node);
    qd_value *copy = elements ? qd_build_constant(&b, "by_channel", QD_F32, shape, elements) : NULL;
    if (!copy)
        return NULL;
    qd_node_set_input(node, slot, copy);
    return copy->constant.data;
}

void qd_divide_vector(qd_node *node, size_t slot, const float *divisors, size_t count)
{
    float *elements = qd_edit_vector(node, slot, count);
    for (size_t k = 0; elements && k < count; k++)
        elements[k] /= divisors[k];
}

const qd_layer *qd_scalable_maker(const qd_plan *plan, const qd_graph *model, const qd_value *value)
{
    for (const qd_layer *layer = plan->layers.items; layer < plan->layers.items + plan->layers.count; layer++) {
        if (layer->output_id != value->id || qd_layer_output(layer, model) != value)
            continue;
        bool has_odd_bias = qd_node_input(value->producer, 2) && !qd_layer_bias(value->producer, layer->kind);
        return qd_rounds_channels(layer, model) && !layer->shares_weights && !has_odd_bias ? layer : NULL;
    }
    return NULL;
}

/* The weights may lie in the mapped file, or be shared with a copy of the graph, so they are replaced. */
static qd_status edit_weights(qd_node *node, const qd_weight_view *view, float **weights, qd_error *err)
{
    qd_tensor copy;
    QD_TRY(qd_tensor_copy(view->tensor, &copy, err));
    qd_buffer_evict(view->tensor->buffer, view->tensor->data, qd_tensor_bytes(view->tensor));
    *weights = copy.data;
    qd_value_set_constant(node->inputs[view->slot], &copy);
    return QD_OK;
}

static void multiply_run(float *run, size_t count, float factor)
{
    for (size_t i = 0; i < count; i++)
        run[i] *= factor;
}

qd_status qd_divide_columns(qd_node *node, qd_layer_kind kind, const float *divisors, qd_error *err)
{
    qd_weight_view view = qd_layer_weights(node, kind);
    float *weights;
    QD_TRY(edit_weights(node, &view, &weights, err));
    for (size_t column = 0; view.axis == 0 && column < view.columns; column++)
        multiply_run(weights + column * view.column_stride, view.column_stride, 1 / divisors[column]);
    for (size_t k = 0; view.axis != 0 && k < view.depth; k++)
        for (size_t column = 0; column < view.columns; column++)
            weights[k * view.depth_stride + column] /= divisors[column];
    if (qd_node_input(node, 2))
        qd_divide_vector(node, 2, divisors, view.columns);
    return qd_graph_status(node->graph, err);
}

qd_status qd_multiply_rows(qd_node *node, qd_layer_kind kind, const float *factors, qd_error *err)
{
    qd_weight_view view = qd_layer_weights(node, kind);
    float *weights;
    QD_TRY(edit_weights(node, &view, &weights, err));
    for (size_t k = 0; view.axis != 0 && k < view.depth; k++)
        multiply_run(weights + k * view.depth_stride, view.columns, factors[k]);
    for (size_t column = 0; view.axis == 0 && column < view.columns; column++) {
        const float *group = factors + column / (view.columns / view.groups) * view.depth;
        for (size_t k = 0; k < view.depth; k++)
            multiply_run(weights + column * view.column_stride + k * view.taps, view.taps, group[k]);
    }
    return QD_OK;
}

bool qd_has_at_most_readers(const qd_value *value, size_t count)
{
    size_t readers = 0;
    QD_EACH_USE(use, value)
        readers += !qd_reads_shapes_only(use->node);
    return readers <= count && !value->is_output;
}

qd_value *qd_behind_reshapes(qd_value *value)
{
    while (qd_only_reshapes(value->producer) && qd_has_at_most_readers(value->producer->inputs[0], 1))
        value = value->producer->inputs[0];
    return value;
}
