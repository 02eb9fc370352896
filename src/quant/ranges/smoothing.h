/* Balancing the input of dense layers against their weights (balance.h). The division is folded into what makes the
 * input where that can be done; otherwise it costs a Mul. */
#ifndef QD_QUANT_RANGES_SMOOTHING_H
#define QD_QUANT_RANGES_SMOOTHING_H

#include "quant/ranges/survey.h"

/* Rewrites the survey's model, and notes strengths and new statistics in its plan. */
qd_status qd_smooth(qd_threads *threads, const qd_survey *survey, const qd_config *config, qd_error *err);

#endif
