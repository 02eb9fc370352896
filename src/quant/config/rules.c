#include "quant/config/rules.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/spelling.h"
#include "graph/body.h"

static bool matches_name(const qd_layer_rule *rule, const qd_node *node)
{
    /* A name copied from a report must match itself, even if it has brackets. */
    return !rule->match || strcmp(rule->match, node->name) == 0 || fnmatch(rule->match, node->name, 0) == 0;
}

bool qd_rule_matches(const qd_layer_rule *rule, const qd_node *node)
{
    return (!rule->op || strcasecmp(node->op, rule->op) == 0) && matches_name(rule, node);
}

const qd_layer_rule *qd_rule_for(const qd_config *config, const qd_node *node)
{
    for (size_t i = config->rules.count; i-- > 0;)
        if (qd_rule_matches(&config->rules.items[i], node))
            return &config->rules.items[i];
    return NULL;
}

static qd_status refuse(const char *what, const qd_suggestions *near, qd_error *err)
{
    char names[QD_MESSAGE_BYTES / 2] = "";
    for (size_t i = 0; i < QD_SUGGESTIONS && near->nearest[i]; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s'%s'", i ? ", " : "", near->nearest[i]);
    return qd_fail(err, QD_INVALID_CONFIG, "%s '%s' matches no node; the nearest are %s", what, near->word,
                   names[0] ? names : "none");
}

typedef struct search {
    const qd_layer_rule *rule;
    bool has_match;
    bool has_name;
    bool blames_op;
    qd_suggestions near;
} search;

static void look_for_match(search *found, const qd_graph *graph)
{
    QD_EACH_NODE(node, graph) {
        found->has_match |= qd_rule_matches(found->rule, node);
        found->has_name |= matches_name(found->rule, node);
        QD_EACH_BODY(attr, node)
            look_for_match(found, attr->graph);
    }
}

static void look_for_likeness(search *found, const qd_graph *graph)
{
    QD_EACH_NODE(node, graph) {
        if (!found->blames_op || matches_name(found->rule, node))
            qd_suggestions_offer(&found->near, found->blames_op ? node->op : node->name);
        QD_EACH_BODY(attr, node)
            look_for_likeness(found, attr->graph);
    }
}

static qd_status check_rule(const qd_layer_rule *rule, const qd_graph *graph, qd_error *err)
{
    search found = {.rule = rule};
    look_for_match(&found, graph);
    if (found.has_match)
        return QD_OK;

    /* If the name fits some nodes, then it is their operators that did not. */
    found.blames_op = rule->op && (found.has_name || !rule->match);
    found.near.word = found.blames_op ? rule->op : rule->match;
    look_for_likeness(&found, graph);
    return refuse(found.blames_op ? "op" : "the name", &found.near, err);
}

qd_status qd_rules_check(const qd_config *config, const qd_graph *graph, qd_error *err)
{
    for (size_t i = 0; i < config->rules.count; i++)
        QD_TRY_IN(check_rule(&config->rules.items[i], graph, err), err, "config: layers[%zu]", i);
    for (size_t i = 0; i < config->plan.count; i++) {
        qd_layer_rule exact = {.match = config->plan.items[i].name};
        QD_TRY_IN(check_rule(&exact, graph, err), err, "config: plan: it is for another model");
    }
    return QD_OK;
}
