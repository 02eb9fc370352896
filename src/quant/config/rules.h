/* Matching the config's `layers` against the nodes of a model. */
#ifndef QD_QUANT_CONFIG_RULES_H
#define QD_QUANT_CONFIG_RULES_H

#include "graph/graph.h"
#include "quant/config/config.h"

/* The last rule that matches the node; NULL if none does. */
const qd_layer_rule *qd_rule_for(const qd_config *config, const qd_node *node);

bool qd_rule_matches(const qd_layer_rule *rule, const qd_node *node);

/* Refuses a rule, or an entry of the plan, that matches no node of the source, giving the nearest names. */
qd_status qd_rules_check(const qd_config *config, const qd_graph *graph, qd_error *err);

#endif
