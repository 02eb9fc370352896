/* LRN: each element is damped by the squares at its place in the neighbouring channels. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "ops/shared/float32.h"

typedef struct response {
    size_t channels;
    size_t plane_size;
    size_t size;
    float bias;
    float gain;
    float beta;
} response;

static qd_status check(const qd_node *node, qd_error *err)
{
    int64_t size = qd_attr_int(node, "size", 0);
    if (size <= 0)
        return qd_fail(err, QD_INVALID_MODEL, "'size' is %" PRId64 ", and must be positive", size);
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_shape *shape = &call->inputs[0]->shape;
    if (shape->rank < 2)
        return qd_fail(err, QD_INVALID_DATA, "an input of shape %s has no channels", qd_shape_format(shape).text);
    int64_t size = qd_attr_int(call->node, "size", 0);
    *(response *)call->params = (response){
        .channels = (size_t)shape->dims[1],
        .plane_size = qd_shape_product(shape, 2, shape->rank),
        .size = (size_t)size,
        .bias = qd_attr_float(call->node, "bias", 1),
        .gain = qd_attr_float(call->node, "alpha", 1e-4F) / (float)size,
        .beta = qd_attr_float(call->node, "beta", 0.75F),
    };
    qd_call_set_output(call, 0, QD_F32, shape);
    return qd_expect_all_float32(call, err);
}

static void sum_squares(response r, const float *image, size_t channel, float *sums)
{
    size_t first = channel - QD_MIN(channel, (r.size - 1) / 2);
    size_t last = QD_MIN(r.channels - 1, channel + r.size / 2);
    memset(sums, 0, r.plane_size * sizeof(float));
    for (size_t neighbour = first; neighbour <= last; neighbour++) {
        const float *x = image + neighbour * r.plane_size;
        for (size_t i = 0; i < r.plane_size; i++)
            sums[i] += x[i] * x[i];
    }
}

/* `y` starts as the sums of squares. */
static void damp(response r, const float *x, float *y)
{
    if (r.beta == 0.75F) {
        /* The usual exponent needs only square roots, which are vectorised. */
        for (size_t i = 0; i < r.plane_size; i++) {
            float root = sqrtf(r.bias + r.gain * y[i]);
            y[i] = x[i] / (root * sqrtf(root));
        }
    } else {
        for (size_t i = 0; i < r.plane_size; i++)
            y[i] = x[i] / powf(r.bias + r.gain * y[i], r.beta);
    }
}

static void damp_planes(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const response *r = call->params;
    for (size_t plane = begin; plane < end && !qd_must_stop(); plane++) {
        size_t channel = plane % r->channels;
        const float *x = (const float *)call->inputs[0]->data + plane * r->plane_size;
        float *y = (float *)call->outputs[0]->data + plane * r->plane_size;
        sum_squares(*r, x - channel * r->plane_size, channel, y);
        damp(*r, x, y);
    }
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const response *r = call->params;
    size_t planes = qd_shape_product(&call->inputs[0]->shape, 0, 2);
    qd_parallel_ranges(call->threads, planes, qd_grain(r->plane_size), damp_planes, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "LRN",
        .inputs = {1, 1},
        .outputs = {1, 1},
        .attributes = "alpha:float beta:float bias:float size:int!",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .params_bytes = sizeof(response),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_local_response = {ops, QD_COUNT(ops)};
