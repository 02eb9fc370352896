/* Deciding which activations a plan puts in 8 bits. */
#ifndef QD_QUANT_PLACEMENT_H
#define QD_QUANT_PLACEMENT_H

#include "kernels/coding.h"
#include "quant/plan.h"

typedef enum qd_storage {
    QD_STAYS_FLOAT,
    QD_READ_AS_CODES,   /* int8 layers read a quantized copy; a residual stream or normalisation reads the floats. */
    QD_STORED_AS_CODES, /* Every reader sees it quantized, so it need never exist as floats. */
} qd_storage;

typedef struct qd_site {
    qd_storage storage;
    size_t owner_id; /* The value whose range it shares, because its elements come from there; else its own id. */
    bool is_image;   /* It belongs to a convolution's world, where the engine keeps channels last. */
    const qd_channels *channels; /* With their influence, if dense layers read it; else NULL. */
    qd_coding coding;            /* Of an owner, once calibrated. */
} qd_site;

typedef struct qd_placement {
    qd_site *sites; /* By value id. */
    size_t count;
} qd_placement;

/* Deinit the placement even on failure. */
qd_status qd_placement_init(qd_placement *placement, const qd_graph *graph, const qd_plan *plan,
                            const qd_config *config, qd_error *err);
void qd_placement_deinit(qd_placement *placement);

#endif
