/* Changes to weights and ports. A weight keeps as many bytes as its type and shape call for. */
#include <string.h>

#include "tests/fuzz/elements.h"
#include "tests/fuzz/onnx_parts.h"

enum {
    MOST_WEIGHT_BYTES = 4096
};

static bool has_known_type(const Onnx__Tensor *tensor)
{
    return qd_dtype_is_supported(tensor->data_type) || qd_dtype_is_small(tensor->data_type);
}

static int32_t other_type(dice *d)
{
    static const int32_t usual[] = {QD_F32, QD_F16, QD_BF16, QD_F64, QD_I8, QD_U8, QD_I32, QD_I64};
    return one_in(d, 2) ? PICK(d, usual) : (int32_t)roll(d, QD_E3M2 + 2);
}

static int64_t other_size(dice *d, int64_t old)
{
    int64_t size = other_integer(d, old);
    return size < 0 ? (int64_t)roll(d, 2) : size;
}

/* SIZE_MAX if it is too large, or has no size. */
static size_t bytes_called_for(const Onnx__Tensor *tensor)
{
    size_t count = 1;
    for (size_t i = 0; i < tensor->n_dims; i++) {
        if (tensor->dims[i] == 0)
            return 0;
        if (!qd_checked_mul(count, tensor->dims[i], &count))
            count = SIZE_MAX;
    }
    if (count > MOST_WEIGHT_BYTES || !has_known_type(tensor))
        return SIZE_MAX;
    return qd_dtype_span_bytes((qd_dtype)tensor->data_type, count);
}

/* Repeats the old bytes if the type is as it was. */
static void refill(onnx_parts *parts, Onnx__Tensor *tensor, bool keeps_type)
{
    size_t bytes = bytes_called_for(tensor);
    if (bytes > MOST_WEIGHT_BYTES)
        return;
    ProtobufCBinaryData old = tensor->raw_data;
    uint8_t *data = parts_alloc(parts, bytes);
    if (keeps_type && old.len > 0)
        for (size_t i = 0; i < bytes; i++)
            data[i] = old.data[i % old.len];
    else if (qd_dtype_is_supported(tensor->data_type))
        for (size_t i = 0; i < bytes; i += qd_dtype_bytes((qd_dtype)tensor->data_type))
            set_tame_element(parts->dice, (qd_dtype)tensor->data_type, data + i);
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){bytes, data};
    tensor->n_float_data = tensor->n_int32_data = tensor->n_int64_data = 0;
    tensor->n_double_data = tensor->n_uint64_data = 0;
}

bool change_element(onnx_parts *parts)
{
    Onnx__Tensor *tensor = ANY(parts, tensors);
    if (!tensor || !has_known_type(tensor))
        return false;
    if (!tensor->has_raw_data)
        refill(parts, tensor, false);
    qd_dtype dtype = (qd_dtype)tensor->data_type;
    size_t count = tensor->raw_data.len / qd_dtype_bytes(dtype);
    if (count == 0)
        return false;
    uint8_t *element = tensor->raw_data.data + roll(parts->dice, count) * qd_dtype_bytes(dtype);
    if (qd_dtype_is_small(dtype) || one_in(parts->dice, 16))
        *element = (uint8_t)roll(parts->dice, 256);
    else
        set_wild_element(parts->dice, dtype, element);
    return true;
}

bool change_tensor(onnx_parts *parts)
{
    Onnx__Tensor *tensor = ANY(parts, tensors);
    if (!tensor)
        return false;
    int32_t old_type = tensor->data_type;
    if (one_in(parts->dice, 4)) {
        tensor->data_type = other_type(parts->dice);
    } else if (one_in(parts->dice, 4)) {
        DROP_ITEM(parts, tensor, dims);
    } else if (one_in(parts->dice, 3) || tensor->n_dims == 0) {
        REPEAT_ITEM(parts, tensor, dims);
        tensor->dims[tensor->n_dims - 1] = one_in(parts->dice, 2) ? 1 : (int64_t)roll(parts->dice, 4);
    } else {
        int64_t *size = &tensor->dims[roll(parts->dice, tensor->n_dims)];
        *size = other_size(parts->dice, *size);
    }
    if (!one_in(parts->dice, 32))
        refill(parts, tensor, tensor->data_type == old_type);
    return true;
}

static Onnx__Dimension *any_dimension(onnx_parts *parts, const Onnx__TensorType *type)
{
    return type && type->shape && type->shape->n_dim ? type->shape->dim[roll(parts->dice, type->shape->n_dim)] : NULL;
}

