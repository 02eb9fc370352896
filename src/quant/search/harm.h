/* Measuring how much each layer's rounding harms the model's outputs.
 *
 * One program holds the float model, and beside each layer its quantized twin. At each layer in turn the twin's output
 * is put in place of the layer's, and the rest of the model is run from there. */
#ifndef QD_QUANT_SEARCH_HARM_H
#define QD_QUANT_SEARCH_HARM_H

#include "quant/search/search.h"

/* How much an output matters: by the energy of its error, and by its divergence if it is class scores. */
typedef struct qd_concern {
    double noise;
    double divergence;
} qd_concern;

/* Sets `harms[i]` for each searched layer of the plan, as it is now; the others get 0. Each concern weighs a harm that
 * adds up to 1 over the layers. It stops early, after a whole feed, if the search's time is up. */
qd_status qd_measure_harms(const qd_search *search, const qd_concern *concerns, double *harms, qd_error *err);

#endif
