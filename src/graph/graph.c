#include "graph/graph.h"

#include <string.h>

#include "graph/body.h"

qd_graph *qd_graph_create(void)
{
    qd_graph *graph = QD_NEW(qd_graph);
    if (graph)
        graph->name = "";
    return graph;
}

void qd_graph_destroy(qd_graph *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; i < graph->values.count; i++)
        qd_tensor_deinit(&graph->values.items[i]->constant);
    for (size_t i = 0; i < graph->attr_tensors.count; i++)
        qd_tensor_deinit(graph->attr_tensors.items[i]);
    for (size_t i = 0; i < graph->bodies.count; i++)
        qd_graph_destroy(graph->bodies.items[i]);
    qd_free(graph->bodies.items);
    qd_free(graph->values.items);
    qd_free(graph->inputs.items);
    qd_free(graph->outputs.items);
    qd_free(graph->attr_tensors.items);
    qd_free(graph->other_opsets.items);
    qd_map_deinit(&graph->values_by_name);
    qd_arena_deinit(&graph->arena);
    qd_free(graph);
}

qd_status qd_graph_status(const qd_graph *graph, qd_error *err)
{
    for (size_t i = 0; i < graph->bodies.count; i++)
        QD_TRY(qd_graph_status(graph->bodies.items[i], err));
    return qd_arena_status(&graph->arena, err);
}

static qd_port copy_port(qd_graph *graph, const qd_port *port)
{
    qd_port copy = *port;
    for (int axis = 0; axis < QD_MAX_RANK; axis++)
        if (port->dim_names[axis])
            copy.dim_names[axis] = qd_arena_strdup(&graph->arena, port->dim_names[axis]);
    copy.opaque.data = qd_arena_copy(&graph->arena, port->opaque.data, port->opaque.bytes);
    return copy;
}

void qd_graph_add_input(qd_graph *graph, const qd_port *port)
{
    if (port->value && qd_list_push(&graph->inputs, copy_port(graph, port)))
        port->value->is_input = true;
    else
        graph->arena.failed = true;
}

void qd_graph_add_output(qd_graph *graph, const qd_port *port)
{
    if (port->value && qd_list_push(&graph->outputs, copy_port(graph, port)))
        port->value->is_output = true;
    else
        graph->arena.failed = true;
}

static bool is_read(const qd_value *value)
{
    return value && (value->uses || value->is_output);
}

static bool holds_lasting_node(const qd_node *node)
{
    QD_EACH_BODY(attr, node)
        QD_EACH_NODE(inner, attr->graph)
            if (inner->output_count == 0 || holds_lasting_node(inner))
                return true;
    return false;
}

static bool is_needed(const qd_node *node)
{
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (is_read(node->outputs[slot]))
            return true;
    return node->output_count == 0 || holds_lasting_node(node);
}

void qd_graph_prune(qd_graph *graph)
{
    /* Backwards, so that a whole dead chain goes in one sweep. */
    for (qd_node *node = graph->last; node;) {
        qd_node *previous = node->previous;
        if (!is_needed(node))
            qd_node_remove(node);
        node = previous;
    }
    for (size_t i = 0; i < graph->values.count; i++)
        if (!is_read(graph->values.items[i]))
            qd_tensor_deinit(&graph->values.items[i]->constant);
}

qd_value *qd_graph_find(const qd_graph *graph, const char *name)
{
    return qd_map_get(&graph->values_by_name, name);
}

static const char *unique_name(qd_graph *graph, const char *wanted)
{
    const char *name = qd_arena_strdup(&graph->arena, wanted);
    for (size_t number = graph->values.count; name && qd_graph_find(graph, name); number++)
        name = qd_arena_printf(&graph->arena, "%s_%zu", wanted, number);
    return name;
}

qd_value *qd_value_create(qd_graph *graph, const char *name)
{
    qd_value *value = QD_ARENA_NEW(&graph->arena, qd_value, 1);
    if (!value)
        return NULL;
    *value = (qd_value){.name = unique_name(graph, name), .id = graph->values.count, .rank = -1};
    if (!value->name || !qd_list_push(&graph->values, value) ||
        !qd_map_put(&graph->values_by_name, value->name, value)) {
        graph->arena.failed = true;
        return NULL;
    }
    return value;
}

void qd_value_rename(qd_graph *graph, qd_value *value, const char *name)
{
    const char *unique = unique_name(graph, name);
    if (unique && qd_map_put(&graph->values_by_name, unique, value))
        value->name = unique;
    else
        graph->arena.failed = true;
}

/* The slot in which the value's producer writes it. */
static size_t slot_of(const qd_value *value)
{
    size_t slot = 0;
    while (value->producer->outputs[slot] != value)
        slot++;
    return slot;
}

void qd_value_set_constant(qd_value *value, qd_tensor *tensor)
{
    if (!value) {
        qd_tensor_deinit(tensor);
        return;
    }
    if (value->producer)
        qd_node_set_output(value->producer, slot_of(value), NULL);
    qd_tensor_deinit(&value->constant);
    value->constant = *tensor;
    value->dtype = tensor->dtype;
    value->rank = tensor->shape.rank;
    *tensor = (qd_tensor){0};
}

const qd_tensor *qd_value_constant(const qd_value *value)
{
    return value && value->constant.dtype != QD_UNTYPED ? &value->constant : NULL;
}

