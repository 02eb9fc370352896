/* The geometry of Resize: where, along each axis of the input, a position of the output looks. */
#ifndef QD_OPS_VISION_RESAMPLING_H
#define QD_OPS_VISION_RESAMPLING_H

#include "ops/op.h"
#include "ops/vision/blend.h"

typedef enum qd_resize_mode {
    QD_RESIZE_NEAREST,
    QD_RESIZE_LINEAR,
    QD_RESIZE_CUBIC,
} qd_resize_mode;

typedef struct qd_resize_axis {
    size_t input;
    size_t output;
    double scale;
    double crop_start; /* As fractions of the input; 0 and 1 unless it crops. */
    double crop_end;
} qd_resize_axis;

typedef struct qd_resampling {
    int mode;      /* A qd_resize_mode. */
    int transform; /* These three are places in the lists of resampling.c. */
    int rounding;
    int aspect_policy;
    bool antialias;
    bool excludes_outside;
    double cubic_a;
    bool is_double; /* Otherwise coordinates round as float32 does, which decides the nearest pixel at a tie. */
    int rank;
    qd_resize_axis axes[QD_MAX_RANK];
} qd_resampling;

/* Reads and checks the attributes alone. */
qd_status qd_resampling_read(const qd_node *node, qd_resampling *plan, qd_error *err);

/* Fills in the whole plan, and the output's shape, which it checks. */
qd_status qd_resampling_infer(const qd_call *call, qd_resampling *plan, qd_shape *output, qd_error *err);

bool qd_resampling_crops(const qd_resampling *plan, int axis);

/* Whether the output differs from the input along this axis. */
bool qd_resampling_moves(const qd_resampling *plan, int axis);

/* Whether this position looks outside the input. The functions below then name some element inside. */
bool qd_resampling_is_outside(const qd_resampling *plan, int axis, size_t position);

size_t qd_resampling_nearest(const qd_resampling *plan, int axis, size_t position);

/* For the linear and cubic modes, and an output that is not empty: how many taps a position has, and what they are. */
size_t qd_resampling_tap_count(const qd_resampling *plan, int axis);
void qd_resampling_taps(const qd_resampling *plan, int axis, size_t position, qd_tap *taps);

#endif
