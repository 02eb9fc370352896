#include "onnx/functions.h"

#include <inttypes.h>
#include <string.h>

#include "onnx/upgrade.h"

static const char *full_domain(const char *domain)
{
    return qd_wire_is_default_domain(domain) ? "ai.onnx" : domain;
}

/* Keys are empty if the arena has failed. */
static const char *function_key(qd_arena *arena, const char *domain, const char *name, const char *overload)
{
    domain = full_domain(domain);
    name = qd_wire_text(name);
    return qd_wire_text(
        qd_arena_printf(arena, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain, name, qd_wire_text(overload)));
}

static const char *import_key(qd_arena *arena, const Onnx__Function *function, const char *domain)
{
    return qd_wire_text(qd_arena_printf(arena, "%p %s", (const void *)function, full_domain(domain)));
}

static qd_status add_import(qd_functions *library, const Onnx__Function *function, Onnx__Opset *opset, qd_error *err)
{
    if (!qd_map_put(&library->imports, import_key(library->arena, function, opset->domain), opset))
        return qd_fail_memory(err);
    return function || qd_list_push(&library->opsets, opset) ? QD_OK : qd_fail_memory(err);
}

static qd_status add_function(qd_functions *library, Onnx__Function *function, qd_error *err)
{
    const char *key = function_key(library->arena, function->domain, function->name, function->overload);
    QD_TRY(qd_arena_status(library->arena, err));
    if (qd_map_get(&library->functions, key))
        return qd_fail(err, QD_INVALID_MODEL, "function '%s' is defined twice", qd_wire_text(function->name));
    if (!qd_map_put(&library->functions, key, function))
        return qd_fail_memory(err);
    if (!qd_wire_is_default_domain(function->domain) && !qd_map_put(&library->idle_domains, function->domain, function))
        return qd_fail_memory(err);
    for (size_t i = 0; i < function->n_opset_import; i++)
        QD_TRY(add_import(library, function, function->opset_import[i], err));
    return QD_OK;
}

qd_status qd_functions_init(qd_functions *library, const Onnx__Model *model, qd_arena *arena, qd_error *err)
{
    *library = (qd_functions){.arena = arena};
    for (size_t i = 0; i < model->n_opset_import; i++)
        QD_TRY(add_import(library, NULL, model->opset_import[i], err));
    for (size_t i = 0; i < model->n_functions; i++)
        QD_TRY(add_function(library, model->functions[i], err));
    return qd_arena_status(arena, err);
}

void qd_functions_deinit(qd_functions *library)
{
    qd_map_deinit(&library->functions);
    qd_map_deinit(&library->imports);
    qd_map_deinit(&library->idle_domains);
    qd_free(library->opsets.items);
}

const Onnx__Function *qd_functions_find(const qd_functions *library, const Onnx__Node *node)
{
    return qd_map_get(&library->functions, function_key(library->arena, node->domain, node->op_type, node->overload));
}

/* ONNX lets a function have another opset than its model, as long as its own operators did not change in between. */
static bool is_same_operator(const Onnx__Node *node, int64_t own, int64_t models)
{
    bool is_default = strcmp(full_domain(node->domain), full_domain("")) == 0;
    return own == models || (is_default && qd_onnx_is_unchanged(qd_wire_text(node->op_type), own, models));
}

qd_status qd_functions_admit(qd_functions *library, const Onnx__Node *node, const Onnx__Function *from, qd_error *err)
{
    const char *domain = full_domain(node->domain);
    if (qd_map_get(&library->idle_domains, domain) && !qd_map_put(&library->idle_domains, domain, NULL))
        return qd_fail_memory(err);
    if (!from)
        return QD_OK;

    Onnx__Opset *own = qd_map_get(&library->imports, import_key(library->arena, from, domain));
    const Onnx__Opset *models = qd_map_get(&library->imports, import_key(library->arena, NULL, domain));
    QD_TRY(qd_arena_status(library->arena, err));
    if (own && !models)
        return add_import(library, NULL, own, err);
    if (own && !is_same_operator(node, own->version, models->version))
        return qd_fail(err, QD_UNSUPPORTED,
                       "it is written for opset %" PRId64 " of %s, and the model for %" PRId64
                       "; export both at one opset, or use onnx.inliner with convert_version",
                       own->version, domain, models->version);
    return QD_OK;
}

qd_status qd_functions_set_opsets(const qd_functions *library, Onnx__Model *model, qd_error *err)
{
    model->n_opset_import = 0;
    model->opset_import = QD_ARENA_NEW(library->arena, Onnx__Opset *, library->opsets.count);
    if (!model->opset_import)
        return qd_fail_memory(err);
    for (size_t i = 0; i < library->opsets.count; i++)
        if (!qd_map_get(&library->idle_domains, full_domain(library->opsets.items[i]->domain)))
            model->opset_import[model->n_opset_import++] = library->opsets.items[i];
    return QD_OK;
}
