#include "quant/layer_error.h"

#include "quant/emit.h"
#include "quant/fidelity.h"
#include "quant/taps.h"

enum {
    /* One feed already gives a layer thousands of numbers to be judged on. */
    MEASURED_FEEDS = 4
};

static void compare(void *context, size_t index, const qd_tensor *const *tensors)
{
    qd_energies *energies = context;
    qd_energies_add(&energies[index], tensors[1]->data, tensors[0]->data, qd_tensor_count(tensors[0]));
}

static qd_status add_twins(const qd_workshop *shop, qd_graph *graph, const qd_placement *placement, const qd_plan *plan,
                           qd_error *err)
{
    qd_value **twins = QD_NEW_ARRAY(qd_value *, plan->layers.count);
    qd_status status = twins ? qd_emit_twins(shop->threads, graph, plan, placement, twins, err) : qd_fail_memory(err);
    for (size_t i = 0; status == QD_OK && i < plan->layers.count; i++)
        qd_tap(graph, i, twins[i], graph->values.items[plan->layers.items[i].output_id]);
    qd_free(twins);
    return status;
}

qd_status qd_measure_layers(qd_workshop *shop, const qd_graph *graph, const qd_samples *samples,
                            const qd_placement *placement, qd_plan *plan, qd_error *err)
{
    qd_graph *twinned;
    QD_TRY(qd_graph_clone(graph, &twinned, err));
    qd_energies *energies = QD_NEW_ARRAY(qd_energies, plan->layers.count);
    qd_status status = energies ? add_twins(shop, twinned, placement, plan, err) : qd_fail_memory(err);
    qd_samples few = qd_samples_at_most(*samples, MEASURED_FEEDS);
    if (status == QD_OK)
        status = qd_watch(shop, twinned, &few, compare, energies, err);
    else
        qd_graph_destroy(twinned);

    for (size_t i = 0; status == QD_OK && i < plan->layers.count; i++)
        plan->layers.items[i].sqnr_db = qd_sqnr_db(&energies[i]);
    qd_free(energies);
    return status;
}
