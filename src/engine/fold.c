#include <limits.h>

#include "engine/ahead_of_time.h"
#include "engine/narrow_weights.h"
#include "engine/passes/qdq.h"
#include "engine/program.h"
#include "graph/body.h"
#include "graph/residence.h"
#include "onnx/upgrade.h"
#include "ops/blocks/attributes.h"
#include "ops/call.h"
#include "ops/registry.h"

enum {
    FREE_GROWTH = 1024 /* Elements. */
};

typedef struct folder {
    qd_folding folding;
    qd_tensor *tensors; /* By value id. Inputs are borrowed; an output is owned until the graph takes it. */
    qd_arena arena;
} folder;

bool qd_transposes_shared_matrix(const qd_node *node)
{
    const qd_tensor *matrix = qd_swaps_axes(node) ? qd_value_constant(node->inputs[0]) : NULL;
    return matrix && matrix->shape.rank == 2 && !qd_value_sole_reader(node->inputs[0]);
}

static bool is_read_by_products(const qd_value *value)
{
    QD_EACH_USE(use, value)
        if (!qd_node_is(use->node, "MatMul") && !qd_node_is(use->node, "Gemm"))
            return false;
    return true;
}

static bool transposes_narrow_weights(const qd_node *node)
{
    return qd_swaps_axes(node) && qd_is_held_narrow(qd_value_constant(node->inputs[0])) &&
           is_read_by_products(node->outputs[0]);
}

static bool is_kept(qd_folding folding, const qd_node *node)
{
    if (folding == QD_FOLD_ALL)
        return false;
    const qd_value *output = qd_node_output(node, 0);
    if (qd_node_is(node, "DequantizeLinear") || qd_node_is(node, QD_DEQUANTIZE_BFP) ||
        (qd_held_weights(output) && qd_is_read_as_weights(output)))
        return true;
    if (folding == QD_FOLD_KEEPING_CODES)
        return qd_copies_stored_weights(node) || qd_node_is(node, QD_BLOCK_ROUND) || transposes_narrow_weights(node);
    return qd_transposes_shared_matrix(node) && is_read_by_products(output);
}

static bool is_foldable(const folder *fold, const qd_node *node, const qd_op *op)
{
    if ((op->flags & QD_OP_HAS_EFFECTS) || op->channels_last || is_kept(fold->folding, node))
        return false;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] && !qd_value_constant(node->inputs[slot]))
            return false;
    return true;
}

/* A packed byte may hold several numbers. */
static size_t most_output_elements(const qd_node *node, size_t input_elements)
{
    return input_elements * (qd_node_is(node, QD_DEQUANTIZE_BFP) ? CHAR_BIT : 1) + FREE_GROWTH;
}

/* Fills in the call's outputs, unless they would be too large; then it leaves `*is_done` false. */
static qd_status evaluate(folder *fold, const qd_node *node, qd_call *call, bool *is_done, qd_error *err)
{
    size_t input_elements = 0;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const qd_value *input = node->inputs[slot];
        if (input) {
            fold->tensors[input->id] = input->constant;
            input_elements += qd_tensor_count(&input->constant);
        }
    }
    QD_TRY(qd_call_infer(call, err));
    if (qd_call_output_elements(call) > most_output_elements(node, input_elements))
        return QD_OK;
    QD_TRY(qd_call_run_alone(call, err));
    *is_done = true;
    return QD_OK;
}

/* A node that fails is left to fail in a run, should one reach it. */
static qd_status fold_node(folder *fold, qd_node *node, const qd_op *op, qd_error *err)
{
    qd_call call;
    bool is_done = false;
    QD_TRY(qd_call_init(&call, op, node, fold->tensors, &fold->arena, err));
    qd_status status = evaluate(fold, node, &call, &is_done, err);
    status = status == QD_OUT_OF_MEMORY || status == QD_TIME_LIMIT ? status : QD_OK;
    qd_node_evict_constants(node);
    for (size_t slot = 0; slot < node->output_count; slot++) {
        if (!call.outputs[slot])
            continue;
        if (is_done && status == QD_OK)
            status = qd_tensor_stash(call.outputs[slot], node->graph->stash, err);
        qd_value_set_constant(is_done ? node->outputs[slot] : NULL, call.outputs[slot]);
    }
    return status;
}

/* Leaves the folded nodes in the graph, with no outputs in use. */
static qd_status fold_newest(qd_graph *graph, qd_folding folding, qd_error *err)
{
    folder fold = {.folding = folding, .tensors = QD_NEW_ARRAY(qd_tensor, graph->values.count)};
    qd_status status = fold.tensors ? qd_graph_status(graph, err) : qd_fail_memory(err);
    for (qd_node *node = graph->first; node && status == QD_OK; node = node->next) {
        const qd_op *op = qd_op_find(node->op);
        if (is_foldable(&fold, node, op))
            status = fold_node(&fold, node, op, err);
    }
    qd_arena_deinit(&fold.arena);
    qd_free(fold.tensors);
    return status;
}

/* Operators exist only in their newest form, so an older graph is folded as a copy, and takes the results. */
static qd_status fold_older(qd_graph *graph, qd_folding folding, qd_error *err)
{
    qd_graph *copy;
    QD_TRY(qd_checked_copy(graph, true, &copy, err));
    qd_status status = fold_newest(copy, folding, err);
    for (size_t id = 0; status == QD_OK && id < graph->values.count; id++) {
        qd_value *twin = copy->values.items[id];
        if (graph->values.items[id]->producer && qd_value_constant(twin))
            qd_value_set_constant(graph->values.items[id], &twin->constant);
    }
    qd_graph_destroy(copy);
    return status;
}

qd_status qd_fold_constants(qd_graph *graph, qd_folding folding, qd_error *err)
{
    QD_TRY(graph->opset == QD_NEWEST_OPSET ? fold_newest(graph, folding, err) : fold_older(graph, folding, err));
    qd_graph_settle_captures(graph);
    qd_graph_prune(graph);
    return QD_OK;
}
