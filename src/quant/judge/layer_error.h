/* Measuring each layer by itself: the error in its output when it alone is quantized, and the work that it does. */
#ifndef QD_QUANT_JUDGE_LAYER_ERROR_H
#define QD_QUANT_JUDGE_LAYER_ERROR_H

#include "quant/judge/fidelity.h"
#include "quant/placement.h"
#include "quant/samples.h"

/* Means over the feeds. */
typedef struct qd_layer_work {
    double calls;
    double inputs; /* Elements of activations. */
    double outputs;
    double products; /* Multiply-adds. */
} qd_layer_work;

typedef struct qd_layer_measure {
    qd_energies energies;
    qd_layer_work work; /* All 0 for a layer that is kept. */
} qd_layer_measure;

/* Fills in one measure for each layer of the plan. */
qd_status qd_measure_layers(qd_workshop *shop, const qd_graph *model, const qd_samples *samples,
                            const qd_placement *placement, const qd_plan *plan, qd_layer_measure *measures,
                            qd_error *err);

/* Sets each layer's `sqnr_db`, from a few of the samples. */
qd_status qd_note_layer_errors(qd_workshop *shop, const qd_graph *model, const qd_samples *samples,
                               const qd_placement *placement, qd_plan *plan, qd_error *err);

#endif
