#include "ops/vision/regions.h"

#include <inttypes.h>

#include "base/allowance.h"
#include "ops/shared/common.h"
#include "ops/shared/float32.h"

typedef struct job {
    const qd_call *call;
    qd_bin_pooler *pool_bin;
} job;

qd_status qd_regions_infer(qd_call *call, int64_t numbers_each, qd_error *err)
{
    qd_regions *r = call->params;
    const qd_shape *x = &call->inputs[0]->shape;
    const qd_shape *list = &call->inputs[1]->shape;
    if (call->inputs[0]->dtype != QD_F32)
        return qd_expect_all_float32(call, err);
    QD_TRY(qd_expect_dtype(call, 1, QD_F32, err));
    if (x->rank != 4)
        return qd_fail(err, QD_INVALID_DATA, "the input has %d axes, and needs 4", x->rank);
    if (list->rank != 2 || list->dims[1] != numbers_each)
        return qd_fail(err, QD_INVALID_DATA, "the regions have shape %s, and need %" PRId64 " numbers each",
                       qd_shape_format(list).text, numbers_each);
    r->images = x->dims[0];
    r->sides[0] = x->dims[1];
    r->sides[1] = x->dims[2];
    r->channels = (size_t)x->dims[3];
    r->scale = qd_attr_float(call->node, "spatial_scale", 1);
    qd_call_set_output(call, 0, QD_F32, &QD_SHAPE(list->dims[0], r->bins[0], r->bins[1], x->dims[3]));
    return QD_OK;
}

qd_status qd_regions_check_image(const qd_regions *r, size_t region, double image, qd_error *err)
{
    if (!(image >= 0 && image < (double)r->images))
        return qd_fail(err, QD_INVALID_DATA, "region %zu is in image %g of %" PRId64, region, image, r->images);
    return QD_OK;
}

const float *qd_regions_image(const qd_call *call, int64_t image)
{
    return (const float *)call->inputs[0]->data + image * qd_stride(&call->inputs[0]->shape, 0);
}

static void pool_bins(void *context, size_t begin, size_t end)
{
    const job *work = context;
    const qd_regions *r = work->call->params;
    float *results = work->call->outputs[0]->data;
    for (size_t i = begin; i < end && !qd_must_stop(); i++) {
        int64_t row = (int64_t)i / r->bins[1];
        const int64_t bin[] = {row % r->bins[0], (int64_t)i % r->bins[1]};
        work->pool_bin(work->call, (size_t)(row / r->bins[0]), bin, results + i * r->channels);
    }
}

void qd_regions_pool(const qd_call *call, qd_bin_pooler *pool_bin)
{
    const qd_regions *r = call->params;
    size_t bins = qd_tensor_count(call->outputs[0]) / r->channels;
    qd_parallel_ranges(call->threads, bins, qd_grain(r->channels), pool_bins, &(job){call, pool_bin});
}
