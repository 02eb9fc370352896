#include "onnx/names.h"

void qd_name_pool_reserve(qd_name_pool *pool, const char *name)
{
    pool->arena->failed |= !qd_map_put(&pool->taken, name, pool);
}

const char *qd_name_pool_take(qd_name_pool *pool, const char *wanted)
{
    const char *name = wanted;
    while (name && qd_map_get(&pool->taken, name))
        name = qd_arena_printf(pool->arena, "%s_%zu", wanted, ++pool->renamed_count);
    if (!name)
        return wanted;
    qd_name_pool_reserve(pool, name);
    return name;
}

void qd_names_deinit(qd_names *names)
{
    qd_free(names->constants.items);
    qd_map_deinit(&names->constants_by_elements);
    qd_map_deinit(&names->pool.taken);
}

static const char *name_constant(qd_names *names, const qd_value *value, Onnx__Graph *graph)
{
    const qd_tensor *tensor = &value->constant;
    const char *elements = qd_arena_printf(names->pool.arena, "%p %d %s", tensor->data, tensor->dtype,
                                           qd_shape_format(&tensor->shape).text);
    if (!elements)
        return value->name;

    /* An output of the model must keep its own name. */
    qd_stored_constant *stored = qd_map_get(&names->constants_by_elements, elements);
    if (stored && !(value->is_output && graph == names->top)) {
        if (stored->home != graph)
            stored->home = names->top;
        return stored->name;
    }

    const char *name = qd_name_pool_take(&names->pool, value->name);
    stored = QD_ARENA_NEW(names->pool.arena, qd_stored_constant, 1);
    if (stored && qd_list_push(&names->constants, stored) &&
        qd_map_put(&names->constants_by_elements, elements, stored))
        *stored = (qd_stored_constant){name, tensor, graph};
    else
        names->pool.arena->failed = true;
    return name;
}

const char **qd_names_assign(qd_names *names, const qd_graph *graph, Onnx__Graph *message, char *const *captures,
                             size_t capture_count)
{
    const char **assigned = QD_ARENA_NEW(names->pool.arena, const char *, graph->values.count);
    if (!assigned)
        return NULL;
    for (size_t i = 0; i < capture_count; i++)
        assigned[graph->inputs.items[graph->inputs.count - capture_count + i].value->id] = captures[i];

    for (size_t id = 0; id < graph->values.count; id++) {
        const qd_value *value = graph->values.items[id];
        if (assigned[id] || !(value->uses || value->producer || value->is_input || value->is_output))
            continue;
        assigned[id] = qd_value_constant(value) ? name_constant(names, value, message)
                                                : qd_name_pool_take(&names->pool, value->name);
    }
    return names->pool.arena->failed ? NULL : assigned;
}
