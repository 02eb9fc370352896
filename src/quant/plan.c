#include "quant/plan.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "quant/config/rules.h"
#include "quant/config/target.h"
#include "quant/fitting.h"
#include "quant/ranges/ties.h"

qd_status qd_plan_check_data(const qd_config *config, bool has_calibration, bool has_validation, qd_error *err)
{
    bool has_dynamic = qd_target_runs(config->target, QD_PRECISION_INT8_DYNAMIC);
    for (qd_precision precision = 0; precision < QD_PRECISION_COUNT && !has_calibration; precision++)
        if (qd_precision_is_calibrated(precision) && qd_config_asks_for(config, precision))
            return qd_fail(err, QD_DATA_REQUIRED, "precision '%s' needs calibration data: give some, or use %s",
                           qd_precision_name(precision),
                           has_dynamic ? "'int8-dynamic' or 'w8', which need none" : "'w8', which needs none");
    if (!has_calibration && qd_config_variant(config, QD_PRECISION_FP8, true))
        return qd_fail(err, QD_DATA_REQUIRED,
                       "precision 'fp8' needs calibration data: give some, or set 'activations' to 'keep'");
    if (config->budget.is_given && !has_calibration && !has_validation)
        return qd_fail(err, QD_DATA_REQUIRED, "a budget needs data to be measured on: give calibration data");
    return QD_OK;
}

typedef struct planner {
    qd_plan *plan;
    const qd_config *config;
    bool has_calibration;
    bool is_quantized; /* Some node of the source is. */
} planner;

/* Layers in different bodies can have one name, and then go by their order. */
static const qd_plan_entry *entry_for(const planner *work, const char *name)
{
    size_t namesakes = 0;
    for (size_t i = 0; work->config->has_plan && i < work->plan->layers.count; i++)
        namesakes += strcmp(work->plan->layers.items[i].name, name) == 0;
    for (size_t i = 0; i < work->config->plan.count; i++)
        if (strcmp(work->config->plan.items[i].name, name) == 0 && namesakes-- == 0)
            return &work->config->plan.items[i];
    return NULL;
}

/* A layer that is to be fp16 or bf16 is analysed as one that is kept, since narrowing comes last. */
static qd_precision set_float_type_aside(qd_layer *layer, qd_precision precision)
{
    if (qd_precision_float_type(precision) == QD_UNTYPED)
        return precision;
    layer->float_type = qd_precision_float_type(precision);
    return QD_PRECISION_KEEP;
}

static void choose(const planner *work, qd_layer *layer, const qd_node *node)
{
    const qd_layer_rule *rule = qd_rule_for(work->config, node);
    const qd_plan_entry *entry = rule && rule->precision != QD_PRECISION_AUTO ? NULL : entry_for(work, layer->name);
    qd_layer_settle(layer, work->config->precision, "the config's precision");
    if (rule)
        qd_layer_settle(layer, rule->precision, "a rule in the config's layers");
    if (entry)
        qd_layer_settle(layer, entry->precision, "the config's plan");
    layer->variant = rule ? rule->variant : work->config->variant;
    if (entry)
        layer->variant = entry->variant;
    layer->precision = set_float_type_aside(layer, layer->precision);
    layer->group_size = entry && (entry->group_size || entry->precision != QD_PRECISION_W4) ? entry->group_size
                                                                                            : work->config->group_size;
    if (entry && entry->fitted_as != QD_PRECISION_AUTO && work->has_calibration) {
        layer->replayed = layer->precision;
        layer->precision = entry->fitted_as;
    }
    if (layer->precision != QD_PRECISION_AUTO)
        return;
    layer->is_searched = work->has_calibration && !work->config->has_plan;
    if (work->has_calibration)
        qd_layer_settle(layer, QD_PRECISION_INT8, "auto, and the config's plan does not list it");
    else
        qd_layer_settle(layer, QD_PRECISION_W8, "auto, without calibration data");
}

static bool has_finite_weights(const qd_layer *layer, const qd_node *node)
{
    qd_weight_view views[QD_MOST_WEIGHTS];
    for (size_t i = qd_layer_all_weights(node, layer->kind, views); i-- > 0;)
        if (!qd_weights_are_finite(&views[i]))
            return false;
    return true;
}

static void warn_of_idle_entries(qd_workshop *shop, const qd_plan *plan, const qd_config *config)
{
    for (size_t i = 0; i < config->plan.count; i++) {
        bool has_effect = false;
        for (size_t j = 0; !has_effect && j < plan->layers.count; j++)
            has_effect = strcmp(plan->layers.items[j].name, config->plan.items[i].name) == 0;
        if (!has_effect)
            qd_warn(shop,
                    "the plan's entry '%s' is not the name of a layer, so it has no effect; remove it, or use a name "
                    "from the report's layers",
                    config->plan.items[i].name);
    }
}

