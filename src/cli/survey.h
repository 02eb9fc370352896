/* What a model consists of: the document that `inspect` prints. docs/commands.md lists its keys. */
#ifndef QD_CLI_SURVEY_H
#define QD_CLI_SURVEY_H

#include "base/json.h"
#include "graph/graph.h"

/* NULL if memory is short. */
json_t *qd_survey(const qd_graph *graph);

#endif
