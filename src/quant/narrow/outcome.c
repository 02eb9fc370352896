#include "quant/config/rules.h"
#include "quant/emit/emit.h"
#include "quant/narrow/casts.h"
#include "quant/narrow/narrowing.h"

static void note_outcome(qd_layer *layer, const qd_node *node, const qd_narrowing *narrowing, const qd_config *config)
{
    const qd_layer_rule *rule = qd_rule_for(config, node);
    bool is_held = rule && rule->precision == QD_PRECISION_KEEP;
    const qd_value *output = qd_node_first_output(node);
    if (output && qd_dtype_is_narrow(output->dtype)) {
        if (layer->float_type == QD_UNTYPED && output->dtype == qd_source_type(narrowing, node))
            return;
        layer->precision = output->dtype == QD_F16 ? QD_PRECISION_FP16 : QD_PRECISION_BF16;
        if (layer->float_type == QD_UNTYPED && !layer->is_searched)
            layer->reason = "the config's rest";
    } else if (layer->float_type != QD_UNTYPED || (qd_dtype_is_narrow(config->rest) && !is_held)) {
        layer->reason =
            "it stays float32: in 16 bits a number could overflow or vanish, or the operator has no such type";
    }
}

static qd_status emit_and_note(qd_graph *result, const qd_node **nodes, qd_plan *plan, const qd_placement *placement,
                               const qd_config *config, qd_error *err)
{
    for (size_t i = 0; i < plan->layers.count; i++)
        nodes[i] = qd_layer_node(&plan->layers.items[i], result);
    QD_TRY(qd_emit(result, plan, placement, config, err));
    for (size_t i = 0; i < plan->layers.count; i++)
        if (plan->layers.items[i].precision == QD_PRECISION_KEEP)
            note_outcome(&plan->layers.items[i], nodes[i], plan->narrowing, config);
    return QD_OK;
}

qd_status qd_note_narrowed_layers(const qd_graph *model, qd_plan *plan, const qd_placement *placement,
                                  const qd_config *config, qd_error *err)
{
    if (!plan->narrowing || !qd_plan_uses(plan, QD_PRECISION_KEEP))
        return QD_OK;
    qd_graph *result;
    QD_TRY(qd_graph_clone(model, &result, err));
    const qd_node **nodes = QD_NEW_ARRAY(const qd_node *, plan->layers.count);
    qd_status status = nodes ? emit_and_note(result, nodes, plan, placement, config, err) : qd_fail_memory(err);
    qd_free(nodes);
    qd_graph_destroy(result);
    return status;
}