static void warn_of_idle_rules(qd_workshop *shop, const qd_plan *plan, const qd_graph *graph, const qd_config *config)
{
    for (size_t i = 0; i < config->rules.count; i++) {
        const qd_layer_rule *rule = &config->rules.items[i];
        bool has_effect = !qd_precision_quantizes(rule->precision);
        for (size_t j = 0; !has_effect && j < plan->layers.count; j++)
            has_effect = qd_rule_matches(rule, qd_layer_node(&plan->layers.items[j], graph));
        if (!has_effect)
            qd_warn(shop,
                    "the rule layers[%zu] matches no layer with weights and no attention product, so it has no effect; "
                    "'quantd inspect' lists the layers",
                    i);
    }
}

static bool works_on_codes(const qd_node *node)
{
    static const char *const marks[] = {"DequantizeLinear", "DynamicQuantize", "QLinear",       "QGemm",
                                        "Integer",          "NBits",           "BlockQuantized"};
    for (size_t i = 0; i < QD_COUNT(marks); i++)
        if (strstr(node->op, marks[i]))
            return true;
    return false;
}

static qd_status add_layer(const planner *work, const qd_node *node, qd_error *err)
{
    qd_layer layer = {
        .name = node->name, .op = node->op, .kind = qd_layer_kind_of(node), .scale_type = QD_F32, .sqnr_db = NAN};
    if (layer.kind == QD_NOT_A_LAYER)
        return QD_OK;
    layer.scope = node->graph->scope;
    layer.output_id = qd_node_first_output(node)->id;
    choose(work, &layer, node);
    if (layer.precision != QD_PRECISION_KEEP && !has_finite_weights(&layer, node)) {
        qd_layer_settle(&layer, QD_PRECISION_KEEP, "its weights hold NaN or Inf");
        layer.is_searched = false;
        layer.replayed = QD_PRECISION_AUTO;
    }
    QD_TRY_IN(qd_fit_layer(&layer, node, work->config, work->has_calibration, err), err, "layer '%s'", layer.name);
    layer.fitted_as = layer.precision;
    return qd_list_push(&work->plan->layers, layer) ? QD_OK : qd_fail_memory(err);
}

static qd_status add_layers(planner *work, const qd_graph *graph, qd_error *err)
{
    QD_EACH_NODE(node, graph) {
        work->is_quantized |= works_on_codes(node);
        QD_TRY(add_layer(work, node, err));
        QD_EACH_BODY(attr, node)
            QD_TRY(add_layers(work, attr->graph, err));
    }
    return QD_OK;
}

/* Constants of one graph, or of several, that have the same elements are one tensor in the file. */
static qd_status find_shared_weights(qd_plan *plan, const qd_graph *graph, qd_error *err)
{
    const void **elements = QD_NEW_ARRAY(const void *, plan->layers.count);
    for (size_t i = 0; elements && i < plan->layers.count; i++) {
        qd_layer *layer = &plan->layers.items[i];
        const qd_node *node = qd_layer_node(layer, graph);
        qd_weight_view view = qd_layer_weights(node, layer->kind);
        if (!view.tensor)
            continue;
        elements[i] = view.tensor->data;
        layer->shares_weights = view.is_tied || !qd_value_sole_reader(node->inputs[view.slot]);
        for (size_t j = 0; j < i; j++)
            if (elements[j] == elements[i])
                layer->shares_weights = plan->layers.items[j].shares_weights = true;
    }
    qd_status status = elements ? QD_OK : qd_fail_memory(err);
    qd_free(elements);
    return status;
}

qd_status qd_plan_init(qd_plan *plan, qd_workshop *shop, const qd_graph *graph, const qd_config *config,
                       bool has_calibration, qd_error *err)
{
    *plan = (qd_plan){.target = config->target};
    planner work = {plan, config, has_calibration, false};
    QD_TRY(add_layers(&work, graph, err));
    QD_TRY(find_shared_weights(plan, graph, err));
    qd_find_tied_heads(plan, graph);

    warn_of_idle_rules(shop, plan, graph, config);
    warn_of_idle_entries(shop, plan, config);
    if (work.is_quantized)
        qd_warn(shop, "the model is quantized already, in whole or in part; those layers are left as they are: to "
                      "choose their precision, start from the float model");
    else if (plan->layers.count == 0)
        qd_warn(shop, "nothing to quantize: the model has no layer with a matrix of float32 weights large enough to "
                      "gain, so keep using the source");
    return QD_OK;
}

void qd_plan_deinit(qd_plan *plan)
{
    for (size_t i = 0; i < plan->layers.count; i++) {
        for (size_t j = 0; j < QD_MOST_WEIGHTS; j++) {
            qd_rounded_weights_deinit(&plan->layers.items[i].rounded[j]);
            qd_grouped_weights_deinit(&plan->layers.items[i].grouped[j]);
        }
    }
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

bool qd_plan_is_searched(const qd_plan *plan)
{
    for (size_t i = 0; i < plan->layers.count; i++)
        if (plan->layers.items[i].is_searched)
            return true;
    return false;
}

void qd_plan_replay(qd_plan *plan)
{
    for (qd_layer *layer = plan->layers.items; layer < plan->layers.items + plan->layers.count; layer++) {
        if (layer->replayed == QD_PRECISION_AUTO)
            continue;
        layer->precision = layer->replayed;
        qd_fit_to_kind(layer);
    }
}
