/* What RoiAlign and MaxRoiPool share: each region (input 1) of some channels-last images (input 0) is cut into a grid
 * of bins, and each bin is pooled into one pixel. */
#ifndef QD_OPS_VISION_REGIONS_H
#define QD_OPS_VISION_REGIONS_H

#include "ops/op.h"

/* The start of such an operator's params. Pairs are (y, x), though a region lists its corners as x, y. */
typedef struct qd_regions {
    int64_t images;
    int64_t sides[2];
    size_t channels;
    int64_t bins[2];
    float scale;
} qd_regions;

#define QD_REGIONS_FIELDS .outputs = {1, 1}, .flags = QD_OP_COMPUTES_IN_FLOAT32, .channels_last = QD_SLOT(0)

/* The operator sets `bins` first. `numbers_each` is the length of a region's row. */
qd_status qd_regions_infer(qd_call *call, int64_t numbers_each, qd_error *err);

/* Fails unless there is such an image. */
qd_status qd_regions_check_image(const qd_regions *r, size_t region, double image, qd_error *err);

const float *qd_regions_image(const qd_call *call, int64_t image);

/* `bin` is a pair, and `result` a pixel. It is called from several threads. */
typedef void qd_bin_pooler(const qd_call *call, size_t region, const int64_t *bin, float *result);

void qd_regions_pool(const qd_call *call, qd_bin_pooler *pool_bin);

#endif
