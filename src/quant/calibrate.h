/* Calibration: finding the range of each activation that a placement puts in 8 bits. */
#ifndef QD_QUANT_CALIBRATE_H
#define QD_QUANT_CALIBRATE_H

#include "quant/placement.h"
#include "quant/samples.h"

/* Streams the samples through the full-precision graph, and sets the coding of every site that owns one. */
qd_status qd_calibrate(qd_workshop *shop, const qd_graph *graph, const qd_samples *samples, qd_calibrator calibrator,
                       qd_placement *placement, qd_error *err);

#endif
