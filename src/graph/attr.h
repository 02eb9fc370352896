/* The attributes of nodes. A getter takes an attribute of another kind for an absent one; qd_op_check refuses those. */
#ifndef QD_GRAPH_ATTR_H
#define QD_GRAPH_ATTR_H

#include "graph/graph.h"

/* NULL if absent. */
const qd_attr *qd_attr_find(const qd_node *node, const char *name);

int64_t qd_attr_int(const qd_node *node, const char *name, int64_t fallback);
float qd_attr_float(const qd_node *node, const char *name, float fallback);
const char *qd_attr_string(const qd_node *node, const char *name, const char *fallback);
const qd_tensor *qd_attr_tensor(const qd_node *node, const char *name);

/* NULL and a count of 0 if absent; an empty list is not NULL. */
const int64_t *qd_attr_ints(const qd_node *node, const char *name, size_t *count);
const float *qd_attr_floats(const qd_node *node, const char *name, size_t *count);

/* Adds or replaces an attribute, copying all that `attr` points to (the elements of tensors are shared). */
void qd_attr_set(qd_node *node, const qd_attr *attr);

void qd_attr_set_int(qd_node *node, const char *name, int64_t value);
void qd_attr_set_float(qd_node *node, const char *name, float value);
void qd_attr_set_string(qd_node *node, const char *name, const char *value);
void qd_attr_set_ints(qd_node *node, const char *name, const int64_t *values, size_t count);
void qd_attr_remove(qd_node *node, const char *name);

/* Gives `to` every attribute of `from`, which may belong to another graph. */
void qd_attr_copy_all(qd_node *to, const qd_node *from);

#endif