qd_node *qd_value_made_by(const qd_value *value, const char *op)
{
    return value && qd_node_is(value->producer, op) ? value->producer : NULL;
}

qd_node *qd_value_sole_reader(const qd_value *value)
{
    return value && value->uses && !value->uses->next && !value->is_output ? value->uses->node : NULL;
}

void qd_value_redirect(qd_value *from, qd_value *to)
{
    if (!from || !to || from == to)
        return;
    QD_EACH_USE(use, from)
        if (use->node != to->producer)
            qd_node_set_input(use->node, use->slot, to);
}

void qd_value_supersede(qd_value *old, qd_value *fresh)
{
    if (!old || !fresh)
        return;
    qd_node *old_producer = old->producer;
    qd_node *new_producer = fresh->producer;
    size_t old_slot = slot_of(old);
    size_t new_slot = slot_of(fresh);
    old_producer->outputs[old_slot] = fresh;
    new_producer->outputs[new_slot] = old;
    old->producer = new_producer;
    fresh->producer = old_producer;
}

static void link_node(qd_node *node, qd_node *before)
{
    qd_graph *graph = node->graph;
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
}

static void unlink_node(qd_node *node)
{
    *(node->previous ? &node->previous->next : &node->graph->first) = node->next;
    *(node->next ? &node->next->previous : &node->graph->last) = node->previous;
}

qd_node *qd_node_create(qd_graph *graph, const char *op, size_t input_count, size_t output_count, qd_node *before)
{
    qd_arena *arena = &graph->arena;
    qd_node *node = QD_ARENA_NEW(arena, qd_node, 1);
    if (!node)
        return NULL;
    *node = (qd_node){.graph = graph, .name = "", .input_count = input_count, .output_count = output_count};
    node->op = qd_arena_strdup(arena, op);
    node->inputs = QD_ARENA_NEW(arena, qd_value *, input_count);
    node->slots = QD_ARENA_NEW(arena, qd_use, input_count);
    node->outputs = QD_ARENA_NEW(arena, qd_value *, output_count);
    if (arena->failed)
        return NULL;
    link_node(node, before);
    return node;
}

void qd_node_remove(qd_node *node)
{
    if (!node)
        return;
    for (size_t slot = 0; slot < node->input_count; slot++)
        qd_node_set_input(node, slot, NULL);
    for (size_t slot = 0; slot < node->output_count; slot++)
        qd_node_set_output(node, slot, NULL);
    unlink_node(node);
}

void qd_node_move(qd_node *node, qd_node *before)
{
    if (!node || node == before)
        return;
    unlink_node(node);
    link_node(node, before);
}

static void attach(qd_node *node, size_t slot, qd_value *value)
{
    node->inputs[slot] = value;
    if (!value)
        return;
    qd_use *use = &node->slots[slot];
    *use = (qd_use){.node = node, .slot = slot, .next = value->uses};
    if (use->next)
        use->next->previous = use;
    value->uses = use;
}

/* Returns the value that the slot held. */
static qd_value *detach(qd_node *node, size_t slot)
{
    qd_value *value = node->inputs[slot];
    if (!value)
        return NULL;
    qd_use *use = &node->slots[slot];
    *(use->previous ? &use->previous->next : &value->uses) = use->next;
    if (use->next)
        use->next->previous = use->previous;
    node->inputs[slot] = NULL;
    return value;
}

static bool grow_inputs(qd_node *node, size_t count)
{
    qd_value **inputs = QD_ARENA_NEW(&node->graph->arena, qd_value *, count);
    qd_use *slots = QD_ARENA_NEW(&node->graph->arena, qd_use, count);
    if (!inputs || !slots)
        return false;
    for (size_t slot = 0; slot < node->input_count; slot++)
        inputs[slot] = detach(node, slot);
    node->inputs = inputs;
    node->slots = slots;
    node->input_count = count;
    for (size_t slot = 0; slot < count; slot++)
        attach(node, slot, inputs[slot]);
    return true;
}

void qd_node_set_input(qd_node *node, size_t slot, qd_value *value)
{
    if (!node || (slot >= node->input_count && (!value || !grow_inputs(node, slot + 1))))
        return;
    detach(node, slot);
    attach(node, slot, value);
}

void qd_node_set_output(qd_node *node, size_t slot, qd_value *value)
{
    if (!node)
        return;
    if (node->outputs[slot])
        node->outputs[slot]->producer = NULL;
    node->outputs[slot] = value;
    if (value)
        value->producer = node;
}

qd_value *qd_node_input(const qd_node *node, size_t slot)
{
    return node && slot < node->input_count ? node->inputs[slot] : NULL;
}

qd_value *qd_node_output(const qd_node *node, size_t slot)
{
    return node && slot < node->output_count ? node->outputs[slot] : NULL;
}

qd_value *qd_node_first_output(const qd_node *node)
{
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot])
            return node->outputs[slot];
    return NULL;
}

bool qd_node_is(const qd_node *node, const char *op)
{
    return node && strcmp(node->op, op) == 0;
}

const char *qd_node_label(const qd_node *node)
{
    const qd_value *output = qd_node_first_output(node);
    return node->name[0] || !output ? node->name : output->name;
}
