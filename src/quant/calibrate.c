#include "quant/calibrate.h"

#include "quant/histogram.h"
#include "quant/taps.h"

static bool needs_range(const qd_site *site)
{
    return site->storage != QD_STAYS_FLOAT && site->owner == site && site->calibration == QD_NOT_CALIBRATED;
}

static void count_values(void *context, size_t index, const qd_tensor *const *tensors)
{
    qd_histogram *histograms = context;
    if (tensors[0]->dtype == QD_F32 && qd_tensor_count(tensors[0]) > 0)
        qd_histogram_add(&histograms[index], tensors[0]->data, qd_tensor_count(tensors[0]));
}

/* The sites that need a range have a histogram each, in their order. */
static qd_status fill_histograms(qd_workshop *shop, const qd_graph *model, const qd_samples *samples,
                                 const qd_placement *placement, bool weighs_channels, qd_histogram *histograms,
                                 qd_error *err)
{
    qd_graph *tapped;
    QD_TRY(qd_graph_clone(model, &tapped, err));
    for (size_t i = 0, tap = 0; i < placement->count; i++) {
        const qd_site *site = &placement->sites[i];
        if (!needs_range(site))
            continue;
        histograms[tap].channels = weighs_channels && !site->is_image ? site->channels : NULL;
        if (site->is_image)
            qd_tap_image(qd_graph_scope(tapped, site->scope), tap++, qd_site_value(site, tapped));
        else
            qd_tap(qd_graph_scope(tapped, site->scope), tap++, qd_site_value(site, tapped));
    }
    return qd_watch(shop, tapped, samples, count_values, histograms, err);
}

/* Under another plan a site may own the range that it shares now. */
static void inherit_ranges(qd_placement *placement)
{
    for (qd_site *site = placement->sites; site < placement->sites + placement->count; site++) {
        site->calibration = site->owner->calibration;
        site->coding = site->owner->coding;
        site->extremes = site->owner->extremes;
    }
}

static qd_status find_ranges(qd_workshop *shop, const qd_graph *model, const qd_samples *samples,
                             qd_calibrator calibrator, qd_placement *placement, qd_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < placement->count; i++)
        count += needs_range(&placement->sites[i]);
    if (count == 0)
        return QD_OK;
    qd_histogram *histograms = QD_NEW_ARRAY(qd_histogram, count);
    if (!histograms)
        return qd_fail_memory(err);

    bool weighs_channels = calibrator == QD_CALIBRATOR_AUTO || calibrator == QD_CALIBRATOR_MSE;
    qd_status status = fill_histograms(shop, model, samples, placement, weighs_channels, histograms, err);
    for (size_t i = 0, tap = 0; status == QD_OK && i < placement->count; i++) {
        qd_site *site = &placement->sites[i];
        if (!needs_range(site))
            continue;
        site->calibration = histograms[tap].additions > 0 ? QD_CALIBRATED : QD_NEVER_SEEN;
        site->extremes = histograms[tap].range;
        site->coding = qd_histogram_coding(&histograms[tap++], calibrator);
    }
    qd_free(histograms);
    inherit_ranges(placement);
    return status;
}

static bool is_unreached(const qd_layer *layer, const qd_graph *model, const qd_placement *placement)
{
    const qd_node *node = qd_layer_node(layer, model);
    for (size_t slot = 0; slot < qd_layer_coded_inputs(layer); slot++)
        if (qd_site_of(placement, node->graph, node->inputs[slot])->owner->calibration == QD_NEVER_SEEN)
            return true;
    return false;
}

typedef struct demotion {
    qd_workshop *shop;
    const qd_graph *model;
    const qd_placement *placement;
    qd_plan *plan;
    size_t count;
} demotion;

/* Returns the name of the first such layer of that graph, or NULL. */
static const char *demote_in(demotion *work, const qd_graph *graph)
{
    const char *first = NULL;
    for (size_t i = 0; i < work->plan->layers.count; i++) {
        qd_layer *layer = &work->plan->layers.items[i];
        if (layer->scope != graph->scope || !is_unreached(layer, work->model, work->placement))
            continue;
        layer->precision = layer->kind == QD_LAYER_ATTENTION ? QD_PRECISION_KEEP : QD_PRECISION_W8;
        layer->is_searched = false;
        layer->replayed = QD_PRECISION_AUTO;
        layer->reason = "no calibration sample reached it";
        first = first ? first : layer->name;
        work->count++;
    }
    return first;
}

static void demote_in_bodies(demotion *work, const qd_graph *graph)
{
    QD_EACH_NODE(node, graph) {
        QD_EACH_BODY(attr, node) {
            const char *first = demote_in(work, attr->graph);
            if (first)
                qd_warn(work->shop,
                        "no calibration sample reached layer '%s' in the %s of node '%s': such layers have int8 "
                        "weights, but compute in float",
                        first, attr->name, node->name);
            demote_in_bodies(work, attr->graph);
        }
    }
}

static bool demote_unreached(qd_workshop *shop, const qd_graph *model, const qd_placement *placement, qd_plan *plan)
{
    demotion work = {shop, model, placement, plan, 0};
    const char *first = demote_in(&work, model);
    if (first)
        qd_warn(shop,
                "no calibration sample reached layer '%s' with anything but an empty tensor: such layers have int8 "
                "weights, but compute in float",
                first);
    demote_in_bodies(&work, model);
    return work.count > 0;
}

qd_status qd_calibrate(qd_workshop *shop, const qd_graph *model, const qd_samples *samples, const qd_config *config,
                       qd_plan *plan, qd_placement *placement, qd_error *err)
{
    do {
        QD_TRY(qd_place(placement, model, plan, config, err));
        QD_TRY(find_ranges(shop, model, samples, config->calibrator, placement, err));
    } while (demote_unreached(shop, model, placement, plan));
    return QD_OK;
}
