#include "quant/layer_error.h"

#include "quant/emit.h"
#include "quant/fidelity.h"
#include "quant/taps.h"

enum {
    /* One feed already gives a layer thousands of numbers to be judged on. */
    MEASURED_FEEDS = 4
};

typedef struct measure {
    qd_energies energies;
    bool is_seen;
} measure;

static void compare(void *context, size_t index, const qd_tensor *const *tensors)
{
    measure *own = (measure *)context + index;
    own->is_seen |= qd_tensor_count(tensors[0]) > 0;
    qd_energies_add(&own->energies, tensors[1]->data, tensors[0]->data, qd_tensor_count(tensors[0]));
}

static qd_status add_twins(qd_graph *graph, const qd_placement *placement, const qd_plan *plan, qd_error *err)
{
    qd_value **twins = QD_NEW_ARRAY(qd_value *, plan->layers.count);
    qd_status status = twins ? qd_emit_twins(graph, plan, placement, twins, err) : qd_fail_memory(err);
    for (size_t i = 0; status == QD_OK && i < plan->layers.count; i++)
        qd_tap(qd_graph_scope(graph, plan->layers.items[i].scope), i, twins[i],
               qd_layer_output(&plan->layers.items[i], graph));
    qd_free(twins);
    return status;
}

qd_status qd_measure_layers(qd_workshop *shop, const qd_graph *graph, const qd_samples *samples,
                            const qd_placement *placement, qd_plan *plan, qd_error *err)
{
    qd_graph *twinned;
    QD_TRY(qd_graph_clone(graph, &twinned, err));
    measure *measures = QD_NEW_ARRAY(measure, plan->layers.count);
    qd_status status = measures ? add_twins(twinned, placement, plan, err) : qd_fail_memory(err);
    qd_samples few = qd_samples_at_most(*samples, MEASURED_FEEDS);
    if (status == QD_OK)
        status = qd_watch(shop, twinned, &few, compare, measures, err);
    else
        qd_graph_destroy(twinned);

    for (size_t i = 0; status == QD_OK && i < plan->layers.count; i++)
        if (measures[i].is_seen || plan->layers.items[i].precision == QD_PRECISION_KEEP)
            plan->layers.items[i].sqnr_db = qd_sqnr_db(&measures[i].energies);
    qd_free(measures);
    return status;
}
