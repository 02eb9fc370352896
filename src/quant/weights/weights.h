/* Rounding the weights of a plan's layers. Layers that share a tensor get one set of codes that suits them all. */
#ifndef QD_QUANT_WEIGHTS_WEIGHTS_H
#define QD_QUANT_WEIGHTS_WEIGHTS_H

#include "quant/placement.h"
#include "quant/samples.h"

/* Sets `rounded` for each layer that is quantized. The placement must be calibrated. With samples, which may be
 * none, weights are rounded against their inputs and biases corrected; the model itself does not change. */
qd_status qd_round_layers(qd_workshop *shop, const qd_graph *model, const qd_samples *samples, const qd_config *config,
                          const qd_placement *placement, qd_plan *plan, qd_error *err);

#endif
