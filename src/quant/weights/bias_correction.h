/* Moving the mean error that rounding leaves in each output channel into the layer's bias. */
#ifndef QD_QUANT_WEIGHTS_BIAS_CORRECTION_H
#define QD_QUANT_WEIGHTS_BIAS_CORRECTION_H

#include "quant/weights/rounding.h"

/* Sets `rounded->bias`. `bias` has one number for each column, and `means` are those of a compensation. */
qd_status qd_correct_bias(const qd_weight_view *view, const qd_tensor *bias, const float *means,
                          qd_rounded_weights *rounded, qd_error *err);

#endif
