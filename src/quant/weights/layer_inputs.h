/* Watching a bounded sample of what layers read, to learn how to compensate for their weights' rounding. */
#ifndef QD_QUANT_WEIGHTS_LAYER_INPUTS_H
#define QD_QUANT_WEIGHTS_LAYER_INPUTS_H

#include "quant/plan.h"
#include "quant/samples.h"
#include "quant/weights/compensation.h"

enum {
    QD_WATCHED_FEEDS = 64 /* At most, evenly spread. */
};

/* What one layer reads, or several alike. */
typedef struct qd_layer_input {
    const qd_node *reader; /* The first. */
    qd_compensation compensation;
    bool is_solved;
} qd_layer_input;

typedef struct qd_layer_inputs {
    QD_LIST(qd_layer_input) list;
} qd_layer_inputs;

/* Whether samples would be of use to any layer of the plan. */
bool qd_layer_inputs_matter(const qd_plan *plan, const qd_graph *model);

/* `samples` may be none. The result refers to the model. Deinit it even on failure. */
qd_status qd_layer_inputs_init(qd_layer_inputs *inputs, qd_workshop *shop, const qd_graph *model,
                               const qd_samples *samples, const qd_plan *plan, qd_error *err);
void qd_layer_inputs_deinit(qd_layer_inputs *inputs);

/* NULL if the layer is not compensated, or no sample reached it. */
const qd_compensation *qd_compensation_for(const qd_layer_inputs *inputs, const qd_layer *layer, const qd_graph *model);

#endif
