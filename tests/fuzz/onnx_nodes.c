/* Changes to a node: its operator, its attributes and its wiring. */
#include <string.h>

#include "ops/registry.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/onnx_parts.h"

/* Values of string attributes. */
static const char *const words[] = {
    "SAME_UPPER",  "SAME_LOWER",    "VALID",         "NOTSET",     "constant",
    "reflect",     "edge",          "wrap",          "nearest",    "linear",
    "cubic",       "half_pixel",    "align_corners", "asymmetric", "tf_crop_and_resize",
    "not_larger",  "not_smaller",   "ceil",          "floor",      "zeros",
    "border",      "reflection",    "none",          "add",        "mul",
    "max",         "min",           "sum",           "mean",       "avg",
    "reverse",     "bidirectional", "Relu",          "Tanh",       "Clip",
    "HardSigmoid", "CRD",           "LEFT",
};

static char *copy_text(onnx_parts *parts, const char *text, size_t bytes)
{
    return memcpy(parts_alloc(parts, bytes + 1), text, bytes);
}

static void change_text(onnx_parts *parts, ProtobufCBinaryData *text)
{
    if (text->len == 0 || one_in(parts->dice, 2)) {
        const char *word = PICK(parts->dice, words);
        *text = (ProtobufCBinaryData){strlen(word), (uint8_t *)copy_text(parts, word, strlen(word))};
        return;
    }
    size_t room = text->len + 4;
    text->data = memcpy(parts_alloc(parts, room), text->data, text->len);
    text->len = LLVMFuzzerMutate(text->data, text->len, room);
}

/* Now and then drops an item of a list, or adds one. Yields one of its items, or NULL if there is none. */
#define STIR(parts, message, field) \
    stir(parts, &(message)->field, &(message)->n_##field, sizeof(__typeof__(*(message)->field)))

static void *stir(onnx_parts *parts, void *items_address, size_t *count, size_t item_bytes)
{
    char *items;
    memcpy(&items, items_address, sizeof items);
    if (one_in(parts->dice, 8))
        parts_drop(parts, items, count, item_bytes);
    else if (*count == 0 || one_in(parts->dice, 8))
        items = parts_repeat(parts, items, count, item_bytes);
    memcpy(items_address, &items, sizeof items);
    return *count > 0 ? items + roll(parts->dice, *count) * item_bytes : NULL;
}

static void change_list(onnx_parts *parts, Onnx__Attribute *attribute)
{
    if (attribute->type == QD_WIRE_ATTR_INTS) {
        int64_t *item = STIR(parts, attribute, ints);
        if (item)
            *item = other_integer(parts->dice, *item);
    } else if (attribute->type == QD_WIRE_ATTR_FLOATS) {
        float *item = STIR(parts, attribute, floats);
        if (item)
            *item = (float)other_real(parts->dice, *item);
    } else if (attribute->type == QD_WIRE_ATTR_STRINGS) {
        ProtobufCBinaryData *item = STIR(parts, attribute, strings);
        if (item)
            change_text(parts, item);
    }
}

static void change_value(onnx_parts *parts, Onnx__Attribute *attribute)
{
    if (attribute->type == QD_WIRE_ATTR_INT) {
        attribute->has_i = true;
        attribute->i = other_integer(parts->dice, attribute->i);
    } else if (attribute->type == QD_WIRE_ATTR_FLOAT) {
        attribute->has_f = true;
        attribute->f = (float)other_real(parts->dice, attribute->f);
    } else if (attribute->type == QD_WIRE_ATTR_STRING) {
        attribute->has_s = true;
        change_text(parts, &attribute->s);
    } else {
        change_list(parts, attribute);
    }
}

bool change_attribute(onnx_parts *parts)
{
    Onnx__Attribute *attribute = ANY(parts, attributes);
    if (attribute && one_in(parts->dice, 32))
        attribute->type = (int32_t)roll(parts->dice, 15);
    else if (attribute)
        change_value(parts, attribute);
    return attribute != NULL;
}

static const qd_op *op_of(onnx_parts *parts, const Onnx__Node *node)
{
    const char *name = qd_wire_text(node->op_type);
    if (!qd_wire_is_default_domain(node->domain))
        name = qd_arena_printf(&parts->arena, "%s:%s", node->domain, name);
    return name ? qd_op_find(name) : NULL;
}

/* From a kind in qd_op.attributes, and whatever follows it. */
static int32_t wire_kind(const char *kind)
{
    bool is_list = kind[strcspn(kind, " !") - 1] == 's';
    if (kind[0] == 'f')
        return is_list ? QD_WIRE_ATTR_FLOATS : QD_WIRE_ATTR_FLOAT;
    if (kind[0] == 's')
        return is_list ? QD_WIRE_ATTR_STRINGS : QD_WIRE_ATTR_STRING;
    return is_list ? QD_WIRE_ATTR_INTS : QD_WIRE_ATTR_INT;
}

/* One of the entries of qd_op.attributes, to the end of that text. */
static const char *pick_declaration(dice *d, const char *declared)
{
    const char *picked = declared;
    size_t seen = 1;
    for (const char *space = strchr(declared, ' '); space; space = strchr(space + 1, ' '))
        if (one_in(d, ++seen))
            picked = space + 1;
    return picked;
}

/* Lists for windows mostly have one entry for each of two axes, or two. */
static void fill_with_ones(onnx_parts *parts, Onnx__Attribute *attribute)
{
    static const size_t counts[] = {1, 2, 2, 2, 3, 4, 4};
    attribute->n_ints = PICK(parts->dice, counts);
    attribute->ints = parts_alloc(parts, attribute->n_ints * sizeof(int64_t));
    for (size_t i = 0; i < attribute->n_ints; i++)
        attribute->ints[i] = 1;
}

bool add_attribute(onnx_parts *parts)
{
    Onnx__Node *node = ANY(parts, nodes);
    const qd_op *op = node ? op_of(parts, node) : NULL;
    const char *declared = op && op->attributes ? pick_declaration(parts->dice, op->attributes) : "";
    const char *colon = strchr(declared, ':');
    if (!colon)
        return false;
    Onnx__Attribute *added = parts_new(parts, &onnx__attribute__descriptor);
    added->name = copy_text(parts, declared, (size_t)(colon - declared));
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(qd_wire_text(node->attribute[i]->name), added->name) == 0)
            return false;

    added->has_type = true;
    added->type = wire_kind(colon + 1);
    if (added->type == QD_WIRE_ATTR_INTS)
        fill_with_ones(parts, added);
    change_value(parts, added);
    REPEAT_ITEM(parts, node, attribute);
    node->attribute[node->n_attribute - 1] = added;
    return true;
}

