#include "quant/ranges/useful_range.h"

#include "base/numbers.h"
#include "engine/passes/passes.h"
#include "engine/passes/qdq.h"
#include "graph/attr.h"

static const qd_range unlimited = {-INFINITY, INFINITY};

/* Beyond these, a function is within a thousandth of its limit. */
static const struct {
    const char *op;
    qd_range varies;
} functions[] = {
    {"HardSwish", {-3, INFINITY}}, {"Gelu", {-4, INFINITY}}, {"Mish", {-10, INFINITY}},
    {"Sigmoid", {-8, 8}},          {"Tanh", {-4, 4}},
};

static const float silu_is_flat_below = -10;

static qd_range where_it_varies(const qd_node *node)
{
    for (size_t i = 0; i < QD_COUNT(functions); i++)
        if (qd_node_is(node, functions[i].op))
            return functions[i].varies;
    if (qd_node_is(node, "com.microsoft:QuickGelu") && qd_attr_float(node, "alpha", 1) >= 1)
        return (qd_range){silu_is_flat_below, INFINITY};
    if (!qd_node_is(node, "HardSigmoid"))
        return unlimited;
    float alpha = qd_attr_float(node, "alpha", 0.2F);
    float beta = qd_attr_float(node, "beta", 0.5F);
    return alpha > 0 ? (qd_range){-beta / alpha, (1 - beta) / alpha} : unlimited;
}

/* The zero point is rounded, which moves both ends by up to half a step; so a flat side gets some slack. */
static const float slack = 1.1F;

static qd_range limits_of(const qd_value *value, const qd_value *fused)
{
    qd_range read = where_it_varies(qd_sole_element_reader(fused));
    qd_range made;
    if (!value->producer || !qd_constant_clamp(value->producer, &made))
        made = unlimited;
    return (qd_range){fminf(fmaxf(made.low, slack * read.low), 0), fmaxf(fminf(made.high, slack * read.high), 0)};
}

static qd_status fuse(qd_graph *graph, void *context, qd_error *err)
{
    (void)context;
    qd_fuse_float_patterns(graph);
    return qd_graph_status(graph, err);
}

qd_status qd_find_limits(const qd_graph *model, const qd_placement *placement, qd_range *limits, qd_error *err)
{
    /* In this copy, a function that the model spells out is one node. */
    qd_graph *fused;
    QD_TRY(qd_graph_clone(model, &fused, err));
    qd_status status = qd_graph_walk(fused, fuse, NULL, err);
    for (size_t i = 0; status == QD_OK && i < placement->count; i++) {
        const qd_site *site = &placement->sites[i];
        bool is_rounded = site->storage != QD_STAYS_FLOAT;
        limits[i] = is_rounded ? limits_of(qd_site_value(site, model), qd_site_value(site, fused)) : unlimited;
    }
    qd_graph_destroy(fused);
    return status;
}
