#include "quant/plan.h"

#include <math.h>

#include "quant/rules.h"

qd_status qd_plan_check_data(const qd_config *config, bool has_calibration, qd_error *err)
{
    bool calibrates = config->precision == QD_PRECISION_INT8;
    for (size_t i = 0; i < config->rules.count; i++)
        calibrates = calibrates || config->rules.items[i].precision == QD_PRECISION_INT8;
    if (!calibrates || has_calibration)
        return QD_OK;
    return qd_fail(
        err, QD_DATA_REQUIRED,
        "precision 'int8' needs calibration data: give some, or use 'int8-dynamic' or 'w8', which need none");
}

static void settle(qd_layer *layer, qd_precision precision, const char *reason)
{
    layer->precision = precision;
    layer->reason = reason;
}

static void choose(qd_layer *layer, const qd_node *node, const qd_config *config, bool has_calibration)
{
    const qd_layer_rule *rule = qd_rule_for(config, node);
    settle(layer, config->precision, "the config's precision");
    if (rule)
        settle(layer, rule->precision, "a rule in the config's layers");
    if (layer->precision == QD_PRECISION_AUTO && has_calibration)
        settle(layer, QD_PRECISION_INT8, "auto, with calibration data");
    if (layer->precision == QD_PRECISION_AUTO)
        settle(layer, QD_PRECISION_W8, "auto, without calibration data");
}

/* Not every kind of layer has every precision; it gets the nearest that it has. */
static void fit_to_kind(qd_layer *layer, const qd_node *node)
{
    qd_precision asked = layer->precision;
    if (layer->kind == QD_LAYER_ATTENTION) {
        if (asked == QD_PRECISION_W8 || asked == QD_PRECISION_INT8_DYNAMIC)
            settle(layer, QD_PRECISION_KEEP, "an attention product has no weights, and is quantized only as int8");
        return;
    }
    if (asked == QD_PRECISION_KEEP)
        return;
    if (!qd_tensor_is_finite(qd_layer_weights(node, layer->kind).tensor))
        settle(layer, QD_PRECISION_KEEP, "its weights hold NaN or Inf");
    else if (asked != QD_PRECISION_W8 && layer->kind == QD_LAYER_EMBEDDING)
        settle(layer, QD_PRECISION_W8, "a table is stored as int8, and has no activations to quantize");
    else if (asked != QD_PRECISION_W8 && layer->kind == QD_LAYER_OTHER)
        settle(layer, QD_PRECISION_W8, "integer kernels take only one matrix of weights, on the right");
    else if (asked == QD_PRECISION_INT8_DYNAMIC && layer->kind == QD_LAYER_CONV)
        settle(layer, QD_PRECISION_W8, "a dynamically quantized convolution is slower than float in ONNX Runtime");
}

static void warn_of_idle_rules(qd_workshop *shop, const qd_plan *plan, const qd_graph *graph, const qd_config *config)
{
    for (size_t i = 0; i < config->rules.count; i++) {
        const qd_layer_rule *rule = &config->rules.items[i];
        bool has_effect = rule->precision == QD_PRECISION_KEEP;
        for (size_t j = 0; !has_effect && j < plan->layers.count; j++)
            has_effect = qd_rule_matches(rule, qd_layer_node(&plan->layers.items[j], graph));
        if (!has_effect)
            qd_warn(shop, "layers[%zu] matches no layer with weights and no attention product, so it has no effect", i);
    }
}

static bool is_quantized(const qd_graph *graph)
{
    QD_EACH_NODE(node, graph)
        if (qd_node_is(node, "DequantizeLinear") || qd_node_is(node, "DynamicQuantizeLinear") ||
            qd_node_is(node, "QLinearMatMul") || qd_node_is(node, "QLinearConv"))
            return true;
    return false;
}

qd_status qd_plan_init(qd_plan *plan, qd_workshop *shop, const qd_graph *graph, const qd_config *config,
                       bool has_calibration, qd_error *err)
{
    *plan = (qd_plan){0};
    QD_EACH_NODE(node, graph) {
        qd_layer layer = {.name = node->name, .op = node->op, .kind = qd_layer_kind_of(node), .sqnr_db = NAN};
        if (layer.kind == QD_NOT_A_LAYER)
            continue;
        layer.output_id = node->outputs[0]->id;
        choose(&layer, node, config, has_calibration);
        fit_to_kind(&layer, node);
        if (!qd_list_push(&plan->layers, layer))
            return qd_fail_memory(err);
    }

    warn_of_idle_rules(shop, plan, graph, config);
    if (is_quantized(graph))
        qd_warn(shop, "the model is quantized already, in whole or in part; those layers are left as they are");
    else if (plan->layers.count == 0)
        qd_warn(shop, "nothing to quantize: the model has no Conv, MatMul, Gemm or Gather with a matrix of float32 "
                      "weights large enough to gain");
    return QD_OK;
}

void qd_plan_deinit(qd_plan *plan)
{
    qd_free(plan->layers.items);
    qd_arena_deinit(&plan->arena);
    *plan = (qd_plan){0};
}

bool qd_plan_uses(const qd_plan *plan, qd_precision precision)
{
    for (size_t i = 0; i < plan->layers.count; i++)
        if (plan->layers.items[i].precision == precision)
            return true;
    return false;
}
