/* Every graph is copied, node by node. A message in the file is never changed, since it may be copied again. */
#include "onnx/inline.h"

#include <string.h>

#include "onnx/functions.h"
#include "onnx/names.h"

enum {
    MAX_CALL_DEPTH = 64,
    MAX_BODY_DEPTH = 30, /* What protobuf's 100 levels leave, so that the result can be read. */
    MAX_GROWTH_BYTES = 256 << 20,
    NODE_COST_BYTES = 512, /* Roughly what these take in memory, beside their text. */
    NAME_COST_BYTES = 32,
};

typedef QD_LIST(Onnx__Node *) node_list;

/* One call of a function. */
typedef struct call {
    const Onnx__Function *function;
    const char *label;
    const struct scope *caller;
    qd_map arguments; /* The calling node's attributes. */
    qd_map defaults;
} call;

/* The top of a function, or a graph. */
typedef struct scope {
    const call *call;          /* NULL outside functions, where names stay as they are. */
    const struct scope *outer; /* Within the same call. */
    qd_map names;              /* From the function's names to the model's; "" for an omitted input. */
} scope;

typedef struct inliner {
    qd_arena *arena;
    qd_functions library;
    qd_name_pool tensor_names;
    qd_name_pool node_names;
    size_t bytes_left;
    int call_depth;
    int body_depth;
    bool is_blamed; /* Whether the error names a function yet. */
} inliner;

/* Only what calls add is counted. */
static qd_status spend(inliner *self, size_t bytes, qd_error *err)
{
    bytes = self->call_depth > 0 ? bytes : 0;
    if (bytes > self->bytes_left)
        return qd_fail(err, QD_UNSUPPORTED, "the model's functions expand to too many nodes");
    self->bytes_left -= bytes;
    return qd_arena_status(self->arena, err);
}

/* Names */

static void reserve_names(inliner *self, const Onnx__Graph *graph)
{
    for (size_t i = 0; i < graph->n_input; i++)
        qd_name_pool_reserve(&self->tensor_names, qd_wire_text(graph->input[i]->name));
    for (size_t i = 0; i < graph->n_initializer; i++)
        qd_name_pool_reserve(&self->tensor_names, qd_wire_text(graph->initializer[i]->name));
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__Node *node = graph->node[i];
        qd_name_pool_reserve(&self->node_names, qd_wire_text(node->name));
        for (size_t slot = 0; slot < node->n_input; slot++)
            qd_name_pool_reserve(&self->tensor_names, node->input[slot]);
        for (size_t slot = 0; slot < node->n_output; slot++)
            qd_name_pool_reserve(&self->tensor_names, node->output[slot]);
        for (size_t k = 0; k < node->n_attribute; k++)
            if (node->attribute[k]->g)
                reserve_names(self, node->attribute[k]->g);
    }
}

static qd_status take_name(inliner *self, qd_name_pool *pool, const call *in, const char *name, char **taken,
                           qd_error *err)
{
    QD_TRY(spend(self, NAME_COST_BYTES + strlen(in->label) + strlen(name), err));
    *taken = (char *)qd_name_pool_take(pool, qd_wire_text(qd_arena_printf(self->arena, "%s/%s", in->label, name)));
    return qd_arena_status(self->arena, err);
}

static qd_status bind(inliner *self, qd_map *map, const char *name, const void *meaning, qd_error *err)
{
    QD_TRY(spend(self, NAME_COST_BYTES + strlen(qd_wire_text(name)), err));
    return qd_map_put(map, qd_wire_text(name), (void *)meaning) ? QD_OK : qd_fail_memory(err);
}

/* Gives a tensor of the scope a name that nothing else in the model has, unless it has one already. */
static qd_status declare(inliner *self, scope *in, const char *name, qd_error *err)
{
    if (!in->call || !qd_wire_text(name)[0] || qd_map_get(&in->names, name))
        return QD_OK;
    char *unique;
    QD_TRY(take_name(self, &self->tensor_names, in->call, name, &unique, err));
    return bind(self, &in->names, name, unique, err);
}

