#include "engine/binding_cache.h"

#include <string.h>

#include "base/numbers.h"

static bool is_bound_to(const qd_binding *binding, const qd_graph *graph, const qd_tensor *inputs)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qd_tensor *bound = &binding->tensors[graph->inputs.items[i].value->id];
        if (bound->dtype != inputs[i].dtype || !qd_shape_equal(&bound->shape, &inputs[i].shape))
            return false;
    }
    return true;
}

/* Whether no axis is shorter, or more than one longer: as with a cache that has gained a token. */
static bool is_a_step_past(const qd_binding *binding, const qd_graph *graph, const qd_tensor *inputs)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qd_shape *bound = &binding->tensors[graph->inputs.items[i].value->id].shape;
        if (bound->rank != inputs[i].shape.rank)
            return false;
        for (int axis = 0; axis < bound->rank; axis++)
            if (inputs[i].shape.dims[axis] != bound->dims[axis] && inputs[i].shape.dims[axis] != bound->dims[axis] + 1)
                return false;
    }
    return true;
}

/* The place of the binding for these shapes or, if there is none, of the one to give up for it. A generation never
 * comes back to a shape, so it keeps updating one binding and leaves the others alone. */
static size_t find_place(qd_binding_cache *cache, const qd_graph *graph, const qd_tensor *inputs)
{
    qd_binding *const *bindings = cache->bindings;
    size_t at = 0;
    for (; at < QD_MOST_BINDINGS && bindings[at]; at++) {
        if (is_bound_to(bindings[at], graph, inputs)) {
            cache->growing_runs = 0;
            return at;
        }
    }
    cache->growing_runs = at > 0 && is_a_step_past(bindings[0], graph, inputs) ? cache->growing_runs + 1 : 0;
    return cache->growing_runs > 1 ? 0 : QD_MIN(at, (size_t)QD_MOST_BINDINGS - 1);
}

static qd_status recycle(qd_binding **bindings, size_t at, const qd_program *program, const qd_tensor *inputs,
                         qd_error *err)
{
    qd_status status = qd_binding_update(bindings[at], program, inputs, err);
    if (status != QD_OK) {
        qd_binding_destroy(bindings[at]);
        memmove(bindings + at, bindings + at + 1, (QD_MOST_BINDINGS - 1 - at) * sizeof *bindings);
        bindings[QD_MOST_BINDINGS - 1] = NULL;
    }
    return status;
}

qd_status qd_binding_cache_fit(qd_binding_cache *cache, const qd_program *program, const qd_tensor *inputs,
                               qd_threads *threads, qd_error *err)
{
    qd_binding **bindings = cache->bindings;
    size_t at = find_place(cache, program->graph, inputs);
    if (!bindings[at])
        QD_TRY(qd_binding_create(program, inputs, threads, &bindings[at], err));
    else if (!is_bound_to(bindings[at], program->graph, inputs))
        QD_TRY(recycle(bindings, at, program, inputs, err));
    qd_binding *fitting = bindings[at];
    memmove(bindings + 1, bindings, at * sizeof *bindings);
    bindings[0] = fitting;
    return QD_OK;
}

void qd_binding_cache_clear(qd_binding_cache *cache)
{
    for (size_t i = 0; i < QD_MOST_BINDINGS; i++) {
        qd_binding_destroy(cache->bindings[i]);
        cache->bindings[i] = NULL;
    }
}
