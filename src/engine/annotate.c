#include "engine/ahead_of_time.h"
#include "engine/binding.h"

/* A first axis is usually the batch, which some graphs fix at 1 inside; any other must be long enough for windows. */
static qd_tensor trial_input(const qd_port *port)
{
    if (!port->has_shape)
        return (qd_tensor){0};
    qd_tensor input = {.dtype = port->dtype, .shape = port->shape};
    for (int axis = 0; axis < input.shape.rank; axis++)
        if (input.shape.dims[axis] < 0)
            input.shape.dims[axis] = axis == 0 ? 1 : 64;
    qd_error too_large;
    return qd_shape_check(&input.shape, QD_INVALID_MODEL, &too_large) == QD_OK ? input : (qd_tensor){0};
}

static qd_status annotate_from(qd_graph *graph, const qd_program *program, qd_error *err)
{
    qd_tensor *inputs = QD_NEW_ARRAY(qd_tensor, graph->inputs.count);
    if (!inputs)
        return qd_fail_memory(err);
    for (size_t i = 0; i < graph->inputs.count; i++)
        inputs[i] = trial_input(&graph->inputs.items[i]);

    qd_binding *binding = NULL;
    qd_status status = qd_binding_try(program, inputs, &binding, err);
    for (size_t id = 0; status == QD_OK && id < graph->values.count; id++) {
        if (binding->knowledge[id] == QD_KNOWS_NOTHING)
            continue;
        graph->values.items[id]->dtype = binding->tensors[id].dtype;
        graph->values.items[id]->rank = binding->tensors[id].shape.rank;
    }
    qd_binding_destroy(binding);
    qd_free(inputs);
    return status;
}

qd_status qd_annotate(qd_graph *graph, qd_error *err)
{
    qd_program *program;
    QD_TRY(qd_program_sketch(graph, &program, err));
    qd_status status = annotate_from(graph, program, err);
    qd_program_destroy(program);
    return status;
}
