#include "graph/attr.h"

#include <string.h>

#include "graph/body.h"

const qd_attr *qd_attr_find(const qd_node *node, const char *name)
{
    for (const qd_attr *attr = node->attrs; attr; attr = attr->next)
        if (strcmp(attr->name, name) == 0)
            return attr;
    return NULL;
}

static const qd_attr *find_of_kind(const qd_node *node, const char *name, qd_attr_kind kind)
{
    const qd_attr *attr = qd_attr_find(node, name);
    return attr && attr->kind == kind ? attr : NULL;
}

int64_t qd_attr_int(const qd_node *node, const char *name, int64_t fallback)
{
    const qd_attr *attr = find_of_kind(node, name, QD_ATTR_INT);
    return attr ? attr->ints[0] : fallback;
}

float qd_attr_float(const qd_node *node, const char *name, float fallback)
{
    const qd_attr *attr = find_of_kind(node, name, QD_ATTR_FLOAT);
    return attr ? attr->floats[0] : fallback;
}

const char *qd_attr_string(const qd_node *node, const char *name, const char *fallback)
{
    const qd_attr *attr = find_of_kind(node, name, QD_ATTR_STRING);
    return attr ? attr->strings[0] : fallback;
}

const qd_tensor *qd_attr_tensor(const qd_node *node, const char *name)
{
    const qd_attr *attr = find_of_kind(node, name, QD_ATTR_TENSOR);
    return attr ? attr->tensor : NULL;
}

const int64_t *qd_attr_ints(const qd_node *node, const char *name, size_t *count)
{
    const qd_attr *attr = find_of_kind(node, name, QD_ATTR_INTS);
    *count = attr ? attr->count : 0;
    return attr ? attr->ints : NULL;
}

const float *qd_attr_floats(const qd_node *node, const char *name, size_t *count)
{
    const qd_attr *attr = find_of_kind(node, name, QD_ATTR_FLOATS);
    *count = attr ? attr->count : 0;
    return attr ? attr->floats : NULL;
}

static const char *const *copy_strings(qd_arena *arena, const qd_attr *attr)
{
    const char **strings = QD_ARENA_NEW(arena, const char *, attr->count);
    for (size_t i = 0; strings && i < attr->count; i++)
        strings[i] = qd_arena_strdup(arena, attr->strings[i]);
    return strings;
}

static const qd_tensor *share_tensor(qd_graph *graph, const qd_tensor *tensor)
{
    qd_tensor *shared = QD_ARENA_NEW(&graph->arena, qd_tensor, 1);
    if (!shared || !qd_list_push(&graph->attr_tensors, shared)) {
        graph->arena.failed = true;
        return NULL;
    }
    *shared = qd_tensor_share(tensor);
    return shared;
}

/* Returns the body, or destroys it. */
static qd_graph *own_body(qd_graph *graph, qd_graph *body)
{
    if (body && qd_list_push(&graph->bodies, body))
        return body;
    qd_graph_destroy(body);
    graph->arena.failed = true;
    return NULL;
}

static qd_graph *clone_body(qd_graph *graph, const qd_graph *body)
{
    qd_graph *clone = NULL;
    qd_error out_of_memory;
    return own_body(graph, qd_graph_clone(body, &clone, &out_of_memory) == QD_OK ? clone : NULL);
}

static void copy_payload(qd_graph *graph, qd_attr *copy, const qd_attr *attr)
{
    switch (attr->kind) {
    case QD_ATTR_INT:
    case QD_ATTR_INTS:
        copy->ints = qd_arena_copy(&graph->arena, attr->ints, attr->count * sizeof(int64_t));
        break;
    case QD_ATTR_FLOAT:
    case QD_ATTR_FLOATS:
        copy->floats = qd_arena_copy(&graph->arena, attr->floats, attr->count * sizeof(float));
        break;
    case QD_ATTR_STRING:
    case QD_ATTR_STRINGS:
        copy->strings = copy_strings(&graph->arena, attr);
        break;
    case QD_ATTR_TENSOR:
        copy->tensor = share_tensor(graph, attr->tensor);
        break;
    case QD_ATTR_GRAPH:
        copy->graph = clone_body(graph, attr->graph);
        break;
    case QD_ATTR_OTHER:
        break;
    }
}

/* The link that points to the attribute, or the one at the list's end. */
static qd_attr **link_to(qd_node *node, const char *name)
{
    qd_attr **link = &node->attrs;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

void qd_attr_set(qd_node *node, const qd_attr *attr)
{
    qd_attr *copy = node ? QD_ARENA_NEW(&node->graph->arena, qd_attr, 1) : NULL;
    if (!copy)
        return;
    copy->name = qd_arena_strdup(&node->graph->arena, attr->name);
    copy->kind = attr->kind;
    copy->count = attr->count;
    copy_payload(node->graph, copy, attr);
    if (node->graph->arena.failed)
        return;

    qd_attr **link = link_to(node, attr->name);
    copy->next = *link ? (*link)->next : NULL;
    *link = copy;
}

void qd_node_adopt_body(qd_node *node, const char *name, qd_graph *body)
{
    if (!node) {
        qd_graph_destroy(body);
        return;
    }
    body = own_body(node->graph, body);
    qd_attr_set(node, &(qd_attr){.name = name, .kind = QD_ATTR_OTHER, .count = 1});
    if (node->graph->arena.failed)
        return;
    qd_attr *attr = *link_to(node, name);
    attr->kind = QD_ATTR_GRAPH;
    attr->graph = body;
}

void qd_attr_set_int(qd_node *node, const char *name, int64_t value)
{
    qd_attr_set(node, &(qd_attr){.name = name, .kind = QD_ATTR_INT, .count = 1, .ints = &value});
}

void qd_attr_set_float(qd_node *node, const char *name, float value)
{
    qd_attr_set(node, &(qd_attr){.name = name, .kind = QD_ATTR_FLOAT, .count = 1, .floats = &value});
}

void qd_attr_set_string(qd_node *node, const char *name, const char *value)
{
    qd_attr_set(node, &(qd_attr){.name = name, .kind = QD_ATTR_STRING, .count = 1, .strings = &value});
}

void qd_attr_set_ints(qd_node *node, const char *name, const int64_t *values, size_t count)
{
    qd_attr_set(node, &(qd_attr){.name = name, .kind = QD_ATTR_INTS, .count = count, .ints = values});
}

void qd_attr_remove(qd_node *node, const char *name)
{
    qd_attr **link = node ? link_to(node, name) : NULL;
    if (link && *link)
        *link = (*link)->next;
}

void qd_attr_copy_all(qd_node *to, const qd_node *from)
{
    for (const qd_attr *attr = from->attrs; attr; attr = attr->next)
        qd_attr_set(to, attr);
}
