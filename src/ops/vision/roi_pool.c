/* MaxRoiPool: a bin is the maximum of the whole pixels that it touches. */
#include <string.h>

#include "base/numbers.h"
#include "ops/vision/pool_kernels.h"
#include "ops/vision/regions.h"

static qd_status check(const qd_node *node, qd_error *err)
{
    size_t count;
    const int64_t *bins = qd_attr_ints(node, "pooled_shape", &count);
    if (count != 2 || bins[0] < 1 || bins[1] < 1)
        return qd_fail(err, QD_INVALID_MODEL, "'pooled_shape' must be two positive sizes");
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    qd_regions *r = call->params;
    size_t count;
    memcpy(r->bins, qd_attr_ints(call->node, "pooled_shape", &count), sizeof r->bins);
    return qd_regions_infer(call, 5, err);
}

static size_t clamp_edge(float edge, int64_t side)
{
    return edge > 0 ? (size_t)QD_MIN((double)edge, (double)side) : 0;
}

static void max_bin(const qd_call *call, size_t region, const int64_t *bin, float *result)
{
    const qd_regions *r = call->params;
    const float *numbers = (const float *)call->inputs[1]->data + region * 5;
    qd_pool_box box = {.counts = {1}, .steps = {0, (size_t)r->sides[1] * r->channels, r->channels}};
    size_t offset = 0;
    for (int axis = 0; axis < 2; axis++) {
        float start = roundf(numbers[2 - axis] * r->scale);
        float length = fmaxf(roundf(numbers[4 - axis] * r->scale) - start + 1, 1) / (float)r->bins[axis];
        size_t first = clamp_edge(start + floorf((float)bin[axis] * length), r->sides[axis]);
        size_t end = clamp_edge(start + ceilf((float)(bin[axis] + 1) * length), r->sides[axis]);
        if (end <= first) {
            memset(result, 0, r->channels * sizeof *result);
            return;
        }
        box.counts[axis + 1] = end - first;
        offset += first * box.steps[axis + 1];
    }
    box.first = qd_regions_image(call, (int64_t)numbers[0]) + offset;
    qd_pool_kernel_for(QD_POOL_MAX, QD_F32)(&box, r->channels, result);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    const float *numbers = call->inputs[1]->data;
    for (size_t region = 0; region < (size_t)call->inputs[1]->shape.dims[0]; region++)
        QD_TRY(qd_regions_check_image(call->params, region, numbers[region * 5], err));
    qd_regions_pool(call, max_bin);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "MaxRoiPool",
        .inputs = {2, 2},
        .attributes = "pooled_shape:ints! spatial_scale:float",
        .params_bytes = sizeof(qd_regions),
        .check = check,
        .infer = infer,
        .run = run,
        QD_REGIONS_FIELDS,
    },
};

const qd_op_family qd_ops_roi_pool = {ops, QD_COUNT(ops)};
