#include "quant/rules.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/spelling.h"

static bool matches_name(const qd_layer_rule *rule, const qd_node *node)
{
    /* A name copied from a report must match itself, even if it has brackets. */
    return !rule->match || strcmp(rule->match, node->name) == 0 || fnmatch(rule->match, node->name, 0) == 0;
}

bool qd_rule_matches(const qd_layer_rule *rule, const qd_node *node)
{
    return (!rule->op || qd_node_is(node, rule->op)) && matches_name(rule, node);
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

static qd_status check_rule(const qd_layer_rule *rule, const qd_graph *graph, qd_error *err)
{
    bool has_name = false;
    QD_EACH_NODE(node, graph) {
        if (qd_rule_matches(rule, node))
            return QD_OK;
        has_name = has_name || matches_name(rule, node);
    }

    /* If the name fits some nodes, then it is their operators that did not. */
    bool blames_op = rule->op && (has_name || !rule->match);
    qd_suggestions near = {.word = blames_op ? rule->op : rule->match};
    QD_EACH_NODE(node, graph)
        if (!blames_op || matches_name(rule, node))
            qd_suggestions_offer(&near, blames_op ? node->op : node->name);
    return refuse(blames_op ? "op" : "the name", &near, err);
}

qd_status qd_rules_check(const qd_config *config, const qd_graph *graph, qd_error *err)
{
    for (size_t i = 0; i < config->rules.count; i++)
        QD_TRY_IN(check_rule(&config->rules.items[i], graph, err), err, "config: layers[%zu]", i);
    return QD_OK;
}
