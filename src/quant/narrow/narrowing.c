/* Each graph is narrowed by itself. The model's ports keep their types; a body's follow the node that holds it. */
#include "quant/narrow/narrowing.h"

#include "base/numbers.h"
#include "graph/attr.h"
#include "graph/residence.h"
#include "quant/narrow/casts.h"
#include "quant/narrow/choice.h"
#include "quant/narrow/float_ops.h"
#include "quant/narrow/ports.h"
#include "quant/narrow/source_types.h"

/* Constants that shared their elements, in whatever graphs, still do once they are narrow. */
typedef struct conversion {
    const qd_tensor *source;
    qd_tensor result;
    qd_graph *graph; /* The last in which it was needed... */
    qd_value *value; /* ...and the constant that it is there. */
} conversion;

typedef struct narrower {
    const qd_plan *plan;
    const qd_placement *placement;
    const qd_config *config;
    const qd_stash *stash;
    QD_LIST(conversion) conversions;
} narrower;

/* An input of a node, as it is to be read. */
typedef struct reading {
    qd_node *node;
    size_t slot;
    qd_dtype dtype;
} reading;

typedef QD_LIST(reading) reading_list;

void qd_narrowing_deinit(qd_narrowing *narrowing)
{
    qd_map_deinit(&narrowing->source_types);
    qd_arena_deinit(&narrowing->arena);
    qd_free(narrowing->observed);
    *narrowing = (qd_narrowing){0};
}

bool qd_narrowing_is_needed(const qd_narrowing *narrowing, const qd_config *config)
{
    return qd_config_asks_for(config, QD_PRECISION_FP16) || qd_config_asks_for(config, QD_PRECISION_BF16) ||
           (narrowing->source_types.count > 0 &&
            (config->rest == QD_UNTYPED || qd_config_asks_for(config, QD_PRECISION_KEEP)));
}

static qd_status find_conversion(narrower *work, const qd_tensor *source, qd_dtype dtype, conversion **found,
                                 qd_error *err)
{
    for (size_t i = 0; i < work->conversions.count; i++) {
        *found = &work->conversions.items[i];
        if ((*found)->source->data == source->data && (*found)->result.dtype == dtype &&
            qd_shape_equal(&(*found)->source->shape, &source->shape))
            return QD_OK;
    }
    if (!qd_list_push(&work->conversions, (conversion){.source = source}))
        return qd_fail_memory(err);
    *found = &work->conversions.items[work->conversions.count - 1];
    QD_TRY(qd_tensor_convert(source, dtype, &(*found)->result, err));
    return qd_tensor_stash(&(*found)->result, work->stash, err);
}

static qd_value *constant_of(qd_graph *graph, conversion *converted, const char *name)
{
    if (converted->graph != graph) {
        qd_tensor shared = qd_tensor_share(&converted->result);
        converted->graph = graph;
        converted->value = qd_build_tensor(&(qd_builder){graph, NULL, name}, qd_dtype_name(shared.dtype), &shared);
    }
    return converted->value;
}

/* The value in another type: what it was widened from, or a Cast that is there already, if there is such a thing. */
static qd_value *value_as(qd_graph *graph, qd_value *value, qd_dtype dtype)
{
    const qd_node *widening = value->dtype == QD_F32 ? qd_value_made_by(value, "Cast") : NULL;
    if (widening && widening->inputs[0]->dtype == dtype)
        return widening->inputs[0];
    QD_EACH_USE(use, value) {
        bool is_that_cast = qd_node_is(use->node, "Cast") && qd_attr_int(use->node, "to", QD_UNTYPED) == dtype;
        if (is_that_cast && use->node->outputs[0])
            return use->node->outputs[0];
    }
    return qd_cast_after(graph, value, dtype);
}

