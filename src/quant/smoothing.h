/* Moving activation outliers into weights, after SmoothQuant (Xiao and others, 2023).
 *
 * An activation has one scale for all its channels, so a few large channels coarsen the rest. Dividing channel k by
 * s[k] and multiplying row k of the weights by it changes no result in float. With
 *     s[k] = largest(x[k])^strength / largest(w[k])^(1 - strength)
 * the strength shares the difficulty between the two. Each input gets the strength, or none, for which a model of the
 * rounding noise predicts the least error in the layers' outputs. */
#ifndef QD_QUANT_SMOOTHING_H
#define QD_QUANT_SMOOTHING_H

#include "quant/plan.h"

/* Smooths the surveyed dense layers: rewrites the graph, and notes strengths and new statistics in the plan. */
qd_status qd_smooth(qd_threads *threads, qd_graph *graph, qd_plan *plan, qd_error *err);

#endif
