/* Sampling an image of up to three axes at any point, as taps for qd_blend. */
#ifndef QD_OPS_VISION_SAMPLER_H
#define QD_OPS_VISION_SAMPLER_H

#include "ops/vision/blend.h"

enum {
    QD_SAMPLED_AXES = 3,
    QD_MOST_SAMPLE_TAPS = 4 * 4 * 4,
};

typedef enum qd_sample_mode {
    QD_SAMPLE_LINEAR,
    QD_SAMPLE_NEAREST,
    QD_SAMPLE_CUBIC,
} qd_sample_mode;

/* What lies outside the image. */
typedef enum qd_sample_padding {
    QD_OUTSIDE_ZEROS,
    QD_OUTSIDE_BORDER,
    QD_OUTSIDE_MIRRORED_AT_EDGES,
    QD_OUTSIDE_MIRRORED_AT_CENTRES, /* Of the outermost pixels, which so are not repeated. */
} qd_sample_padding;

typedef struct qd_sampler {
    qd_sample_mode mode;
    qd_sample_padding padding;
    int rank;
    int64_t sides[QD_SAMPLED_AXES];
} qd_sampler;

/* `point` is in pixels, and may be anything: NaN counts as far outside. Returns the number of taps, whose rows are
 * pixels of the image; there are none for zeros outside it. */
size_t qd_sample(const qd_sampler *sampler, const double *point, qd_tap taps[QD_MOST_SAMPLE_TAPS]);

#endif
