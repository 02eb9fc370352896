/* Running a program: walking the steps of the binding for the inputs' shapes. */
#include "base/allowance.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "engine/binding_cache.h"
#include "engine/checkpoint.h"
#include "engine/offload.h"
#include "graph/residence.h"
#include "ops/call.h"
#include "ops/control/host.h"

typedef struct block {
    uint8_t *data;
    size_t bytes;
} block;

struct qd_session {
    qd_body_host host;   /* First, so that the host is the session. */
    qd_session **bodies; /* One for each of the program's, from its first run on. */
    const qd_program *program;
    qd_threads *threads;
    qd_binding_cache cache; /* Its bindings share the two blocks. */
    block memory;
    block scratch;
    qd_offload *offload; /* NULL if the program is for the CPU. */
    bool is_offloading;  /* In this run. */
    bool has_offloaded;  /* Likewise, a step at least. */
    size_t observed_step;
    size_t told_steps; /* Those of this run that the observer knows of, should the run have to start again. */
    qd_step_observer *observer;
    void *observer_context;
    bool is_timed;
    qd_tensor outputs[];
};

static qd_status run_body(qd_body_host *host, const qd_graph *body, const qd_tensor *inputs, const qd_tensor **outputs,
                          qd_error *err);

qd_status qd_session_create(const qd_program *program, qd_threads *threads, qd_session **session, qd_error *err)
{
    qd_session *created = qd_alloc_zeroed(sizeof *created + program->graph->outputs.count * sizeof(qd_tensor), 1);
    qd_session **bodies = QD_NEW_ARRAY(qd_session *, program->bodies.count);
    qd_offload *offload = program->claims ? qd_offload_create(program) : NULL;
    if (!created || !bodies || (program->claims && !offload)) {
        qd_offload_destroy(offload);
        qd_free(created);
        qd_free(bodies);
        return qd_fail_memory(err);
    }
    created->host.evaluate = run_body;
    created->bodies = bodies;
    created->offload = offload;
    created->program = program;
    created->threads = threads;
    *session = created;
    return QD_OK;
}

/* Frees what its runs have gathered. */
static void shed(qd_session *session)
{
    qd_binding_cache_clear(&session->cache);
    for (size_t i = 0; i < session->program->bodies.count; i++) {
        qd_session_destroy(session->bodies[i]);
        session->bodies[i] = NULL;
    }
    qd_free(session->memory.data);
    qd_free(session->scratch.data);
    session->memory = session->scratch = (block){0};
}

void qd_session_destroy(qd_session *session)
{
    if (!session)
        return;
    shed(session);
    qd_offload_destroy(session->offload);
    qd_free(session->bodies);
    qd_free(session);
}

void qd_session_observe(qd_session *session, qd_step_observer *observer, void *context)
{
    session->observer = observer;
    session->observer_context = context;
    session->is_timed = false;
}

void qd_session_time_steps(qd_session *session, qd_step_observer *observer, void *context)
{
    qd_session_observe(session, observer, context);
    session->is_timed = true;
}

const qd_device *qd_session_device(const qd_session *session)
{
    return session->has_offloaded ? session->program->claims->device : NULL;
}

static bool fits_shape(const qd_shape *declared, const qd_shape *given)
{
    if (declared->rank != given->rank)
        return false;
    for (int axis = 0; axis < given->rank; axis++)
        if (declared->dims[axis] >= 0 && declared->dims[axis] != given->dims[axis])
            return false;
    return true;
}

static qd_status check_input(const qd_port *port, const qd_tensor *input, qd_error *err)
{
    const char *name = port->value->name;
    if (input->dtype != port->dtype)
        return qd_fail(err, QD_INVALID_DATA, "input '%s' must be %s, not %s", name, qd_dtype_name(port->dtype),
                       qd_dtype_name(input->dtype));
    if (port->has_shape && !fits_shape(&port->shape, &input->shape))
        return qd_fail(err, QD_INVALID_DATA, "input '%s' has shape %s, and the model takes %s (-1 is any size)", name,
                       qd_shape_format(&input->shape).text, qd_shape_format(&port->shape).text);
    QD_TRY_IN(qd_shape_check(&input->shape, QD_INVALID_DATA, err), err, "input '%s'", name);
    return QD_OK;
}

/* A cache that gains a token in each run would outgrow an exact block every time, and fault all its pages afresh.
 * Spare pages cost nothing until they are touched, but they are charged, so near a limit none are taken. */
