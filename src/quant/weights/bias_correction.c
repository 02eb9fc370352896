#include "quant/weights/bias_correction.h"

#include <math.h>

/* By how much that output falls short, on average. */
static double mean_loss(const qd_weight_view *view, const float *means, const qd_rounded_weights *rounded,
                        size_t column)
{
    const float *weights = view->tensor->data;
    const int8_t *codes = rounded->codes.data;
    double scale = ((const float *)rounded->scales.data)[column];
    size_t length = view->taps * view->depth;
    const float *group_means = means + column / (view->columns / view->groups) * length;
    double loss = 0;
    for (size_t position = 0; position < length; position++) {
        size_t at = qd_weight_offset(view, position, column);
        loss += group_means[position] * (weights[at] - codes[at] * scale);
    }
    return loss;
}

qd_status qd_correct_bias(const qd_weight_view *view, const qd_tensor *bias, const float *means,
                          qd_rounded_weights *rounded, qd_error *err)
{
    QD_TRY(qd_tensor_copy(bias, &rounded->bias, err));
    float *values = rounded->bias.data;
    for (size_t column = 0; column < view->columns; column++) {
        float corrected = (float)(values[column] + mean_loss(view, means, rounded, column));
        if (isfinite(corrected))
            values[column] = corrected;
    }
    return QD_OK;
}
