#include "quant/ranges/calibrate.h"

#include "quant/padding.h"
#include "quant/ranges/calibrators.h"
#include "quant/ranges/on_device.h"
#include "quant/ranges/rows.h"
#include "quant/ranges/useful_range.h"
#include "quant/taps.h"

/* A site that needs a range. */
typedef struct gauge {
    qd_site *site;
    bool has_mask;
    qd_histogram histogram;
    qd_row_energies rows;
} gauge;

typedef struct calibration {
    qd_calibrator calibrator;
    const qd_placement *placement;
    qd_range *limits; /* One for each site. */
    gauge *gauges;
    size_t count;
} calibration;

static bool needs_range(const qd_site *site)
{
    return site->storage != QD_STAYS_FLOAT && site->owner == site && site->calibration == QD_NOT_CALIBRATED;
}

static void weigh_rows(gauge *own, const qd_sighting *seen, const qd_tensor *mask)
{
    qd_tensor tensor;
    if (own->site->position_axis != -2 || qd_row_energies_are_complete(&own->rows) || !qd_sighting_fetch(seen, &tensor))
        return;
    qd_row_energies_add(&own->rows, &tensor, mask);
    qd_tensor_deinit(&tensor);
}

static void count_values(void *context, size_t index, const qd_sighting *seen)
{
    gauge *own = &((calibration *)context)->gauges[index];
    const qd_tensor *mask = own->has_mask ? seen->tensors[1] : NULL;
    if (seen->tensors[0]->dtype != QD_F32)
        return;
    if (!seen->on_device)
        qd_histogram_add(&own->histogram, seen->tensors[0], own->site->position_axis, mask);
    else if (!qd_histogram_add_on_device(&own->histogram, seen, own->site->position_axis, mask))
        return;
    weigh_rows(own, seen, mask);
}

static void attach_gauge(calibration *work, const qd_graph *tapped, qd_site *site)
{
    qd_graph *graph = qd_graph_scope(tapped, site->scope);
    gauge *own = &work->gauges[work->count];
    bool minimises_error = work->calibrator == QD_CALIBRATOR_AUTO || work->calibrator == QD_CALIBRATOR_MSE;
    own->site = site;
    own->has_mask = !site->is_image && site->position_axis != 0 && qd_padding_mask(graph);
    own->histogram.channels = minimises_error ? site->channels : NULL;
    own->rows.channels = own->histogram.channels;
    qd_value *value = qd_site_value(site, tapped);
    qd_tap_go_to_device((site->is_image ? qd_tap_image : qd_tap_with_mask)(graph, work->count++, value));
}

static void read_gauge(void *context, size_t index, size_t thread)
{
    (void)thread;
    const calibration *work = context;
    qd_histogram *histogram = &work->gauges[index].histogram;
    qd_site *site = work->gauges[index].site;
    qd_fitted_coding fitted = qd_fit_coding(histogram, work->calibrator, work->limits[site - work->placement->sites]);
    site->calibration = histogram->additions > 0 ? QD_CALIBRATED : QD_NEVER_SEEN;
    site->extremes = histogram->extremes;
    site->coding = fitted.coding;
    site->sqnr_db = fitted.sqnr_db;
    site->row_sqnr_db = fitted.sqnr_db - qd_row_shortfall_db(&work->gauges[index].rows);
}

static qd_status gauge_sites(qd_workshop *shop, const qd_graph *model, const qd_samples *samples, calibration *work,
                             qd_error *err)
{
    qd_graph *tapped;
    QD_TRY(qd_find_limits(model, work->placement, work->limits, err));
    QD_TRY(qd_graph_clone(model, &tapped, err));
    for (size_t i = 0; i < work->placement->count; i++)
        if (needs_range(&work->placement->sites[i]))
            attach_gauge(work, tapped, &work->placement->sites[i]);
    QD_TRY(qd_watch(shop, tapped, samples, count_values, work, err));
    qd_parallel_for(shop->threads, work->count, read_gauge, work);
    return QD_OK;
}

/* Under another plan a site may own the range that it shares now. */
static void inherit_ranges(qd_placement *placement)
{
    for (qd_site *site = placement->sites; site < placement->sites + placement->count; site++) {
        site->calibration = site->owner->calibration;
        site->coding = site->owner->coding;
        site->extremes = site->owner->extremes;
        site->sqnr_db = site->owner->sqnr_db;
        site->row_sqnr_db = site->owner->row_sqnr_db;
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
    calibration work = {calibrator, placement, QD_NEW_ARRAY(qd_range, placement->count), QD_NEW_ARRAY(gauge, count), 0};
    qd_status status = work.limits && work.gauges ? gauge_sites(shop, model, samples, &work, err) : qd_fail_memory(err);
    qd_free(work.limits);
    qd_free(work.gauges);
    inherit_ranges(placement);
    return status;
}

static bool is_unreached(const qd_layer *layer, const qd_graph *model, const qd_placement *placement)
{
    /* A block format can do without its tensor scale. */
    if (layer->precision == QD_PRECISION_BLOCKS)
        return false;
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
                        "weights, but compute in float; add samples that take this path",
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
                "weights, but compute in float; add samples that give it work",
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