static qd_status reserve(block *room, size_t bytes, qd_error *err)
{
    if (room->data && bytes <= room->bytes)
        return QD_OK;
    qd_free(room->data);
    size_t ample = 2 * room->bytes < qd_allowance_room() / 4 ? QD_MAX(bytes, 2 * room->bytes) : bytes;
    *room = (block){qd_alloc(ample, 1), ample};
    if (!room->data && ample > bytes)
        *room = (block){qd_alloc(bytes, 1), bytes};
    if (room->data)
        return QD_OK;
    room->bytes = 0;
    return qd_fail(err, QD_OUT_OF_MEMORY, "out of memory: a run on inputs of this size needs %zu bytes", bytes);
}

static void place_outputs(const qd_session *session, const qd_binding *binding, qd_call *call)
{
    if (call->is_view) {
        call->outputs[0]->data = call->inputs[0]->data;
        return;
    }
    for (size_t slot = 0; slot < call->node->output_count; slot++)
        if (call->outputs[slot])
            call->outputs[slot]->data =
                session->memory.data + binding->offsets[qd_binding_id(binding, call->outputs[slot])];
    call->scratch = session->scratch.data;
}

static qd_status compute_step(qd_session *session, qd_bound_step *step, qd_error *err)
{
    qd_call *call = &step->call;
    if (call->op->flags & QD_OP_RUNS_BODIES) {
        call->host = &session->host;
        return qd_call_run(call, err);
    }
    if (step->is_late) {
        QD_TRY(qd_call_infer(call, err));
        return qd_call_run_alone(call, err);
    }
    return call->is_view ? QD_OK : qd_call_run(call, err);
}

/* `*on_device` is left alone if the CPU runs the step. */
static qd_status run_step(qd_session *session, const qd_binding *binding, qd_bound_step *step,
                          const qd_device_call **on_device, qd_error *err)
{
    if (!step->is_late)
        place_outputs(session, binding, &step->call);
    if (session->is_offloading) {
        QD_TRY(qd_offload_step(session->offload, step, on_device, err));
        session->has_offloaded |= *on_device != NULL;
        if (*on_device)
            return QD_OK;
    }
    qd_status status = compute_step(session, step, err);
    if (session->program->graph->stash)
        qd_node_evict_constants(step->call.node);
    return status;
}

static void release_late_inputs(qd_binding *binding, size_t step)
{
    const qd_node *node = binding->steps[step].call.node;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const qd_value *input = node->inputs[slot];
        if (input && binding->knowledge[input->id] == QD_KNOWS_NOTHING && binding->last_steps[input->id] == step)
            qd_tensor_deinit(&binding->tensors[input->id]);
    }
}

/* Whatever the last run allocated for itself: its outputs and, if it failed, more. */
static void release_late_tensors(qd_binding *binding)
{
    for (size_t id = 0; binding && id < binding->tensor_count; id++)
        if (binding->knowledge[id] == QD_KNOWS_NOTHING && binding->tensors[id].buffer)
            qd_tensor_deinit(&binding->tensors[id]);
}

static qd_status tell_observer(qd_session *session, size_t index, double started_ms, const qd_device_call *on_device,
                               qd_error *err)
{
    const qd_call *call = &session->cache.bindings[0]->steps[index].call;
    if (index < session->told_steps || (call->op->flags & QD_OP_RUNS_BODIES))
        return QD_OK;
    if (on_device && session->is_timed)
        QD_TRY(qd_offload_wait(session->offload, err));
    double elapsed_ms = session->is_timed ? qd_clock_ms() - started_ms : 0;
    qd_step_event event = {call->node, call->inputs, call->outputs, elapsed_ms, on_device};
    session->observed_step = index;
    session->observer(session->observer_context, &event);
    if (on_device) /* The observer may have given it work too. */
        QD_TRY(qd_queue_status(on_device->queue, err));
    session->told_steps = index + 1;
    return QD_OK;
}

static qd_status run_steps(qd_session *session, qd_binding *binding, qd_error *err)
{
    session->has_offloaded = false;
    if (session->is_offloading)
        QD_TRY(qd_offload_begin(session->offload, binding, session->memory.data, err));
    for (size_t i = 0; i < binding->step_count; i++) {
        qd_bound_step *step = &binding->steps[i];
        const qd_device_call *on_device = NULL;
        double started_ms = session->is_timed ? qd_clock_ms() : 0;
        QD_TRY(run_step(session, binding, step, &on_device, err));
        if (session->observer)
            QD_TRY(tell_observer(session, i, started_ms, on_device, err));
        if (step->is_late)
            release_late_inputs(binding, i);
    }
    return session->is_offloading ? qd_offload_fetch(session->offload, SIZE_MAX, err) : QD_OK;
}

