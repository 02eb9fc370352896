#include "engine/ahead_of_time.h"
#include "engine/narrow_weights.h"
#include "graph/attr.h"
#include "graph/residence.h"
#include "ops/widening.h"
#include "quant/narrow/casts.h"
#include "quant/narrow/source_types.h"

typedef struct widening {
    const qd_graph *model;
    qd_dtype rest; /* The config's. */
} widening;

/* The value keeps its name and its readers. Folding widens the weights after all, unless those can take them narrow. */
static void put_behind_cast(qd_graph *graph, qd_value *weights)
{
    qd_builder b = {graph, graph->first, weights->name};
    qd_dtype dtype = weights->constant.dtype;
    qd_node *cast = qd_node_create(graph, "Cast", 1, 1, b.before);
    qd_node_set_input(cast, 0, qd_build_tensor(&b, qd_dtype_name(dtype), &weights->constant));
    qd_node_set_output(cast, 0, weights);
    qd_attr_set_int(cast, "to", QD_F32);
}

static qd_status widen_value(qd_graph *graph, qd_value *value, qd_dtype rest, qd_error *err)
{
    if (!qd_dtype_is_narrow(value->dtype))
        return QD_OK;
    value->dtype = QD_F32;
    if (!qd_value_constant(value))
        return QD_OK;
    bool keeps_type = rest == QD_UNTYPED || rest == value->constant.dtype;
    if (keeps_type && qd_is_held_narrow(&value->constant)) {
        put_behind_cast(graph, value);
        return QD_OK;
    }
    qd_tensor wide;
    QD_TRY(qd_tensor_convert(&value->constant, QD_F32, &wide, err));
    qd_value_set_constant(value, &wide);
    return qd_tensor_stash(&value->constant, graph->stash, err);
}

static void widen_ports(qd_port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (qd_dtype_is_narrow(ports[i].dtype))
            ports[i].dtype = QD_F32;
}

/* The model's own ports keep their types; a body's do not. */
static qd_status widen_graph(qd_graph *graph, void *context, qd_error *err)
{
    const widening *work = context;
    QD_EACH_NODE(node, graph)
        qd_widen_attributes(node);
    for (size_t id = 0, count = graph->values.count; id < count; id++) {
        qd_value *value = graph->values.items[id];
        if (graph != work->model || !(value->is_input || value->is_output))
            QD_TRY(widen_value(graph, value, work->rest, err));
    }
    if (graph != work->model) {
        widen_ports(graph->inputs.items, graph->inputs.count);
        widen_ports(graph->outputs.items, graph->outputs.count);
    }
    return qd_graph_status(graph, err);
}

static void cast_at_ports(qd_graph *model)
{
    for (size_t id = 0, count = model->values.count; id < count; id++) {
        qd_value *value = model->values.items[id];
        if (!(value->is_input || value->is_output) || !qd_dtype_is_narrow(value->dtype))
            continue;
        qd_value *wide =
            value->producer ? qd_cast_on_the_way_out(model, value, value->dtype) : qd_cast_after(model, value, QD_F32);
        qd_value_redirect(value, wide);
        if (wide)
            wide->dtype = QD_F32;
    }
}

static void declare_types(qd_port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (qd_dtype_is_narrow(ports[i].dtype))
            ports[i].value->dtype = ports[i].dtype;
}

/* It would see other bits in a wider number. */
static bool reinterprets_bits(const qd_graph *graph)
{
    bool found = false;
    QD_EACH_NODE(node, graph) {
        found |= qd_node_is(node, "BitCast");
        QD_EACH_BODY(attr, node)
            found |= reinterprets_bits(attr->graph);
    }
    return found;
}

qd_status qd_widen_source(qd_narrowing *narrowing, qd_graph *model, const qd_config *config, qd_error *err)
{
    bool keeps_all = config->precision == QD_PRECISION_KEEP && config->rules.count == 0 && !config->has_plan;
    if ((keeps_all && config->rest == QD_UNTYPED) || reinterprets_bits(model))
        return QD_OK;
    QD_TRY(qd_annotate(model, err));
    QD_TRY(qd_note_source_types(narrowing, model, err));
    if (narrowing->source_types.count == 0 && config->rest == QD_UNTYPED)
        return QD_OK;
    declare_types(model->inputs.items, model->inputs.count);
    declare_types(model->outputs.items, model->outputs.count);
    QD_TRY(qd_graph_walk(model, widen_graph, &(widening){model, config->rest}, err));
    cast_at_ports(model);
    return qd_graph_status(model, err);
}
