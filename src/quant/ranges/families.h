/* A family is a set of images whose channels can be scaled together at no cost. Convolutions make some of them, the
 * rest follow from those through nodes that pass a channel's scale on (Relu, pools, residual sums, gates), and nothing
 * but such nodes and quantized layers reads any. */
#ifndef QD_QUANT_RANGES_FAMILIES_H
#define QD_QUANT_RANGES_FAMILIES_H

#include "quant/ranges/survey.h"

typedef struct qd_family {
    QD_LIST(const qd_layer *) makers;
    QD_LIST(qd_subject *) subjects; /* The members that are rounded. */
} qd_family;

typedef QD_LIST(qd_family) qd_families;

/* Finds them, and adds their subjects to a survey that has yet to run. Deinit the list even on failure. */
qd_status qd_families_init(qd_families *families, qd_survey *survey, qd_error *err);
void qd_families_deinit(qd_families *families);

#endif
