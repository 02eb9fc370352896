/* A first look at the inputs of layers, channel by channel, for smoothing and rounding to work from. */
#ifndef QD_QUANT_SURVEY_H
#define QD_QUANT_SURVEY_H

#include "quant/plan.h"
#include "quant/samples.h"

/* Whether the plan has a layer that qd_survey_inputs would look at. */
bool qd_needs_survey(const qd_plan *plan, const qd_graph *graph);

/* Sets `input` for each layer that quantizes its input and has weights of its own, if a sample reaches it.
 * Layers that read the same value in
 * the same way get the same record. */
qd_status qd_survey_inputs(qd_workshop *shop, const qd_graph *graph, const qd_samples *samples, qd_plan *plan,
                           qd_error *err);

#endif
