/* Applying a plan to a graph, in the forms that other runtimes recognise and fuse. */
#ifndef QD_QUANT_EMIT_H
#define QD_QUANT_EMIT_H

#include "quant/placement.h"

/* Rewrites a clone of the graph that the plan and the calibrated placement were made for. */
qd_status qd_emit(qd_threads *threads, qd_graph *graph, const qd_plan *plan, const qd_placement *placement,
                  qd_error *err);

/* Leaves the float graph as it is, and puts beside each layer that the plan quantizes a quantized twin, which reads the
 * same inputs. `twins[i]` becomes the output of layer i's, or NULL. */
qd_status qd_emit_twins(qd_threads *threads, qd_graph *graph, const qd_plan *plan, const qd_placement *placement,
                        qd_value **twins, qd_error *err);

#endif
