#include "graph/build.h"

#include <string.h>

#include "graph/attr.h"

qd_builder qd_builder_before(qd_node *node)
{
    return (qd_builder){node->graph, node, qd_node_label(node)};
}

qd_builder qd_builder_after(qd_graph *graph, const qd_value *value)
{
    return (qd_builder){graph, value->producer ? value->producer->next : graph->first, value->name};
}

qd_value *qd_build_value(const qd_builder *builder, const char *role)
{
    const char *name = qd_arena_printf(&builder->graph->arena, "%s_%s", builder->stem, role);
    return name ? qd_value_create(builder->graph, name) : NULL;
}

qd_node *qd_build_node(const qd_builder *builder, const char *op, qd_value *const *inputs, size_t input_count)
{
    while (input_count > 0 && !inputs[input_count - 1])
        input_count--;
    const char *colon = strrchr(op, ':');
    qd_value *output = qd_build_value(builder, colon ? colon + 1 : op);
    qd_node *node = output ? qd_node_create(builder->graph, op, input_count, 1, builder->before) : NULL;
    if (!node)
        return NULL;

    for (size_t slot = 0; slot < input_count; slot++)
        qd_node_set_input(node, slot, inputs[slot]);
    qd_node_set_output(node, 0, output);
    node->name = output->name;
    return node;
}

qd_value *qd_with_int(qd_node *node, const char *name, int64_t number)
{
    qd_attr_set_int(node, name, number);
    return qd_node_output(node, 0);
}

qd_value *qd_with_ints(qd_node *node, const char *name, qd_shape list)
{
    qd_attr_set_ints(node, name, list.dims, (size_t)list.rank);
    return qd_node_output(node, 0);
}

qd_value *qd_build_cast(const qd_builder *builder, qd_value *value, qd_dtype to)
{
    return qd_with_int(QD_BUILD_NODE(builder, "Cast", value), "to", to);
}

qd_value *qd_build_tensor(const qd_builder *builder, const char *role, qd_tensor *tensor)
{
    qd_value *value = qd_build_value(builder, role);
    qd_value_set_constant(value, tensor);
    return value;
}

qd_value *qd_build_constant(const qd_builder *builder, const char *role, qd_dtype dtype, qd_shape shape,
                            const void *data)
{
    qd_tensor copy;
    qd_error ignored;
    if (qd_tensor_copy(&(qd_tensor){dtype, shape, (void *)data, NULL}, &copy, &ignored) != QD_OK) {
        builder->graph->arena.failed = true;
        return NULL;
    }
    return qd_build_tensor(builder, role, &copy);
}

qd_value *qd_build_blank(const qd_builder *builder, const char *role, qd_dtype dtype, qd_shape shape)
{
    qd_tensor blank;
    qd_error ignored;
    if (qd_tensor_init(&blank, dtype, &shape, &ignored) != QD_OK) {
        builder->graph->arena.failed = true;
        return NULL;
    }
    return qd_build_tensor(builder, role, &blank);
}

qd_value *qd_build_float(const qd_builder *builder, float scalar)
{
    return qd_build_constant(builder, "number", QD_F32, QD_SCALAR_SHAPE, &scalar);
}

qd_value *qd_build_ints(const qd_builder *builder, const int64_t *list, size_t count)
{
    return qd_build_constant(builder, "list", QD_I64, QD_SHAPE((int64_t)count), list);
}

qd_value *qd_build_times(const qd_builder *builder, qd_value *value, float factor)
{
    return factor == 1 ? value : QD_BUILD(builder, "Mul", value, qd_build_float(builder, factor));
}
