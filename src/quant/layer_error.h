/* Measuring the error that each layer adds by itself, which shows the ones that hurt. */
#ifndef QD_QUANT_LAYER_ERROR_H
#define QD_QUANT_LAYER_ERROR_H

#include "quant/placement.h"
#include "quant/samples.h"

/* Runs each quantized layer beside its float original, on the float graph's own activations; sets its `sqnr_db`. */
qd_status qd_measure_layers(qd_workshop *shop, const qd_graph *graph, const qd_samples *samples,
                            const qd_placement *placement, qd_plan *plan, qd_error *err);

#endif
