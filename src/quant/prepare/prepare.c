#include "quant/prepare/prepare.h"

#include "engine/ahead_of_time.h"
#include "engine/narrow_weights.h"
#include "engine/passes/conv_folds.h"
#include "graph/attr.h"
#include "graph/body.h"
#include "onnx/upgrade.h"
#include "quant/narrow/casts.h"

enum {
    PER_CHANNEL_OPSET = 13
};

/* ONNX Runtime moves the layout changes of integer convolutions through a Pad as if it listed every axis. So each one
 * is made to: its amounts are gathered from the given ones, followed by a 0. */
static void spell_out_axes(qd_node *pad)
{
    const qd_tensor *axes = qd_value_constant(qd_node_input(pad, 3));
    int64_t rank = pad->inputs[0]->rank;
    int64_t count = axes ? (int64_t)qd_tensor_count(axes) : 0;
    if (!axes || rank < 0)
        return;
    int64_t sources[2 * QD_MAX_RANK];
    for (int64_t i = 0; i < 2 * rank; i++)
        sources[i] = 2 * count;
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = qd_tensor_int(axes, (size_t)i);
        if (axis < -rank || axis >= rank)
            return;
        sources[(axis + rank) % rank] = i;
        sources[(axis + rank) % rank + rank] = i + count;
    }
    qd_builder b = qd_builder_before(pad);
    qd_node *amounts = QD_BUILD_NODE(&b, "Concat", pad->inputs[1], qd_build_ints(&b, (int64_t[]){0}, 1));
    qd_attr_set_int(amounts, "axis", 0);
    qd_node_set_input(pad, 1,
                      QD_BUILD(&b, "Gather", qd_node_output(amounts, 0), qd_build_ints(&b, sources, 2 * (size_t)rank)));
    qd_node_set_input(pad, 3, NULL);
    pad->input_count = pad->inputs[2] ? 3 : 2;
}

static qd_status upgrade(qd_graph *graph, void *opset, qd_error *err)
{
    return qd_onnx_upgrade(graph, *(const int64_t *)opset, err);
}

qd_status qd_raise_opset(qd_graph *model, int64_t opset, qd_error *err)
{
    return qd_graph_walk(model, upgrade, &opset, err);
}

/* So that folding transposes narrow weights that nothing else reads, and leaves them narrow. */
static void transpose_before_cast(qd_node *transpose)
{
    const qd_value *widened = transpose->inputs[0];
    if (!qd_held_weights(widened) || !qd_value_sole_reader(widened))
        return;
    qd_builder b = qd_builder_before(transpose);
    qd_node *narrow = QD_BUILD_NODE(&b, "Transpose", widened->producer->inputs[0]);
    qd_attr_copy_all(narrow, transpose);
    qd_value_supersede(transpose->outputs[0], qd_cast_after(b.graph, qd_node_output(narrow, 0), QD_F32));
}

static qd_status fold(qd_graph *graph, void *context, qd_error *err)
{
    (void)context;
    /* Before folding too, since an Identity would hide that a table is tied. */
    qd_simplify(graph);
    QD_TRY(qd_fold_constants(graph, QD_FOLD_KEEPING_TIES, err));
    QD_EACH_NODE(node, graph) {
        if (qd_node_is(node, "Pad"))
            spell_out_axes(node);
        else if (qd_node_is(node, "Transpose"))
            transpose_before_cast(node);
    }
    QD_TRY(qd_fold_constants(graph, QD_FOLD_KEEPING_TIES, err));
    qd_fold_channel_terms(graph);
    qd_fold_pads(graph);
    return qd_graph_status(graph, err);
}

qd_status qd_prepare(qd_graph *graph, qd_error *err)
{
    /* Known ranks let an old Softmax keep its plain form. */
    QD_TRY(qd_annotate(graph, err));
    QD_TRY(qd_raise_opset(graph, PER_CHANNEL_OPSET, err));
    QD_TRY(qd_graph_walk(graph, fold, NULL, err));
    QD_TRY(qd_share_equal_weights(graph, err));
    qd_graph_number_scopes(graph);
    return qd_annotate(graph, err);
}