static qd_status translate(inliner *self, const scope *in, char **name, qd_error *err)
{
    if (in->call && qd_wire_text(*name)[0]) {
        while (in && !qd_map_get(&in->names, *name))
            in = in->outer;
        if (!in)
            return qd_fail(err, QD_INVALID_MODEL, "tensor '%s' is not defined in the function", *name);
        QD_TRY(spend(self, strlen(*name), err));
        *name = qd_map_get(&in->names, *name);
    }
    return spend(self, NAME_COST_BYTES + strlen(qd_wire_text(*name)), err);
}

/* Points `*names` at a translated copy. */
static qd_status translate_all(inliner *self, const scope *in, char ***names, size_t count, qd_error *err)
{
    *names = qd_arena_copy(self->arena, *names, count * sizeof **names);
    QD_TRY(qd_arena_status(self->arena, err));
    for (size_t i = 0; i < count; i++)
        QD_TRY(translate(self, in, &(*names)[i], err));
    return QD_OK;
}

/* Attributes */

static qd_status copy_graph(inliner *self, const scope *outer, Onnx__Graph **graph, qd_error *err);

/* Follows references up through the calls. `*in` becomes the scope in which the value was written. NULL if none was. */
static const Onnx__Attribute *resolve(const Onnx__Attribute *attribute, const scope **in)
{
    const char *name = qd_wire_text(attribute->ref_attr_name);
    const call *current = (*in)->call;
    if (!name[0] || !current)
        return attribute;
    const Onnx__Attribute *argument = qd_map_get(&current->arguments, name);
    const scope *where = current->caller;
    const Onnx__Attribute *value = argument ? resolve(argument, &where) : NULL;
    if (value)
        *in = where;
    return value ? value : qd_map_get(&current->defaults, name);
}

/* A tensor's elements may be copied for each use. */
static size_t cost_of_tensor(const Onnx__Tensor *tensor)
{
    if (!tensor)
        return 0;
    size_t raw_bytes = tensor->has_raw_data ? qd_wire_raw_data(tensor).len : 0;
    return NODE_COST_BYTES + protobuf_c_message_get_packed_size(&tensor->base) + raw_bytes;
}

static size_t cost_of_attribute(const Onnx__Attribute *attribute)
{
    const Onnx__SparseTensor *sparse = attribute->sparse_tensor;
    return protobuf_c_message_get_packed_size(&attribute->base) + cost_of_tensor(attribute->t) +
           (sparse ? cost_of_tensor(sparse->values) + cost_of_tensor(sparse->indices) : 0);
}

static qd_status copy_attribute(inliner *self, const scope *in, const Onnx__Attribute *written, Onnx__Node *node,
                                qd_error *err)
{
    QD_TRY(spend(self, NODE_COST_BYTES / 2 + strlen(qd_wire_text(written->ref_attr_name)), err));
    const Onnx__Attribute *value = resolve(written, &in);
    if (!value)
        return QD_OK;
    Onnx__Attribute *copy = qd_arena_copy(self->arena, value, sizeof *value);
    if (!copy)
        return qd_fail_memory(err);
    copy->name = written->name;
    node->attribute[node->n_attribute++] = copy;
    QD_TRY(spend(self, cost_of_attribute(copy), err));
    return copy->g ? copy_graph(self, in, &copy->g, err) : QD_OK;
}

/* Nodes */

static qd_status expand_call(inliner *self, const scope *caller, const Onnx__Node *node, const Onnx__Function *function,
                             node_list *out, qd_error *err);

static qd_status copy_node(inliner *self, const scope *in, const Onnx__Node *written, node_list *out, qd_error *err)
{
    size_t text_bytes = strlen(qd_wire_text(written->domain)) + strlen(qd_wire_text(written->op_type)) +
                        strlen(qd_wire_text(written->overload));
    QD_TRY(spend(self, NODE_COST_BYTES + text_bytes, err));
    Onnx__Node *node = qd_arena_copy(self->arena, written, sizeof *written);
    if (!node)
        return qd_fail_memory(err);
    QD_TRY(translate_all(self, in, &node->input, node->n_input, err));
    QD_TRY(translate_all(self, in, &node->output, node->n_output, err));
    if (in->call) {
        QD_TRY(take_name(self, &self->node_names, in->call, qd_wire_label(written), &node->name, err));
        node->base.n_unknown_fields = 0; /* Documentation, which every call would repeat. */
    }
    const Onnx__Function *function = qd_functions_find(&self->library, node);
    if (function)
        return expand_call(self, in, node, function, out, err);

    const Onnx__Function *from = in->call ? in->call->function : NULL;
    QD_TRY_IN(qd_functions_admit(&self->library, node, from, err), err, "operator %s", qd_wire_text(node->op_type));
    node->n_attribute = 0;
    node->attribute = QD_ARENA_NEW(self->arena, Onnx__Attribute *, written->n_attribute);
    for (size_t i = 0; i < written->n_attribute; i++)
        QD_TRY(copy_attribute(self, in, written->attribute[i], node, err));
    return qd_list_push(out, node) ? QD_OK : qd_fail_memory(err);
}

