/* Applying a plan to a model, in the forms that other runtimes recognise and fuse. Both functions rewrite the model
 * that the plan and the calibrated placement were made for, or a clone. The plan's weights must have been rounded. */
#ifndef QD_QUANT_EMIT_EMIT_H
#define QD_QUANT_EMIT_EMIT_H

#include "quant/placement.h"

qd_status qd_emit(qd_graph *model, const qd_plan *plan, const qd_placement *placement, const qd_config *config,
                  qd_error *err);

/* Leaves the float graph as it is, and puts beside each layer that the plan quantizes a quantized twin, which reads the
 * same inputs. `twins[i]` becomes the output of layer i's, or NULL. */
qd_status qd_emit_twins(qd_graph *model, const qd_plan *plan, const qd_placement *placement, qd_value **twins,
                        qd_error *err);

#endif
