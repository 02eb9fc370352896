#include "quant/calibrate.h"

#include "quant/histogram.h"
#include "quant/taps.h"

static bool owns_range(const qd_placement *placement, size_t id)
{
    return placement->sites[id].storage != QD_STAYS_FLOAT && placement->sites[id].owner_id == id;
}

static void count_values(void *context, size_t index, const qd_tensor *const *tensors)
{
    qd_histogram *histograms = context;
    if (tensors[0]->dtype == QD_F32)
        qd_histogram_add(&histograms[index], tensors[0]->data, qd_tensor_count(tensors[0]));
}

/* Taps the owners in the order of their ids, and returns their number. */
static size_t tap_owners(qd_graph *graph, const qd_placement *placement)
{
    size_t taps = 0;
    for (size_t id = 0; id < placement->count; id++) {
        if (!owns_range(placement, id))
            continue;
        if (placement->sites[id].is_image)
            qd_tap_image(graph, taps++, graph->values.items[id]);
        else
            qd_tap(graph, taps++, graph->values.items[id], NULL);
    }
    return taps;
}

qd_status qd_calibrate(qd_workshop *shop, const qd_graph *graph, const qd_samples *samples, qd_calibrator calibrator,
                       qd_placement *placement, qd_error *err)
{
    qd_graph *tapped;
    QD_TRY(qd_graph_clone(graph, &tapped, err));
    qd_histogram *histograms = QD_NEW_ARRAY(qd_histogram, tap_owners(tapped, placement));
    if (!histograms) {
        qd_graph_destroy(tapped);
        return qd_fail_memory(err);
    }

    bool weighs_channels = calibrator == QD_CALIBRATOR_AUTO || calibrator == QD_CALIBRATOR_MSE;
    for (size_t id = 0, tap = 0; weighs_channels && id < placement->count; id++)
        if (owns_range(placement, id))
            histograms[tap++].channels = placement->sites[id].is_image ? NULL : placement->sites[id].channels;

    qd_status status = qd_watch(shop, tapped, samples, count_values, histograms, err);
    for (size_t id = 0, tap = 0; status == QD_OK && id < placement->count; id++)
        if (owns_range(placement, id))
            placement->sites[id].coding = qd_histogram_coding(&histograms[tap++], calibrator);
    qd_free(histograms);
    return status;
}
