#include "tests/fuzz/onnx_mutator.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/onnx_parts.h"

#define NOTE(parts, list, item) fuzz_require(qd_list_push(&(parts)->list, item), "the mutator has memory")

enum {
    NEWEST_OPSET = 29
};

void *parts_alloc(onnx_parts *parts, size_t bytes)
{
    void *memory = qd_arena_alloc(&parts->arena, bytes, 1);
    fuzz_require(memory != NULL, "the mutator has memory");
    return memory;
}

void *parts_new(onnx_parts *parts, const ProtobufCMessageDescriptor *type)
{
    void *message = parts_alloc(parts, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void parts_drop(onnx_parts *parts, void *items, size_t *count, size_t item_bytes)
{
    if (*count == 0)
        return;
    size_t at = one_in(parts->dice, 2) ? *count - 1 : roll(parts->dice, *count);
    char *item = (char *)items + at * item_bytes;
    memmove(item, item + item_bytes, (--*count - at) * item_bytes);
}

void *parts_repeat(onnx_parts *parts, const void *items, size_t *count, size_t item_bytes)
{
    char *grown = parts_alloc(parts, (*count + 1) * item_bytes);
    if (*count > 0) {
        memcpy(grown, items, *count * item_bytes);
        memcpy(grown + *count * item_bytes, grown + roll(parts->dice, *count) * item_bytes, item_bytes);
    }
    ++*count;
    return grown;
}

/* Finding the parts */

static void note(onnx_parts *parts, ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type == &onnx__graph__descriptor)
        NOTE(parts, graphs, (Onnx__Graph *)message);
    else if (type == &onnx__node__descriptor)
        NOTE(parts, nodes, (Onnx__Node *)message);
    else if (type == &onnx__attribute__descriptor)
        NOTE(parts, attributes, (Onnx__Attribute *)message);
    else if (type == &onnx__tensor__descriptor)
        NOTE(parts, tensors, (Onnx__Tensor *)message);
    else if (type == &onnx__tensor_type__descriptor)
        NOTE(parts, port_types, (Onnx__TensorType *)message);
    else if (type == &onnx__opset__descriptor)
        NOTE(parts, opsets, (Onnx__Opset *)message);
}

static void find_parts(onnx_parts *parts, ProtobufCMessage *message)
{
    note(parts, message);
    for (size_t i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        void *member = (char *)message + field->offset;
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage **children = is_list ? *(ProtobufCMessage ***)member : member;
        size_t count = is_list ? *(size_t *)((char *)message + field->quantifier_offset) : *children != NULL;
        for (size_t child = 0; child < count; child++)
            find_parts(parts, children[child]);
    }
}

static void find_value_names(onnx_parts *parts)
{
    for (size_t i = 0; i < parts->nodes.count; i++) {
        const Onnx__Node *node = parts->nodes.items[i];
        for (size_t slot = 0; slot < node->n_input; slot++)
            NOTE(parts, value_names, node->input[slot]);
        for (size_t slot = 0; slot < node->n_output; slot++)
            NOTE(parts, value_names, node->output[slot]);
    }
}

static void parts_deinit(onnx_parts *parts)
{
    qd_free(parts->graphs.items);
    qd_free(parts->nodes.items);
    qd_free(parts->attributes.items);
    qd_free(parts->tensors.items);
    qd_free(parts->port_types.items);
    qd_free(parts->opsets.items);
    qd_free(parts->value_names.items);
    qd_arena_deinit(&parts->arena);
}

/* Changes to a whole graph */

static bool change_opset(onnx_parts *parts)
{
    Onnx__Opset *opset = ANY(parts, opsets);
    if (opset)
        opset->version = (int64_t)roll(parts->dice, NEWEST_OPSET + 2);
    return opset != NULL;
}

/* Its first letter says how model.c tries it. */
static bool rename_graph(onnx_parts *parts)
{
    if (parts->graphs.count == 0)
        return false;
    char *name = parts_alloc(parts, 2);
    name[0] = (char)('@' + roll(parts->dice, 64));
    parts->graphs.items[0]->name = name;
    return true;
}

static bool change_ports(onnx_parts *parts)
{
    Onnx__Graph *graph = ANY(parts, graphs);
    if (!graph || graph->n_output == 0)
        return false;
    if (one_in(parts->dice, 4)) {
        DROP_ITEM(parts, graph, input);
    } else if (one_in(parts->dice, 3)) {
        DROP_ITEM(parts, graph, output);
    } else {
        Onnx__Port *port = parts_new(parts, &onnx__port__descriptor);
        port->name = ANY(parts, value_names);
        REPEAT_ITEM(parts, graph, output);
        graph->output[graph->n_output - 1] = port;
    }
    return true;
}

/* An entry's repeats are its weight. */
static onnx_change *const changes[] = {
    change_attribute,
    change_attribute,
    change_attribute,
    add_attribute,
    add_attribute,
    drop_attribute,
    change_operator,
    change_input,
    change_output,
    change_element,
    change_element,
    change_element,
    change_tensor,
    change_tensor,
    change_port,
    change_port,
    change_size_everywhere,
    change_size_everywhere,
    change_size_everywhere,
    change_type_everywhere,
    freeze_input,
    free_batch,
    hollow_out,
    hollow_out,
    change_opset,
    rename_graph,
    change_ports,
};

static void change_model(onnx_parts *parts, Onnx__Model *model)
{
    find_parts(parts, &model->base);
    find_value_names(parts);
    for (int tries = 0; tries < 16; tries++)
        if (PICK(parts->dice, changes)(parts) && !one_in(parts->dice, 4))
            return;
}

static void *allocate(void *parts, size_t bytes)
{
    return parts_alloc(parts, bytes);
}

static void keep(void *parts, void *memory)
{
    (void)parts;
    (void)memory;
}

size_t mutate_onnx(dice *d, uint8_t *data, size_t bytes, size_t most_bytes)
{
    onnx_parts parts = {.dice = d};
    Onnx__Model *model = onnx__model__unpack(&(ProtobufCAllocator){allocate, keep, &parts}, bytes, data);
    size_t packed_bytes = 0;
    if (model && model->graph) {
        change_model(&parts, model);
        if (onnx__model__get_packed_size(model) <= most_bytes)
            packed_bytes = onnx__model__pack(model, data);
    }
    parts_deinit(&parts);
    return packed_bytes;
}
