#include "onnx/relocate.h"

#include <string.h>

#include "onnx/wire.h"

static void relocate_tensor(Onnx__Tensor *tensor, const char *location)
{
    if (tensor->has_raw_data)
        tensor->raw_data = qd_wire_raw_data(tensor);
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (strcmp(qd_wire_text(tensor->external_data[i]->key), "location") == 0)
            tensor->external_data[i]->value = (char *)location;
}

/* Reaches every tensor, wherever the schema allows one. Unpacking has bounded the depth. */
static void relocate_within(ProtobufCMessage *message, const char *location)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type == &onnx__tensor__descriptor)
        relocate_tensor((Onnx__Tensor *)message, location);
    for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields; field++) {
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        void *member = (char *)message + field->offset;
        bool is_repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage **children = is_repeated ? *(ProtobufCMessage ***)member : member;
        size_t count = is_repeated ? *(size_t *)((char *)message + field->quantifier_offset) : *children != NULL;
        for (size_t i = 0; i < count; i++)
            relocate_within(children[i], location);
    }
}

qd_status qd_relocate_data(const qd_mapping *model, const char *location, qd_new_file *file, qd_error *err)
{
    qd_arena arena = {0};
    ProtobufCMessage *message;
    qd_status status = qd_wire_unpack(model, &onnx__model__descriptor, "model", &arena, &message, err);
    if (status == QD_OK) {
        relocate_within(message, location);
        status = qd_wire_append(message, file, err);
    }
    qd_arena_deinit(&arena);
    return status;
}