static qd_status serve(narrower *work, const reading *wanted, qd_error *err)
{
    qd_graph *graph = wanted->node->graph;
    qd_value *value = wanted->node->inputs[wanted->slot];
    if (value->dtype == wanted->dtype)
        return QD_OK;
    if (qd_value_constant(value) && value->dtype == QD_F32) {
        conversion *converted;
        QD_TRY(find_conversion(work, &value->constant, wanted->dtype, &converted, err));
        value = constant_of(graph, converted, value->name);
    } else {
        value = value_as(graph, value, wanted->dtype);
    }
    qd_node_set_input(wanted->node, wanted->slot, value);
    return qd_graph_status(graph, err);
}

/* Also gives its type to each value that is read in float32, where annotation has not. */
static qd_status list_readings(const qd_typing *typing, const qd_graph *graph, reading_list *readings, qd_error *err)
{
    QD_EACH_NODE(node, graph) {
        for (size_t slot = 0; slot < node->input_count && !qd_reads_any_type(node); slot++) {
            qd_value *input = node->inputs[slot];
            qd_dtype dtype = qd_chosen_input_type(typing, node, slot);
            bool is_exponent = slot == 1 && qd_node_is(node, "Pow");
            if (!input || !(typing->profiles[input->id].is_float32 || (dtype != QD_F32 && !is_exponent)))
                continue;
            input->dtype = QD_F32;
            if (!qd_list_push(readings, (reading){node, slot, dtype}))
                return qd_fail_memory(err);
        }
    }
    return QD_OK;
}

static qd_status narrow_attributes(qd_node *node, qd_dtype dtype, qd_error *err)
{
    static const char *const type_names[] = {"to", "dtype", "output_dtype", "output_datatype"};
    for (size_t i = 0; i < QD_COUNT(type_names); i++)
        if (qd_attr_int(node, type_names[i], QD_UNTYPED) == QD_F32)
            qd_attr_set_int(node, type_names[i], dtype);
    return qd_node_is(node, "ConstantOfShape") ? qd_attr_convert(node, "value", dtype, err) : QD_OK;
}

static qd_status narrow_outputs(const qd_typing *typing, qd_node *node, qd_error *err)
{
    qd_dtype dtype = qd_chosen_type(typing, node);
    if (qd_chosen_output_type(typing, node, 0) == dtype)
        QD_TRY(narrow_attributes(node, dtype, err));
    /* The first output says which type was chosen, so it is the last to be replaced. */
    for (size_t slot = node->output_count; slot-- > 0;) {
        if (qd_chosen_output_type(typing, node, slot) != dtype)
            continue;
        if (node->outputs[slot]->is_output && qd_output_port_type(node->graph, node->outputs[slot]) != dtype)
            qd_cast_on_the_way_out(node->graph, node->outputs[slot], QD_F32);
        node->outputs[slot]->dtype = dtype;
    }
    return qd_graph_status(node->graph, err);
}

static void bypass_if_idle(qd_node *cast)
{
    qd_value *input = cast->inputs[0];
    qd_value *output = cast->outputs[0];
    if (!output || !qd_dtype_is_float(input->dtype) || qd_attr_int(cast, "to", QD_UNTYPED) != input->dtype)
        return;
    if (!output->is_output) {
        qd_value_redirect(output, input);
    } else if (input->producer && !input->is_output) {
        qd_value_supersede(output, input);
        qd_value_redirect(input, output);
        output->dtype = input->dtype;
    }
}

static qd_status rewrite(narrower *work, const qd_typing *typing, qd_graph *graph, reading_list *readings,
                         qd_error *err)
{
    QD_TRY(list_readings(typing, graph, readings, err));
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (qd_dtype_is_narrow(graph->inputs.items[i].dtype))
            graph->inputs.items[i].value->dtype = graph->inputs.items[i].dtype;
    /* The Casts that this adds come right after their node, and so are not visited. */
    QD_EACH_NODE(node, graph)
        if (qd_chosen_type(typing, node) != QD_UNTYPED)
            QD_TRY(narrow_outputs(typing, node, err));
    for (size_t i = 0; i < readings->count; i++)
        QD_TRY(serve(work, &readings->items[i], err));
    QD_EACH_NODE(node, graph)
        if (qd_node_is(node, "Cast"))
            bypass_if_idle(node);
    if (graph->scope > 0)
        qd_cast_to_output_ports(graph);
    return qd_graph_status(graph, err);
}

