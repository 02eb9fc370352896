/* Quantizing commutes with moving elements, and with picking the greatest. So codes can be moved instead of floats:
 * a quarter of the bytes, and it brings each QuantizeLinear and DequantizeLinear next to what can absorb it. */
#include <string.h>

#include "base/numbers.h"
#include "engine/passes/integer/steps.h"
#include "engine/passes/qdq.h"
#include "graph/attr.h"
#include "graph/pattern.h"
#include "ops/registry.h"

/* What `model`, a QuantizeLinear or DequantizeLinear, would make of another input. */
static qd_value *build_like(const qd_builder *b, const qd_node *model, qd_value *input)
{
    qd_node *twin = QD_BUILD_NODE(b, model->op, input, model->inputs[1], qd_node_input(model, 2));
    if (!twin)
        return NULL;
    qd_attr_copy_all(twin, model);
    twin->outputs[0]->dtype = qd_node_is(model, "QuantizeLinear") ? qd_codes_dtype(model) : QD_F32;
    twin->outputs[0]->rank = input->rank;
    return twin->outputs[0];
}

/* Joins */

static bool joins_quantizable(const qd_node *join)
{
    if (qd_node_is(join, "Where"))
        return qd_value_made_by(join->inputs[1], "DequantizeLinear") &&
               qd_value_made_by(join->inputs[2], "DequantizeLinear");
    return qd_node_is(join, "Concat");
}

static void distribute(qd_node *quantize, qd_node *join)
{
    qd_builder b = qd_builder_before(join);
    for (size_t slot = qd_node_is(join, "Where"); slot < join->input_count; slot++)
        qd_node_set_input(join, slot, build_like(&b, quantize, join->inputs[slot]));
    qd_value *codes = quantize->outputs[0];
    qd_node_remove(quantize);
    qd_node_set_output(join, 0, codes);
}

void qd_distribute_quantizers(qd_graph *graph)
{
    /* Backwards, so that the new nodes are met in their turn. */
    for (qd_node *node = graph->last; node && !graph->arena.failed;) {
        qd_node *previous = node->previous;
        qd_coding coding;
        if (qd_constant_coding(node, "QuantizeLinear", &coding) && qd_value_sole_reader(node->inputs[0]) &&
            joins_quantizable(node->inputs[0]->producer))
            distribute(node, node->inputs[0]->producer);
        node = previous;
    }
    qd_graph_prune(graph);
}

/* Sinking */

static bool has_mode(const qd_node *node, const char *attribute, const char *fallback, const char *mode)
{
    return strcmp(qd_attr_string(node, attribute, fallback), mode) == 0;
}

static bool moves_first_input(const qd_node *node)
{
    if (qd_node_is(node, "Resize"))
        return has_mode(node, "mode", "nearest", "nearest") &&
               !has_mode(node, "coordinate_transformation_mode", "", "tf_crop_and_resize");
    return qd_node_has_flags(node, QD_OP_KEEPS_SCALE) && node->output_count == 1;
}

/* Of no elements these give an infinity, which has a code only once it is quantized. */
static bool may_give_infinity(const qd_node *node)
{
    return (qd_node_is(node, "ReduceMax") || qd_node_is(node, "ReduceMin")) &&
           !qd_node_is(qd_value_sole_reader(node->outputs[0]), "QuantizeLinear");
}

/* Makes a Pad fill with a code, if one stands for exactly its number. */
static bool pad_with_code(qd_node *pad, const qd_coding *coding, qd_dtype dtype)
{
    float number = 0;
    if (qd_node_input(pad, 2) && !qd_value_is_number(pad->inputs[2], &number))
        return false;
    uint8_t code = qd_encode(coding, number);
    if (qd_decode(coding, code) != number)
        return false;
    qd_builder b = qd_builder_before(pad);
    qd_node_set_input(pad, 2, qd_build_constant(&b, "fill", dtype, QD_SCALAR_SHAPE, &code));
    return true;
}

static bool all_inputs_have(const qd_node *node, const qd_coding *coding)
{
    for (size_t slot = 0; slot < node->input_count; slot++) {
        qd_coding other;
        if (!qd_constant_coding(node->inputs[slot]->producer, "DequantizeLinear", &other) ||
            !qd_is_same_coding(coding, &other))
            return false;
    }
    return true;
}

static void read_codes(qd_node *node, size_t slots)
{
    for (size_t slot = 0; slot < slots; slot++)
        qd_node_set_input(node, slot, node->inputs[slot]->producer->inputs[0]);
}

/* Gives the node the codes in place of its dequantized inputs; false if it cannot work on them. */
static bool switch_to_codes(qd_node *node, const qd_coding *coding, qd_dtype dtype)
{
    size_t slots = 0;
    if (qd_node_is(node, "Concat"))
        slots = all_inputs_have(node, coding) ? node->input_count : 0;
    else if (qd_node_is(node, "Pad"))
        slots = pad_with_code(node, coding, dtype);
    else
        slots = qd_node_is(node, "Split") || (moves_first_input(node) && !may_give_infinity(node));
    read_codes(node, slots);
    return slots > 0;
}

