/* Whatever elementwise nodes lie between a DequantizeLinear and a QuantizeLinear, if all that they read comes from one
 * tensor of codes and from lone constants, then there are only 256 cases. They are worked out here by the operators
 * themselves, so a table gives exactly what its nodes would. */
#include "base/numbers.h"
#include "engine/passes/integer/steps.h"
#include "engine/passes/qdq.h"
#include "ops/call.h"
#include "ops/quantized/lookup.h"
#include "ops/registry.h"

typedef struct origin {
    qd_value *codes; /* What the value is a function of; NULL if it is a lone constant. */
    int rank;        /* The highest of the constants that went into it, which broadcasting gives it too. */
} origin;

/* The arrays are indexed by value id. */
typedef struct tabulator {
    qd_tensor *tensors; /* An element for each code, or a scalar; untyped if the value is neither. */
    origin *origins;
    qd_arena arena;
    uint8_t every_code[QD_TABLE_BYTES];
} tabulator;

/* Takes in an input that no node has given a table. */
static void meet_input(tabulator *tab, const qd_node *node, size_t slot)
{
    qd_value *input = node->inputs[slot];
    const qd_tensor *constant = qd_value_constant(input);
    qd_coding coding;
    if (constant && qd_tensor_count(constant) == 1) {
        tab->tensors[input->id] = (qd_tensor){.dtype = constant->dtype, .data = constant->data};
        tab->origins[input->id].rank = constant->shape.rank;
    } else if (!constant && slot == 0 && qd_constant_coding(node, "DequantizeLinear", &coding)) {
        tab->tensors[input->id] = (qd_tensor){qd_codes_dtype(node), QD_SHAPE(QD_TABLE_BYTES), tab->every_code, NULL};
        tab->origins[input->id].codes = input;
    }
}

static bool find_origin(tabulator *tab, const qd_node *node, origin *found)
{
    bool is_coder = qd_node_is(node, "QuantizeLinear") || qd_node_is(node, "DequantizeLinear");
    if (!is_coder && (!qd_node_has_flags(node, QD_OP_ELEMENTWISE) || qd_node_has_flags(node, QD_OP_HAS_EFFECTS)))
        return false;
    *found = (origin){0};
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const qd_value *input = node->inputs[slot];
        if (!input)
            continue;
        if (tab->tensors[input->id].dtype == QD_UNTYPED)
            meet_input(tab, node, slot);
        origin own = tab->origins[input->id];
        bool is_parameter = is_coder && slot > 0;
        if (tab->tensors[input->id].dtype == QD_UNTYPED ||
            (own.codes && (is_parameter || (found->codes && own.codes != found->codes))))
            return false;
        found->codes = own.codes ? own.codes : found->codes;
        found->rank = is_parameter ? found->rank : QD_MAX(found->rank, own.rank);
    }
    return true;
}

static qd_status evaluate(tabulator *tab, const qd_node *node, qd_error *err)
{
    qd_call call;
    QD_TRY(qd_call_init(&call, qd_op_find(node->op), node, tab->tensors, &tab->arena, err));
    QD_TRY(qd_call_infer(&call, err));
    return qd_call_run_alone(&call, err);
}

/* A node that fails on some code is left alone: a run may never meet that one. */
static void tabulate_node(tabulator *tab, const qd_node *node)
{
    origin found;
    if (node->output_count != 1 || !find_origin(tab, node, &found))
        return;
    qd_error err;
    qd_status status = evaluate(tab, node, &err);
    qd_tensor *table = &tab->tensors[node->outputs[0]->id];
    if (status == QD_OK && qd_tensor_count(table) == (found.codes ? QD_TABLE_BYTES : 1))
        tab->origins[node->outputs[0]->id] = found;
    else
        qd_tensor_deinit(table);
    node->graph->arena.failed |= status == QD_OUT_OF_MEMORY;
}

static void replace_by_lookup(const tabulator *tab, qd_node *quantize)
{
    qd_value *output = quantize->outputs[0];
    const qd_tensor *table = &tab->tensors[output->id];
    origin from = tab->origins[output->id];
    if (!from.codes || !qd_dtype_is_8bit(table->dtype) || from.rank > QD_MAX(from.codes->rank, 0))
        return;
    qd_builder b = qd_builder_before(quantize);
    qd_dtype dtype = tab->tensors[from.codes->id].dtype;
    qd_value_supersede(output, qd_build_lookup(&b, from.codes, dtype, table->dtype, table->data));
}

void qd_tabulate(qd_graph *graph)
{
    size_t count = graph->values.count;
    tabulator tab = {.tensors = QD_NEW_ARRAY(qd_tensor, count), .origins = QD_NEW_ARRAY(origin, count)};
    for (size_t code = 0; code < QD_TABLE_BYTES; code++)
        tab.every_code[code] = (uint8_t)code;
    graph->arena.failed |= !tab.tensors || !tab.origins;
    if (tab.tensors && tab.origins) {
        QD_EACH_NODE(node, graph) {
            tabulate_node(&tab, node);
            if (qd_node_is(node, "QuantizeLinear"))
                replace_by_lookup(&tab, node);
        }
        for (size_t id = 0; id < count; id++)
            qd_tensor_deinit(&tab.tensors[id]);
    }
    qd_arena_deinit(&tab.arena);
    qd_free(tab.origins);
    qd_free(tab.tensors);
    qd_graph_prune(graph);
}
