/* Learning from the calibration samples all that emitting a plan needs. */
#ifndef QD_QUANT_ANALYSIS_H
#define QD_QUANT_ANALYSIS_H

#include "quant/placement.h"
#include "quant/samples.h"

/* Whether qd_analyse would look at samples for this plan. */
bool qd_analysis_uses_data(const qd_plan *plan, const qd_graph *model);

/* Rewrites the model in ways that change nothing in float but suit its rounding, sets up and calibrates the placement,
 * and rounds the plan's weights. `samples` may be none. Deinit the placement even on failure. */
qd_status qd_analyse(qd_workshop *shop, qd_graph *model, const qd_samples *samples, const qd_config *config,
                     qd_plan *plan, qd_placement *placement, qd_error *err);

#endif