static void dequantize_output(qd_node *node, size_t slot, const qd_node *dequantize)
{
    qd_value *output = node->outputs[slot];
    qd_builder b = qd_builder_after(node->graph, output);
    qd_value *codes = build_like(&b, dequantize, output);
    if (!codes)
        return;
    qd_value_supersede(output, codes);
    qd_node_set_input(output->producer, 0, codes);
    codes->dtype = qd_codes_dtype(dequantize);
}

void qd_sink_dequantizers(qd_graph *graph)
{
    QD_EACH_NODE(node, graph) {
        const qd_node *dequantize = qd_value_made_by(qd_node_input(node, 0), "DequantizeLinear");
        qd_coding coding;
        if (graph->arena.failed || !qd_constant_coding(dequantize, "DequantizeLinear", &coding))
            continue;
        if (qd_node_is(node, "Shape") || qd_node_is(node, "Size"))
            read_codes(node, 1);
        else if (switch_to_codes(node, &coding, qd_codes_dtype(dequantize)))
            for (size_t slot = 0; slot < node->output_count; slot++)
                if (node->outputs[slot])
                    dequantize_output(node, slot, dequantize);
    }
    qd_graph_prune(graph);
}

/* Hoisting */

/* If the node only moves elements, or multiplies them by a positive number: the slot that they come from, else -1.
 * Such a number is multiplied into `*factor`. */
static int passing_slot(const qd_node *node, float *factor)
{
    if (moves_first_input(node))
        return 0;
    for (int slot = 0; slot < 2 && qd_node_is(node, "Mul"); slot++) {
        float number;
        const qd_value *other = node->inputs[1 - slot];
        if (other->rank == 0 && qd_value_is_number(other, &number) && number > 1e-6F && number < 1e6F) {
            *factor *= number;
            return slot;
        }
    }
    return -1;
}

/* The run of such nodes that ends in a QuantizeLinear, and has no other readers. */
typedef struct chain {
    qd_node *first;
    size_t slot; /* In which `first` reads the chain's source. */
    float factor;
} chain;

static chain trace_back(qd_node *quantize)
{
    chain found = {quantize, 0, 1};
    for (;;) {
        const qd_value *value = found.first->inputs[found.slot];
        int slot = qd_sole_element_reader(value) == found.first ? passing_slot(value->producer, &found.factor) : -1;
        if (slot < 0)
            return found;
        found.first = value->producer;
        found.slot = (size_t)slot;
    }
}

/* Makes the chain carry `codes`: its multiplications, and the QuantizeLinear itself, become identities. */
static void carry_codes(const chain *path, qd_node *quantize, qd_value *codes)
{
    qd_node *node = path->first;
    for (; node != quantize; node = qd_sole_element_reader(codes)) {
        if (qd_node_is(node, "Mul")) {
            node->op = "Identity";
            qd_node_set_input(node, 1, NULL);
        }
        qd_node_set_input(node, 0, codes);
        codes = node->outputs[0];
        codes->dtype = qd_codes_dtype(quantize);
    }
    qd_builder b = qd_builder_before(quantize);
    qd_value_supersede(quantize->outputs[0], QD_BUILD(&b, "Identity", codes));
}

static bool may_absorb_quantization(const qd_node *node)
{
    static const char *const ops[] = {
        "quantd:IntegerMatMul", "quantd:IntegerConv", "Add",        "Relu", "Clip",
        "AveragePool",          "GlobalAveragePool",  "ReduceMean",
    };
    for (size_t i = 0; i < QD_COUNT(ops); i++)
        if (qd_node_is(node, ops[i]))
            return true;
    return false;
}

static void hoist(qd_node *quantize, const qd_coding *coding)
{
    chain path = trace_back(quantize);
    qd_value *source = path.first->inputs[path.slot];
    float scale = coding->scale / path.factor;
    if (path.first == quantize || !may_absorb_quantization(source->producer) ||
        qd_sole_element_reader(source) != path.first || !isnormal(scale))
        return;
    qd_builder b = qd_builder_before(path.first);
    qd_value *codes = build_like(&b, quantize, source);
    if (!codes)
        return;
    qd_node_set_input(codes->producer, 1, qd_build_float(&b, scale));
    carry_codes(&path, quantize, codes);
}

void qd_hoist_quantizers(qd_graph *graph)
{
    QD_EACH_NODE(node, graph) {
        qd_coding coding;
        if (!graph->arena.failed && qd_constant_coding(node, "QuantizeLinear", &coding))
            hoist(node, &coding);
    }
    qd_graph_prune(graph);
}