static qd_status copy_nodes(inliner *self, scope *in, Onnx__Node *const *nodes, size_t count, node_list *out,
                            qd_error *err)
{
    for (size_t i = 0; i < count; i++)
        for (size_t slot = 0; slot < nodes[i]->n_output; slot++)
            QD_TRY(declare(self, in, nodes[i]->output[slot], err));
    for (size_t i = 0; i < count; i++)
        QD_TRY(copy_node(self, in, nodes[i], out, err));
    return QD_OK;
}

/* Calls */

static qd_status bind_arguments(inliner *self, call *made, scope *top, const Onnx__Node *node, qd_error *err)
{
    const Onnx__Function *function = made->function;
    if (node->n_input > function->n_input || node->n_output > function->n_output)
        return qd_fail(err, QD_INVALID_MODEL, "it has %zu inputs and %zu outputs, but is called with %zu and %zu",
                       function->n_input, function->n_output, node->n_input, node->n_output);
    for (size_t slot = 0; slot < function->n_input; slot++)
        QD_TRY(bind(self, &top->names, function->input[slot], slot < node->n_input ? node->input[slot] : "", err));
    for (size_t i = 0; i < node->n_attribute; i++)
        QD_TRY(bind(self, &made->arguments, node->attribute[i]->name, node->attribute[i], err));
    for (size_t i = 0; i < function->n_defaults; i++)
        QD_TRY(bind(self, &made->defaults, function->defaults[i]->name, function->defaults[i], err));
    return QD_OK;
}

/* An output that is an input too, or an earlier output, has its name already, and so needs a node of its own. */
static qd_status bind_output(inliner *self, scope *top, const char *formal, char *actual, node_list *out, qd_error *err)
{
    char *bound = qd_map_get(&top->names, formal);
    if (!bound)
        return bind(self, &top->names, formal, actual, err);
    QD_TRY(spend(self, NODE_COST_BYTES + strlen(bound), err));
    Onnx__Node *identity = qd_wire_new_identity(self->arena, bound, actual);
    if (!identity || !qd_list_push(out, identity))
        return qd_fail_memory(err);
    return qd_functions_admit(&self->library, identity, top->call->function, err);
}

static qd_status fill_call(inliner *self, call *made, scope *top, const Onnx__Node *node, node_list *out, qd_error *err)
{
    for (const call *earlier = made->caller->call; earlier; earlier = earlier->caller->call)
        if (earlier->function == made->function)
            return qd_fail(err, QD_INVALID_MODEL, "it calls itself");
    if (self->call_depth > MAX_CALL_DEPTH)
        return qd_fail(err, QD_UNSUPPORTED, "calls are nested more than %d deep", MAX_CALL_DEPTH);
    QD_TRY(bind_arguments(self, made, top, node, err));
    for (size_t slot = 0; slot < node->n_output; slot++)
        if (node->output[slot][0])
            QD_TRY(bind_output(self, top, made->function->output[slot], node->output[slot], out, err));
    return copy_nodes(self, top, made->function->node, made->function->n_node, out, err);
}

/* The node's names are the model's already, but its attributes are as they were written in `caller`. */
static qd_status expand_call(inliner *self, const scope *caller, const Onnx__Node *node, const Onnx__Function *function,
                             node_list *out, qd_error *err)
{
    call made = {.function = function, .label = qd_wire_label(node), .caller = caller};
    scope top = {.call = &made};
    self->call_depth++;
    qd_status status = fill_call(self, &made, &top, node, out, err);
    self->call_depth--;
    qd_map_deinit(&top.names);
    qd_map_deinit(&made.arguments);
    qd_map_deinit(&made.defaults);
    /* Naming every call on the way would push the cause out of the message. */
    if (status != QD_OK && !self->is_blamed)
        qd_error_prefix(err, "function '%s'", qd_wire_text(function->name));
    self->is_blamed |= status != QD_OK;
    return status;
}

