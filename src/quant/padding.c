#include "quant/padding.h"

qd_value *qd_padding_mask(const qd_graph *graph)
{
    qd_value *mask = graph->scope == 0 ? qd_graph_find(graph, "attention_mask") : NULL;
    return mask && mask->is_input ? mask : NULL;
}

qd_mask qd_read_mask(const qd_tensor *tensor)
{
    qd_mask mask = {0};
    for (size_t i = 0; tensor && i < qd_tensor_count(tensor); i++) {
        double mark = qd_tensor_number(tensor, i);
        mask.tensor = mark != 0 ? tensor : mask.tensor;
        mask.is_additive |= mark < 0;
    }
    return mask;
}

/* A tensor as [batch, repeats, length, width], where the mask is [batch, length]. */
typedef struct layout {
    size_t batch;
    size_t repeats;
    size_t length;
    size_t width;
} layout;

static bool find_layout(const qd_shape *shape, int axis, const qd_shape *mask, layout *found)
{
    if (mask->rank != 2 || axis < 0)
        return false;
    *found = (layout){(size_t)mask->dims[0], 1, (size_t)mask->dims[1], qd_shape_product(shape, axis + 1, shape->rank)};
    if (axis == 0)
        return (size_t)shape->dims[0] == qd_shape_count(mask);
    found->repeats = qd_shape_product(shape, 1, axis);
    return shape->dims[0] == mask->dims[0] && shape->dims[axis] == mask->dims[1];
}

void qd_visit_unpadded(const qd_tensor *tensor, int axis, const qd_tensor *mask, qd_run_visitor *visit, void *context)
{
    layout all;
    qd_mask padding = qd_read_mask(mask);
    if (!padding.tensor || !find_layout(&tensor->shape, tensor->shape.rank + axis, &mask->shape, &all)) {
        visit(context, tensor->data, qd_tensor_count(tensor));
        return;
    }
    for (size_t line = 0; line < all.batch * all.repeats; line++) {
        const float *values = (const float *)tensor->data + line * all.length * all.width;
        size_t marks = line / all.repeats * all.length;
        for (size_t begin = 0, end = 0; begin < all.length; begin = ++end) {
            while (end < all.length && !qd_is_padding(&padding, marks + end))
                end++;
            if (end > begin)
                visit(context, values + begin * all.width, (end - begin) * all.width);
        }
    }
}