/* After a failure: whether it was the device's, and the CPU may try in its place. */
static bool cpu_takes_over(qd_session *session, const qd_error *err)
{
    if (!session->is_offloading || !qd_offload_take_failure(session->offload))
        return false;
    session->is_offloading = false;
    return qd_device_give_way(session->program->claims->device, err) == QD_OK;
}

static const qd_tensor *gather_outputs(qd_session *session)
{
    const qd_graph *graph = session->program->graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        session->outputs[i] = qd_borrow(&session->cache.bindings[0]->tensors[graph->outputs.items[i].value->id]);
    return session->outputs;
}

static qd_status run(qd_session *session, const qd_tensor *inputs, const qd_tensor **outputs, qd_error *err)
{
    const qd_graph *graph = session->program->graph;
    release_late_tensors(session->cache.bindings[0]);
    QD_TRY(qd_binding_cache_fit(&session->cache, session->program, inputs, session->threads, err));

    qd_binding *binding = session->cache.bindings[0];
    QD_TRY(reserve(&session->memory, binding->memory_bytes, err));
    QD_TRY(reserve(&session->scratch, binding->scratch_bytes, err));
    for (size_t i = 0; i < graph->inputs.count; i++)
        binding->tensors[graph->inputs.items[i].value->id].data = inputs[i].data;
    session->told_steps = 0;
    session->is_offloading = session->offload && qd_device_is_usable(session->program->claims->device);
    qd_status status = run_steps(session, binding, err);
    if (status != QD_OK && cpu_takes_over(session, err)) {
        release_late_tensors(binding);
        status = run_steps(session, binding, err);
    }
    if (status == QD_OK)
        *outputs = gather_outputs(session);
    return status;
}

/* The shapes that a body declares are not held against its inputs: exporters often leave stale ones there. */
static qd_status run_body(qd_body_host *host, const qd_graph *body, const qd_tensor *inputs, const qd_tensor **outputs,
                          qd_error *err)
{
    const qd_session *outer = (qd_session *)host;
    size_t index = qd_program_body_index(outer->program, body);
    qd_session **inner = &outer->bodies[index];
    if (!*inner)
        QD_TRY(qd_session_create(outer->program->bodies.items[index], outer->threads, inner, err));
    qd_session_observe(*inner, outer->observer, outer->observer_context);
    (*inner)->is_timed = outer->is_timed;
    return run(*inner, inputs, outputs, err);
}

qd_status qd_session_run(qd_session *session, const qd_tensor *inputs, const qd_tensor **outputs, qd_error *err)
{
    const qd_graph *graph = session->program->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        QD_TRY(check_input(&graph->inputs.items[i], &inputs[i], err));
    qd_status status = run(session, inputs, outputs, err);
    if (status == QD_OUT_OF_MEMORY)
        shed(session);
    return status;
}

static qd_status run_rest(qd_session *session, const qd_checkpoint *checkpoint, qd_error *err)
{
    qd_binding *binding = session->cache.bindings[0];
    for (size_t i = checkpoint->step + 1; i < binding->step_count; i++) {
        if (!checkpoint->leads_to_outputs[i])
            continue;
        QD_TRY(run_step(session, binding, &binding->steps[i], &(const qd_device_call *){NULL}, err));
        if (binding->steps[i].is_late)
            release_late_inputs(binding, i);
    }
    return session->is_offloading ? qd_offload_fetch(session->offload, SIZE_MAX, err) : QD_OK;
}

static qd_status look_ahead(qd_session *session, qd_outputs_visitor *visit, void *context, qd_error *err)
{
    qd_checkpoint checkpoint;
    QD_TRY(qd_checkpoint_take(&checkpoint, session->cache.bindings[0], session->observed_step, err));
    qd_step_observer *observer = session->observer;
    session->observer = NULL;
    qd_status status = run_rest(session, &checkpoint, err);
    if (status == QD_OK)
        status = visit(context, gather_outputs(session), err);
    session->observer = observer;
    qd_checkpoint_restore(&checkpoint);
    return status;
}

/* The checkpoint is on the host, which is then also free to take over. */
qd_status qd_session_look_ahead(qd_session *session, qd_outputs_visitor *visit, void *context, qd_error *err)
{
    if (!session->is_offloading)
        return look_ahead(session, visit, context, err);
    QD_TRY(qd_offload_fetch(session->offload, session->observed_step, err));
    qd_status status = look_ahead(session, visit, context, err);
    qd_offload_forget(session->offload);
    return status != QD_OK && cpu_takes_over(session, err) ? look_ahead(session, visit, context, err) : status;
}
