#include "quant/shields.h"

#include "graph/attr.h"
#include "graph/build.h"

static void shield_from_codes(const qd_placement *placement, qd_node *node)
{
    qd_builder b = qd_builder_before(node);
    for (size_t slot = 0; slot < 2; slot++) {
        qd_value *input = qd_node_input(node, slot);
        if (input && input->id < placement->count && placement->sites[input->id].storage == QD_STORED_AS_CODES)
            qd_node_set_input(node, slot, QD_BUILD(&b, "Sum", input));
    }
}

static bool has_fixed_inputs(const qd_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        for (int axis = 0; axis < graph->inputs.items[i].shape.rank; axis++)
            if (graph->inputs.items[i].shape.dims[axis] < 0)
                return false;
    return true;
}

/* ONNX Runtime leaves a product in float if a Relu or Clip follows with no QuantizeLinear after it; or if it can merge
 * an Add that follows into a Gemm with a float bias, which takes a matrix or fixed shapes. */
static bool spoils_fusion(const qd_value *product, const qd_node *reader)
{
    if (qd_node_is(reader, "Relu") || qd_node_is(reader, "Clip"))
        return !qd_node_is(qd_value_sole_reader(reader->outputs[0]), "QuantizeLinear");
    return qd_node_is(reader, "Add") && qd_value_made_by(product, "MatMul") &&
           (product->rank <= 2 || has_fixed_inputs(reader->graph));
}

static void shield_from_reader(qd_graph *graph, qd_value *product)
{
    qd_builder b = qd_builder_after(graph, product);
    if (spoils_fusion(product, qd_value_sole_reader(product)))
        qd_value_redirect(product, QD_BUILD(&b, "Sum", product));
}

/* ONNX Runtime's quantized AveragePool does not load with `dilations`, and averages the edges wrongly in ceil_mode. */
static bool is_fragile_pool(const qd_node *node)
{
    return qd_node_is(node, "AveragePool") && (qd_attr_find(node, "dilations") || qd_attr_int(node, "ceil_mode", 0));
}

void qd_shield_float_layers(qd_graph *graph, const qd_plan *plan, const qd_placement *placement)
{
    QD_EACH_NODE(node, graph)
        if (is_fragile_pool(node))
            shield_from_codes(placement, node);
    for (size_t i = 0; i < plan->layers.count; i++) {
        const qd_layer *layer = &plan->layers.items[i];
        bool is_float = layer->precision == QD_PRECISION_KEEP || layer->precision == QD_PRECISION_W8;
        if (is_float && layer->kind != QD_LAYER_EMBEDDING)
            shield_from_codes(placement, qd_layer_node(layer, graph));
    }
}

void qd_shield_integer_products(qd_graph *graph, const qd_plan *plan)
{
    for (size_t i = 0; i < plan->layers.count; i++) {
        const qd_layer *layer = &plan->layers.items[i];
        if (layer->precision == QD_PRECISION_INT8 && layer->kind != QD_LAYER_CONV)
            shield_from_reader(graph, graph->values.items[layer->output_id]);
    }
}
