#include "quant/prepare.h"

#include "engine/ahead_of_time.h"
#include "engine/passes/conv_folds.h"
#include "graph/body.h"
#include "onnx/upgrade.h"

enum {
    PER_CHANNEL_OPSET = 13
};

static qd_status raise_opset(qd_graph *graph, void *context, qd_error *err)
{
    (void)context;
    return qd_onnx_upgrade(graph, PER_CHANNEL_OPSET, err);
}

static qd_status fold(qd_graph *graph, void *context, qd_error *err)
{
    (void)context;
    /* Before folding too, since an Identity would hide that a table is tied. */
    qd_simplify(graph);
    QD_TRY(qd_fold_constants(graph, QD_FOLD_KEEPING_TIES, err));
    qd_fold_channel_terms(graph);
    qd_fold_pads(graph);
    return qd_graph_status(graph, err);
}

qd_status qd_prepare(qd_graph *graph, qd_error *err)
{
    /* Known ranks let an old Softmax keep its plain form. */
    QD_TRY(qd_annotate(graph, err));
    QD_TRY(qd_graph_walk(graph, raise_opset, NULL, err));
    QD_TRY(qd_graph_walk(graph, fold, NULL, err));
    QD_TRY(qd_share_equal_weights(graph, err));
    qd_graph_number_scopes(graph);
    return qd_annotate(graph, err);
}
