/* The parts of an unpacked model, and the changes that onnx_mutator.c picks from. */
#ifndef QD_TESTS_FUZZ_ONNX_PARTS_H
#define QD_TESTS_FUZZ_ONNX_PARTS_H

#include "onnx/wire.h"
#include "tests/fuzz/dice.h"

typedef struct onnx_parts {
    dice *dice;
    qd_arena arena; /* Holds the model, and whatever is added to it. */

    /* Those of bodies and functions too. */
    QD_LIST(Onnx__Graph *) graphs;
    QD_LIST(Onnx__Node *) nodes;
    QD_LIST(Onnx__Attribute *) attributes;
    QD_LIST(Onnx__Tensor *) tensors;
    QD_LIST(Onnx__TensorType *) port_types;
    QD_LIST(Onnx__Opset *) opsets;
    QD_LIST(char *) value_names;
} onnx_parts;

/* An item of one of those lists; NULL if it is empty. */
#define ANY(parts, list) ((parts)->list.count ? (parts)->list.items[roll((parts)->dice, (parts)->list.count)] : NULL)

/* Zeroed memory that lasts as long as the model; never NULL. */
void *parts_alloc(onnx_parts *parts, size_t bytes);
void *parts_new(onnx_parts *parts, const ProtobufCMessageDescriptor *type);

/* Takes a random item out of a repeated field, or puts a copy of one in; an empty field gains a zeroed item. */
#define DROP_ITEM(parts, message, field) \
    parts_drop(parts, (message)->field, &(message)->n_##field, sizeof(__typeof__(*(message)->field)))
#define REPEAT_ITEM(parts, message, field) \
    ((message)->field =                    \
         parts_repeat(parts, (message)->field, &(message)->n_##field, sizeof(__typeof__(*(message)->field))))

void parts_drop(onnx_parts *parts, void *items, size_t *count, size_t item_bytes);
void *parts_repeat(onnx_parts *parts, const void *items, size_t *count, size_t item_bytes);

/* Returns false if the model has nothing that it could change. */
typedef bool onnx_change(onnx_parts *parts);

/* onnx_nodes.c */
onnx_change change_attribute, add_attribute, drop_attribute, change_operator, change_input, change_output;

/* onnx_tensors.c */
onnx_change change_element, change_tensor, change_port, change_size_everywhere, change_type_everywhere, freeze_input,
    free_batch, hollow_out;

#endif