bool change_port(onnx_parts *parts)
{
    Onnx__TensorType *type = ANY(parts, port_types);
    Onnx__Dimension *dimension = any_dimension(parts, type);
    if (!type)
        return false;
    if (!dimension || one_in(parts->dice, 6))
        type->elem_type = other_type(parts->dice);
    else if (one_in(parts->dice, 16))
        type->shape = NULL;
    else if (one_in(parts->dice, 5))
        DROP_ITEM(parts, type->shape, dim);
    else if (one_in(parts->dice, 5))
        REPEAT_ITEM(parts, type->shape, dim);
    else if (one_in(parts->dice, 4))
        dimension->has_dim_value = !dimension->has_dim_value;
    else
        dimension->dim_value = other_size(parts->dice, dimension->dim_value);
    return true;
}

static void replace_size(onnx_parts *parts, int64_t old, int64_t size)
{
    for (size_t i = 0; i < parts->tensors.count; i++) {
        Onnx__Tensor *tensor = parts->tensors.items[i];
        bool is_changed = false;
        for (size_t axis = 0; axis < tensor->n_dims; axis++) {
            is_changed |= tensor->dims[axis] == old;
            tensor->dims[axis] = tensor->dims[axis] == old ? size : tensor->dims[axis];
        }
        if (is_changed)
            refill(parts, tensor, true);
    }
    for (size_t i = 0; i < parts->port_types.count; i++) {
        const Onnx__Shape *shape = parts->port_types.items[i]->shape;
        for (size_t axis = 0; shape && axis < shape->n_dim; axis++)
            if (shape->dim[axis]->dim_value == old)
                shape->dim[axis]->dim_value = size;
    }
}

/* One of the sizes in the model's shapes; 0 if it finds none. */
static int64_t any_size(onnx_parts *parts)
{
    const Onnx__Tensor *tensor = ANY(parts, tensors);
    const Onnx__Dimension *dimension = any_dimension(parts, ANY(parts, port_types));
    if (tensor && tensor->n_dims > 0 && (!dimension || one_in(parts->dice, 2)))
        return tensor->dims[roll(parts->dice, tensor->n_dims)];
    return dimension ? dimension->dim_value : 0;
}

/* Sizes that agreed still do, so the model gets past the checks of its operators. */
bool change_size_everywhere(onnx_parts *parts)
{
    int64_t old = any_size(parts);
    replace_size(parts, old, other_size(parts->dice, old));
    return true;
}

/* An empty tensor takes no memory, so no limit stands between its other sizes and an operator's loops. */
bool hollow_out(onnx_parts *parts)
{
    int64_t emptied = any_size(parts);
    int64_t stretched = any_size(parts);
    if (emptied == stretched)
        return false;
    replace_size(parts, emptied, 0);
    replace_size(parts, stretched, INT64_C(1) << (14 + roll(parts->dice, 29)));
    return true;
}

bool change_type_everywhere(onnx_parts *parts)
{
    const Onnx__Tensor *tensor = ANY(parts, tensors);
    const Onnx__TensorType *port = ANY(parts, port_types);
    if (!tensor && !port)
        return false;
    int32_t old = port && (!tensor || one_in(parts->dice, 2)) ? port->elem_type : tensor->data_type;
    int32_t type = other_type(parts->dice);
    for (size_t i = 0; i < parts->tensors.count; i++) {
        if (parts->tensors.items[i]->data_type == old) {
            parts->tensors.items[i]->data_type = type;
            refill(parts, parts->tensors.items[i], false);
        }
    }
    for (size_t i = 0; i < parts->port_types.count; i++)
        if (parts->port_types.items[i]->elem_type == old)
            parts->port_types.items[i]->elem_type = type;
    return true;
}

/* Gives an input a weight of its name, which is then what the nodes read. */
bool freeze_input(onnx_parts *parts)
{
    Onnx__Graph *graph = ANY(parts, graphs);
    const Onnx__Port *port = graph && graph->n_input ? graph->input[roll(parts->dice, graph->n_input)] : NULL;
    const Onnx__TensorType *type = port && port->type ? port->type->tensor_type : NULL;
    if (!type || !type->shape)
        return false;
    Onnx__Tensor *weight = parts_new(parts, &onnx__tensor__descriptor);
    weight->name = port->name;
    weight->has_data_type = true;
    weight->data_type = type->elem_type;
    weight->n_dims = type->shape->n_dim;
    weight->dims = parts_alloc(parts, weight->n_dims * sizeof *weight->dims);
    for (size_t axis = 0; axis < weight->n_dims; axis++)
        weight->dims[axis] = type->shape->dim[axis]->has_dim_value ? type->shape->dim[axis]->dim_value : 2;
    refill(parts, weight, false);
    REPEAT_ITEM(parts, graph, initializer);
    graph->initializer[graph->n_initializer - 1] = weight;
    return true;
}

/* Only then does the compiler try to prove that samples stay apart. */
bool free_batch(onnx_parts *parts)
{
    for (size_t i = 0; i < parts->port_types.count; i++) {
        const Onnx__Shape *shape = parts->port_types.items[i]->shape;
        if (shape && shape->n_dim > 0)
            shape->dim[0]->has_dim_value = false;
    }
    return parts->port_types.count > 0;
}