bool drop_attribute(onnx_parts *parts)
{
    Onnx__Node *node = ANY(parts, nodes);
    if (!node || node->n_attribute == 0)
        return false;
    DROP_ITEM(parts, node, attribute);
    return true;
}

/* Neighbours in the registry tend to take the same inputs. */
bool change_operator(onnx_parts *parts)
{
    Onnx__Node *node = ANY(parts, nodes);
    if (!node)
        return false;
    const qd_op *old = op_of(parts, node);
    size_t at = 0;
    while (qd_op_at(at) && qd_op_at(at) != old)
        at++;
    const qd_op *op = qd_op_at(one_in(parts->dice, 2) ? at + roll(parts->dice, 9) - 4 : roll(parts->dice, 320));
    if (!op || !qd_op_is_public(op->name))
        return false;

    const char *colon = strchr(op->name, ':');
    node->domain = colon ? copy_text(parts, op->name, (size_t)(colon - op->name)) : NULL;
    node->op_type = (char *)(colon ? colon + 1 : op->name);
    if (one_in(parts->dice, 2))
        node->n_attribute = 0;
    return true;
}

bool change_input(onnx_parts *parts)
{
    Onnx__Node *node = ANY(parts, nodes);
    char *name = ANY(parts, value_names);
    char **input = node && name ? STIR(parts, node, input) : NULL;
    if (input)
        *input = one_in(parts->dice, 3) ? (char *)"" : name;
    return input != NULL;
}

/* An output that is left out goes from the graph's outputs too, and one that is added joins them. */
bool change_output(onnx_parts *parts)
{
    Onnx__Node *node = ANY(parts, nodes);
    Onnx__Graph *graph = ANY(parts, graphs);
    if (!node || !graph || node->n_output == 0)
        return false;
    if (one_in(parts->dice, 2)) {
        Onnx__Port *port = parts_new(parts, &onnx__port__descriptor);
        port->name = parts_alloc(parts, 2);
        port->name[0] = (char)('0' + node->n_output % 10);
        REPEAT_ITEM(parts, node, output);
        REPEAT_ITEM(parts, graph, output);
        node->output[node->n_output - 1] = port->name;
        graph->output[graph->n_output - 1] = port;
        return true;
    }
    char **output = &node->output[roll(parts->dice, node->n_output)];
    for (size_t i = graph->n_output; i-- > 0;)
        if (strcmp(qd_wire_text(graph->output[i]->name), *output) == 0)
            graph->output[i] = graph->output[--graph->n_output];
    *output = (char *)"";
    return true;
}
