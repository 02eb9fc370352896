/* Centring the input of dense layers. A channel that lies far to one side of 0 wastes the range of the codes, and
 * magnifies the errors of the weights that read it. Where the input ends in a bias, as a LayerNormalization's does,
 * each channel's mean is taken out of that bias, and what it would have added goes into the layers' own. */
#ifndef QD_QUANT_SHIFTING_H
#define QD_QUANT_SHIFTING_H

#include "quant/survey.h"

/* Rewrites the survey's model, and notes new statistics in its plan. */
qd_status qd_shift(const qd_survey *survey, qd_error *err);

#endif
