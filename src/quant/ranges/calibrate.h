/* Choosing the range of each activation that a plan puts in 8 bits, from the values that it takes in float. */
#ifndef QD_QUANT_RANGES_CALIBRATE_H
#define QD_QUANT_RANGES_CALIBRATE_H

#include "quant/placement.h"
#include "quant/samples.h"

/* Places the plan, and calibrates the sites that are not calibrated yet. A layer that no sample reaches has no range to
 * go by: it becomes w8, and a warning says so. */
qd_status qd_calibrate(qd_workshop *shop, const qd_graph *model, const qd_samples *samples, const qd_config *config,
                       qd_plan *plan, qd_placement *placement, qd_error *err);

#endif
