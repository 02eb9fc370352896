#include "onnx/retired.h"

#include "base/numbers.h"
#include "graph/attr.h"
#include "graph/build.h"

static void become(qd_node *node, const char *op, qd_value *first, qd_value *second)
{
    node->op = op;
    qd_node_set_input(node, 0, first);
    qd_node_set_input(node, 1, second);
}

/* The lists have `count` items each. */
static void become_slice(qd_node *node, qd_value *whole, const int64_t *starts, const int64_t *ends,
                         const int64_t *axes, size_t count)
{
    qd_builder b = qd_builder_before(node);
    become(node, "Slice", whole, qd_build_ints(&b, starts, count));
    qd_node_set_input(node, 2, qd_build_ints(&b, ends, count));
    qd_node_set_input(node, 3, qd_build_ints(&b, axes, count));
}

/* Experimental operators */

static bool is_unary(const qd_node *node)
{
    return node->input_count == 1 && node->inputs[0];
}

/* An attribute of another kind stays, to be refused. */
static float take_float(qd_node *node, const char *name, float fallback)
{
    const qd_attr *attr = qd_attr_find(node, name);
    if (!attr || attr->kind != QD_ATTR_FLOAT)
        return fallback;
    qd_attr_remove(node, name);
    return attr->floats[0];
}

void qd_retire_affine(qd_node *node)
{
    if (!is_unary(node))
        return;
    qd_builder b = qd_builder_before(node);
    qd_value *scaled = qd_build_times(&b, node->inputs[0], take_float(node, "alpha", 1));
    become(node, "Add", scaled, qd_build_float(&b, take_float(node, "beta", 0)));
}

void qd_retire_scale(qd_node *node)
{
    qd_builder b = qd_builder_before(node);
    if (is_unary(node))
        become(node, "Mul", node->inputs[0], qd_build_float(&b, take_float(node, "scale", 1)));
}

void qd_retire_image_scaler(qd_node *node)
{
    size_t channels;
    const float *bias = qd_attr_floats(node, "bias", &channels);
    if (!is_unary(node) || !bias)
        return;
    qd_builder b = qd_builder_before(node);
    qd_value *scaled = qd_build_times(&b, node->inputs[0], take_float(node, "scale", 1));
    become(node, "Add", scaled, qd_build_constant(&b, "bias", QD_F32, QD_SHAPE((int64_t)channels, 1, 1), bias));
    qd_attr_remove(node, "bias");
}

/* alpha op(beta x). Neither number has a default. */
static void scale_around(qd_node *node, const char *op)
{
    if (!is_unary(node) || !qd_attr_find(node, "alpha") || !qd_attr_find(node, "beta"))
        return;
    qd_builder b = qd_builder_before(node);
    qd_value *inner = QD_BUILD(&b, op, qd_build_times(&b, node->inputs[0], take_float(node, "beta", 1)));
    become(node, "Mul", inner, qd_build_float(&b, take_float(node, "alpha", 1)));
}

void qd_retire_scaled_tanh(qd_node *node)
{
    scale_around(node, "Tanh");
}

void qd_retire_parametric_softplus(qd_node *node)
{
    scale_around(node, "Softplus");
}

void qd_retire_dynamic_slice(qd_node *node)
{
    node->op = "Slice";
}

static bool are_sizes(const int64_t *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] < 0 || list[i] > INT32_MAX)
            return false;
    return true;
}

/* `border` is left, top, right and bottom. `scale`, if it is there, is the height and width to keep. */
void qd_retire_crop(qd_node *node)
{
    size_t sides;
    size_t lengths;
    const int64_t *border = qd_attr_ints(node, "border", &sides);
    const int64_t *kept = qd_attr_ints(node, "scale", &lengths);
    if (!is_unary(node) || sides != 4 || !are_sizes(border, sides) || (kept && lengths != 2) ||
        !are_sizes(kept, lengths))
        return;
    int64_t starts[] = {border[1], border[0]};
    int64_t ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = kept ? starts[i] + kept[i] : border[3 - i] > 0 ? -border[3 - i] : INT64_MAX;
    become_slice(node, node->inputs[0], starts, ends, (int64_t[]){2, 3}, 2);
    qd_attr_remove(node, "border");
    if (kept)
        qd_attr_remove(node, "scale");
}

/* Sequences */

/* Where a part lies, if constants tell: `sizes` has one for each part, or is a scalar that all but the last share. */
static bool find_part(const qd_tensor *sizes, const qd_tensor *position, int64_t *start, int64_t *end)
{
    if (!sizes || !position || qd_tensor_count(position) != 1)
        return false;
    int64_t part = qd_tensor_int(position, 0);
    if (sizes->shape.rank == 0) {
        int64_t size = qd_tensor_int(sizes, 0);
        return part >= 0 && size > 0 && qd_checked_mul(part, size, start) && qd_checked_add(*start, size, end);
    }
    int64_t parts = (int64_t)qd_tensor_count(sizes);
    if (part < -parts || part >= parts)
        return false;
    *end = 0;
    for (int64_t i = 0; i <= (part < 0 ? part + parts : part); i++) {
        int64_t size = qd_tensor_int(sizes, (size_t)i);
        *start = *end;
        if (size < 0 || !qd_checked_add(*start, size, end))
            return false;
    }
    return true;
}

static bool takes_known_part(const qd_use *use, const qd_value *sizes)
{
    const qd_node *reader = use->node;
    if (!qd_node_is(reader, "SequenceAt") || use->slot != 0 || reader->input_count != 2 || !reader->inputs[1])
        return false;
    int64_t start;
    int64_t end;
    return !sizes || find_part(qd_value_constant(sizes), qd_value_constant(reader->inputs[1]), &start, &end);
}

/* With no sizes, each part is one step along the axis, so its position need not be a constant. */
static void take_part_directly(qd_node *reader, const qd_node *split)
{
    int64_t axis = qd_attr_int(split, "axis", 0);
    qd_value *position = reader->inputs[1];
    int64_t start = 0;
    int64_t end = 0;
    if (find_part(qd_value_constant(qd_node_input(split, 1)), qd_value_constant(position), &start, &end)) {
        become_slice(reader, split->inputs[0], &start, &end, &axis, 1);
        return;
    }
    qd_builder b = qd_builder_before(reader);
    if (qd_attr_int(split, "keepdims", 1))
        position = QD_BUILD(&b, "Reshape", position, qd_build_ints(&b, &(int64_t){1}, 1));
    become(reader, "Gather", split->inputs[0], position);
    qd_attr_set_int(reader, "axis", axis);
}

void qd_retire_split_to_sequence(qd_node *node)
{
    qd_value *sequence = qd_node_output(node, 0);
    if (!qd_node_input(node, 0) || node->output_count != 1 || !sequence || sequence->is_output)
        return;
    for (const qd_attr *attr = node->attrs; attr; attr = attr->next)
        if (attr->kind != QD_ATTR_INT)
            return;
    QD_EACH_USE(use, sequence)
        if (!takes_known_part(use, qd_node_input(node, 1)))
            return;
    QD_EACH_USE(use, sequence)
        take_part_directly(use->node, node);
    qd_node_remove(node);
}