/* Graphs */

static qd_status copy_ports(inliner *self, const scope *in, Onnx__Port ***ports, size_t count, qd_error *err)
{
    *ports = qd_arena_copy(self->arena, *ports, count * sizeof(Onnx__Port *));
    for (size_t i = 0; *ports && i < count; i++) {
        Onnx__Port *port = (*ports)[i] = qd_arena_copy(self->arena, (*ports)[i], sizeof *port);
        QD_TRY(port ? spend(self, NODE_COST_BYTES, err) : qd_fail_memory(err));
        QD_TRY(translate(self, in, &port->name, err));
    }
    return qd_arena_status(self->arena, err);
}

static qd_status copy_weight(inliner *self, scope *in, Onnx__Tensor **weight, qd_error *err)
{
    QD_TRY(spend(self, cost_of_tensor(*weight), err));
    QD_TRY(declare(self, in, (*weight)->name, err));
    *weight = qd_arena_copy(self->arena, *weight, sizeof **weight);
    return *weight ? translate(self, in, &(*weight)->name, err) : qd_fail_memory(err);
}

static qd_status fill_graph(inliner *self, scope *in, Onnx__Graph *graph, node_list *nodes, qd_error *err)
{
    if (in->call && graph->n_sparse_initializer > 0)
        return qd_fail(err, QD_UNSUPPORTED, "sparse weights inside a function are not supported");
    graph->initializer = qd_arena_copy(self->arena, graph->initializer, graph->n_initializer * sizeof(Onnx__Tensor *));
    QD_TRY(qd_arena_status(self->arena, err));
    for (size_t i = 0; i < graph->n_initializer; i++)
        QD_TRY(copy_weight(self, in, &graph->initializer[i], err));
    for (size_t i = 0; i < graph->n_input; i++)
        QD_TRY(declare(self, in, graph->input[i]->name, err));
    QD_TRY(copy_ports(self, in, &graph->input, graph->n_input, err));
    QD_TRY(copy_nodes(self, in, graph->node, graph->n_node, nodes, err));
    graph->node = qd_arena_copy(self->arena, nodes->items, nodes->count * sizeof(Onnx__Node *));
    graph->n_node = nodes->count;
    return copy_ports(self, in, &graph->output, graph->n_output, err);
}

/* Points `*graph` at a copy with no calls. */
static qd_status copy_graph(inliner *self, const scope *outer, Onnx__Graph **graph, qd_error *err)
{
    if (self->body_depth > MAX_BODY_DEPTH)
        return qd_fail(err, QD_UNSUPPORTED, "subgraphs are nested more than %d deep", MAX_BODY_DEPTH);
    *graph = qd_arena_copy(self->arena, *graph, sizeof **graph);
    if (!*graph)
        return qd_fail_memory(err);
    scope in = {.call = outer->call, .outer = outer};
    node_list nodes = {0};
    self->body_depth++;
    qd_status status = fill_graph(self, &in, *graph, &nodes, err);
    self->body_depth--;
    qd_free(nodes.items);
    qd_map_deinit(&in.names);
    return status;
}

static qd_status inline_all(inliner *self, Onnx__Model *model, qd_error *err)
{
    QD_TRY(qd_functions_init(&self->library, model, self->arena, err));
    reserve_names(self, model->graph);
    QD_TRY(copy_graph(self, &(scope){0}, &model->graph, err));
    return qd_functions_set_opsets(&self->library, model, err);
}

qd_status qd_inline_functions(Onnx__Model *model, size_t file_bytes, qd_arena *arena, qd_error *err)
{
    if (model->n_functions == 0)
        return QD_OK;
    inliner self = {.arena = arena, .tensor_names.arena = arena, .node_names.arena = arena};
    self.bytes_left = MAX_GROWTH_BYTES + 2 * file_bytes;
    qd_status status = inline_all(&self, model, err);
    qd_functions_deinit(&self.library);
    qd_map_deinit(&self.tensor_names.taken);
    qd_map_deinit(&self.node_names.taken);
    return status;
}
