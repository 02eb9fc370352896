#include "ops/control/iteration.h"

#include <string.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "ops/shared/common.h"

static qd_tensor *state_at(const qd_iteration *iteration, size_t index)
{
    return &iteration->inputs[iteration->states.first_input + index];
}

static size_t first_element(const qd_iteration *iteration)
{
    return iteration->states.first_output + iteration->states.count;
}

qd_status qd_iteration_init(qd_iteration *iteration, const qd_call *call, qd_state_layout states, qd_error *err)
{
    *iteration = (qd_iteration){.call = call, .body = qd_node_body(call->node, "body"), .states = states};
    iteration->pile_count = call->node->output_count - states.count;
    iteration->inputs = qd_body_inputs(call, iteration->body);
    iteration->next_states = QD_NEW_ARRAY(qd_tensor, states.count);
    iteration->piles = QD_NEW_ARRAY(qd_pile, iteration->pile_count);
    if (!iteration->inputs || !iteration->next_states || !iteration->piles)
        return qd_fail_memory(err);
    for (size_t i = 0; i < states.count; i++)
        *state_at(iteration, i) = qd_borrow(call->inputs[states.first_input + i]);
    return QD_OK;
}

void qd_iteration_deinit(qd_iteration *iteration)
{
    for (size_t i = 0; iteration->inputs && i < iteration->body->inputs.count; i++)
        qd_tensor_deinit(&iteration->inputs[i]);
    for (size_t i = 0; iteration->next_states && i < iteration->states.count; i++)
        qd_tensor_deinit(&iteration->next_states[i]);
    for (size_t i = 0; iteration->piles && i < iteration->pile_count; i++)
        qd_free(iteration->piles[i].bytes.items);
    qd_free(iteration->inputs);
    qd_free(iteration->next_states);
    qd_free(iteration->piles);
}

static qd_status add_to_pile(qd_pile *pile, const qd_tensor *element, qd_error *err)
{
    if (pile->element.dtype == QD_UNTYPED)
        pile->element = (qd_tensor){.dtype = element->dtype, .shape = element->shape};
    if (element->dtype != pile->element.dtype || !qd_shape_equal(&element->shape, &pile->element.shape))
        return qd_fail(err, QD_INVALID_DATA, "a scan output changed from %s %s to %s %s",
                       qd_dtype_name(pile->element.dtype), qd_shape_format(&pile->element.shape).text,
                       qd_dtype_name(element->dtype), qd_shape_format(&element->shape).text);
    size_t bytes = qd_tensor_bytes(element);
    if (!qd_list_reserve(&pile->bytes, bytes))
        return qd_fail_memory(err);
    if (bytes > 0)
        memcpy(pile->bytes.items + pile->bytes.count, element->data, bytes);
    pile->bytes.count += bytes;
    return QD_OK;
}

/* A result may be one of the old states, so those go only once all results have been copied. */
static qd_status keep_results(qd_iteration *iteration, const qd_tensor *results, qd_error *err)
{
    for (size_t i = 0; i < iteration->pile_count; i++)
        QD_TRY(add_to_pile(&iteration->piles[i], &results[first_element(iteration) + i], err));
    for (size_t i = 0; i < iteration->states.count; i++)
        QD_TRY(qd_tensor_copy(&results[iteration->states.first_output + i], &iteration->next_states[i], err));
    for (size_t i = 0; i < iteration->states.count; i++) {
        qd_tensor_deinit(state_at(iteration, i));
        *state_at(iteration, i) = iteration->next_states[i];
        iteration->next_states[i] = (qd_tensor){0};
    }
    return QD_OK;
}

static qd_status step(qd_iteration *iteration, bool *condition, qd_error *err)
{
    qd_body_host *host = iteration->call->host;
    const qd_tensor *results;
    QD_TRY(host->evaluate(host, iteration->body, iteration->inputs, &results, err));
    if (condition && (results[0].dtype != QD_BOOL || qd_tensor_count(&results[0]) != 1))
        return qd_fail(err, QD_INVALID_MODEL, "the body's first output must be one bool");
    if (condition)
        *condition = qd_tensor_int(&results[0], 0) != 0;
    return keep_results(iteration, results, err);
}