/* The node that holds a body, and what has been chosen for its graph. */
typedef struct holder {
    const qd_node *node;
    const qd_typing *typing;
} holder;

/* What was narrow in the source is float32 now, whether annotation can tell or not. */
static void mark_widened(const qd_narrowing *narrowing, const qd_graph *graph, qd_profile *profiles)
{
    for (size_t i = 0; graph->scope > 0 && i < graph->inputs.count; i++)
        profiles[graph->inputs.items[i].value->id].is_float32 |= qd_dtype_is_narrow(graph->inputs.items[i].dtype);
    QD_EACH_NODE(node, graph) {
        const qd_signature *signature = qd_narrow_signature(narrowing, node);
        for (size_t slot = 0; signature && slot < QD_MIN(signature->output_count, node->output_count); slot++)
            if (signature->outputs[slot] && node->outputs[slot])
                profiles[node->outputs[slot]->id].is_float32 = true;
    }
}

static void start_profiles(const narrower *work, const qd_graph *graph, holder outer, qd_profile *profiles)
{
    for (size_t back = 1; outer.node && back <= outer.node->capture_count; back++) {
        qd_profile *capture = &profiles[graph->inputs.items[graph->inputs.count - back].value->id];
        *capture = outer.typing->profiles[outer.node->inputs[outer.node->input_count - back]->id];
        capture->layer = NULL;
    }
    mark_widened(work->plan->narrowing, graph, profiles);
    const qd_magnitudes *observed = work->plan->narrowing->observed;
    for (size_t id = 0; observed && id < graph->values.count; id++) {
        const qd_site *site = qd_site_of(work->placement, graph, graph->values.items[id]);
        if (site && observed[site - work->placement->sites].count > 0)
            profiles[id].seen = observed[site - work->placement->sites];
    }
    for (size_t i = 0; i < work->plan->layers.count; i++)
        if (work->plan->layers.items[i].scope == graph->scope)
            profiles[work->plan->layers.items[i].output_id].layer = &work->plan->layers.items[i];
}

static qd_status narrow_graph(narrower *work, qd_graph *graph, holder outer, qd_error *err);

static qd_status narrow_bodies(narrower *work, const qd_graph *graph, const qd_typing *typing, qd_error *err)
{
    QD_EACH_NODE(node, graph) {
        QD_EACH_BODY(attr, node) {
            qd_type_body_ports(typing, node, attr->graph);
            QD_TRY(narrow_graph(work, attr->graph, (holder){node, typing}, err));
        }
    }
    return QD_OK;
}

static qd_status narrow_graph(narrower *work, qd_graph *graph, holder outer, qd_error *err)
{
    qd_profile *profiles = QD_NEW_ARRAY(qd_profile, graph->values.count);
    qd_dtype *types = QD_NEW_ARRAY(qd_dtype, graph->values.count);
    qd_typing typing = {work->config, work->plan->narrowing, work->placement, profiles, types};
    reading_list readings = {0};
    qd_status status = profiles && types ? QD_OK : qd_fail_memory(err);
    if (status == QD_OK) {
        start_profiles(work, graph, outer, profiles);
        qd_profile_values(graph, profiles);
        status = qd_choose_float_types(&typing, graph, err);
    }
    if (status == QD_OK)
        status = narrow_bodies(work, graph, &typing, err);
    if (status == QD_OK)
        status = rewrite(work, &typing, graph, &readings, err);
    qd_free(readings.items);
    qd_free(types);
    qd_free(profiles);
    return status;
}

qd_status qd_narrow(qd_graph *model, const qd_plan *plan, const qd_placement *placement, const qd_config *config,
                    qd_error *err)
{
    narrower work = {.plan = plan, .placement = placement, .config = config, .stash = model->stash};
    qd_status status = narrow_graph(&work, model, (holder){0}, err);
    for (size_t i = 0; i < work.conversions.count; i++)
        qd_tensor_deinit(&work.conversions.items[i].result);
    qd_free(work.conversions.items);
    return status;
}
