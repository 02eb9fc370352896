/* The widest range that is of any use to an activation. It takes no values beyond a Clip that makes it, and needs none
 * told apart where the only function that reads it is flat, as Gelu is below -4. */
#ifndef QD_QUANT_RANGES_USEFUL_RANGE_H
#define QD_QUANT_RANGES_USEFUL_RANGE_H

#include "quant/placement.h"

/* Sets one range, which holds 0 and may be infinite, for each site of the placement. */
qd_status qd_find_limits(const qd_graph *model, const qd_placement *placement, qd_range *limits, qd_error *err);

#endif