qd_status qd_iteration_step(qd_iteration *iteration, bool *condition, qd_error *err)
{
    QD_TRY(qd_allowance_check_trip(iteration->done, err));
    QD_TRY_IN(step(iteration, condition, err), err, "iteration %zu", iteration->done);
    iteration->done++;
    return QD_OK;
}

static qd_status pile_shape(size_t count, const qd_shape *element, qd_shape *shape, qd_error *err)
{
    *shape = QD_SHAPE((int64_t)count);
    return qd_append_dims(shape, element, 0, element->rank, err);
}

/* With no iteration to go by, an element is as the body declares it, with 0 for each free dimension. */
static qd_status declared_element(const qd_port *port, qd_tensor *element, qd_error *err)
{
    *element = (qd_tensor){.dtype = port->dtype ? port->dtype : port->value->dtype, .shape = port->shape};
    for (int axis = 0; axis < element->shape.rank; axis++)
        element->shape.dims[axis] = QD_MAX(element->shape.dims[axis], 0);
    if (!port->has_shape)
        element->shape.rank = QD_MAX(port->value->rank, 0);
    if (element->dtype == QD_UNTYPED)
        return qd_fail(err, QD_INVALID_MODEL, "there were no iterations, and output '%s' of the body declares no type",
                       port->value->name);
    return QD_OK;
}

static qd_status finish_pile(qd_iteration *iteration, size_t index, qd_tensor *output, qd_error *err)
{
    qd_pile *pile = &iteration->piles[index];
    if (iteration->done == 0)
        QD_TRY(
            declared_element(&iteration->body->outputs.items[first_element(iteration) + index], &pile->element, err));
    qd_tensor whole = {.dtype = pile->element.dtype, .data = pile->bytes.items};
    QD_TRY(pile_shape(iteration->done, &pile->element.shape, &whole.shape, err));
    return qd_tensor_copy(&whole, output, err);
}

qd_status qd_iteration_finish(qd_iteration *iteration, qd_error *err)
{
    qd_tensor **outputs = iteration->call->outputs;
    for (size_t i = 0; i < iteration->states.count; i++)
        if (outputs[i])
            QD_TRY(qd_tensor_copy(state_at(iteration, i), outputs[i], err));
    for (size_t i = 0; i < iteration->pile_count; i++)
        if (outputs[iteration->states.count + i])
            QD_TRY(finish_pile(iteration, i, outputs[iteration->states.count + i], err));
    return QD_OK;
}

static bool states_are_steady(const qd_iteration *iteration, const qd_tensor *results)
{
    for (size_t i = 0; i < iteration->states.count; i++) {
        const qd_tensor *state = state_at(iteration, i);
        if (state->dtype != QD_UNTYPED && !qd_is_same_kind(state, &results[iteration->states.first_output + i]))
            return false;
    }
    return true;
}

qd_status qd_iteration_foresee(qd_iteration *iteration, qd_error *err)
{
    qd_body_host *host = iteration->call->host;
    for (size_t i = 0; i < iteration->states.count; i++)
        state_at(iteration, i)->data = NULL;
    const qd_tensor *results;
    QD_TRY(host->evaluate(host, iteration->body, iteration->inputs, &results, err));
    if (!states_are_steady(iteration, results)) {
        host->distrust(host, iteration->body);
        return QD_OK;
    }

    qd_tensor **outputs = iteration->call->outputs;
    for (size_t slot = 0; slot < iteration->call->node->output_count; slot++) {
        bool is_state = slot < iteration->states.count;
        const qd_tensor *like = is_state ? state_at(iteration, slot) : &results[iteration->states.first_output + slot];
        qd_shape shape = like->shape;
        if (!is_state)
            QD_TRY(pile_shape(1, &like->shape, &shape, err));
        if (outputs[slot])
            *outputs[slot] = (qd_tensor){.dtype = like->dtype, .shape = shape};
    }
    return QD_OK;
}
