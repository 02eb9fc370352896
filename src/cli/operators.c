/* quantd operators: the operators that a model may use, from the registry. */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "ops/registry.h"

static json_t *describe_arity(qd_arity arity)
{
    json_t *most = arity.most == QD_VARIADIC ? json_null() : json_integer((json_int_t)arity.most);
    return json_pack("{s:I, s:o}", "least", (json_int_t)arity.least, "most", most);
}

/* The names in "axis:int perm:ints". */
static json_t *describe_attributes(const char *declared)
{
    json_t *names = json_array();
    for (const char *at = declared ? declared : ""; *at; at += strspn(at, " ")) {
        names = qd_json_appended(names, json_stringn(at, strcspn(at, ":")));
        at += strcspn(at, " ");
    }
    return names;
}

static json_t *describe(const qd_op *op)
{
    const char *colon = strchr(op->name, ':');
    json_t *domain = colon ? json_stringn(op->name, (size_t)(colon - op->name)) : json_string("ai.onnx");
    return json_pack("{s:o, s:s, s:o, s:o, s:o}", "domain", domain, "name", colon ? colon + 1 : op->name, "inputs",
                     describe_arity(op->inputs), "outputs", describe_arity(op->outputs), "attributes",
                     describe_attributes(op->attributes));
}

/* ONNX's own come first. */
static int by_domain_and_name(const void *a, const void *b)
{
    const char *first = (*(const qd_op *const *)a)->name;
    const char *second = (*(const qd_op *const *)b)->name;
    int by_domain = (strchr(first, ':') != NULL) - (strchr(second, ':') != NULL);
    return by_domain ? by_domain : strcmp(first, second);
}

static json_t *list_operators(void)
{
    QD_LIST(const qd_op *) ops = {0};
    bool complete = true;
    for (size_t i = 0; qd_op_at(i); i++)
        if (qd_op_is_public(qd_op_at(i)->name))
            complete &= qd_list_push(&ops, qd_op_at(i));
    if (ops.count > 1)
        qsort(ops.items, ops.count, sizeof(const qd_op *), by_domain_and_name);
    json_t *list = complete ? json_array() : NULL;
    for (size_t i = 0; i < ops.count; i++)
        list = qd_json_appended(list, describe(ops.items[i]));
    qd_free(ops.items);
    return list;
}

int qd_command_operators(int argc, char **argv)
{
    const qd_usage usage = {.command = "operators", .summary = "Lists the operators that quantd runs, as JSON."};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;
    json_t *list = list_operators();
    qd_error err;
    qd_status status = qd_print_json(list, &err);
    json_decref(list);
    return qd_command_exit(status, &err);
}
