/* Max, average and Lp pooling, over windows and over whole images. */
#include <inttypes.h>
#include <string.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/vision/pooling.h"

static qd_status check(const qd_node *node, qd_error *err)
{
    int64_t p = qd_attr_int(node, "p", 2);
    if (p < 1)
        return qd_fail(err, QD_INVALID_MODEL, "attribute 'p' is %" PRId64 ", and must be at least 1", p);
    QD_TRY(qd_check_flag(node, "storage_order", err));
    return qd_window_check(node, err);
}

/* Only output 0 is channels-last. */
static qd_shape indices_shape(const qd_shape *values)
{
    qd_shape shape = *values;
    shape.dims[1] = values->dims[values->rank - 1];
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = values->dims[axis - 1];
    return shape;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_tensor *x = call->inputs[0];
    qd_pooling *pool = call->params;
    qd_pool_kind kind = *(const qd_pool_kind *)call->op->variant;
    pool->box.p = (double)qd_attr_int(call->node, "p", 2);
    pool->kernel = qd_pool_kernel_for(kind == QD_POOL_LP && pool->box.p == 2 ? QD_POOL_L2 : kind, x->dtype);
    if (!pool->kernel || (kind != QD_POOL_MAX && qd_dtype_is_8bit(x->dtype)))
        return qd_refuse_dtype(call, 0, err);

    qd_shape shape;
    QD_TRY(qd_pooling_infer(call->node, &x->shape, pool, &shape, err));
    qd_call_set_output(call, 0, x->dtype, &shape);
    shape = indices_shape(&shape);
    qd_call_set_output(call, 1, QD_I64, &shape);
    return QD_OK;
}

/* MaxPool's Indices: where in the channels-first input each maximum first occurs. */

typedef struct search {
    const qd_call *call;
    size_t element_bytes;
    int64_t strides[QD_WINDOW_AXES]; /* Of an index, within one channel of one image. */
} search;

static inline bool same_element(const char *a, const char *b, size_t bytes)
{
    return bytes == sizeof(float) ? memcmp(a, b, sizeof(float)) == 0 : memcmp(a, b, bytes) == 0;
}

/* Within its channel. A window of NaNs gives its first place, and one that is all padding -1. */
static int64_t locate(const search *s, const qd_window_cursor *cursor, size_t channel, const char *maximum)
{
    const qd_pooling *pool = s->call->params;
    const struct qd_window_span *spans = cursor->spans;
    const char *elements = (const char *)s->call->inputs[0]->data + channel * s->element_bytes;
    int64_t first = -1;
    int64_t taps[QD_WINDOW_AXES];
    for (taps[0] = spans[0].first_tap; taps[0] < spans[0].end_tap; taps[0]++) {
        for (taps[1] = spans[1].first_tap; taps[1] < spans[1].end_tap; taps[1]++) {
            for (taps[2] = spans[2].first_tap; taps[2] < spans[2].end_tap; taps[2]++) {
                int64_t place = 0;
                for (int i = 0; i < QD_WINDOW_AXES; i++)
                    place += (spans[i].origin + taps[i] * pool->window.axes[i].dilation) * s->strides[i];
                size_t pixel = qd_window_pixel(cursor, taps[0], taps[1], taps[2]);
                if (same_element(elements + pixel * pool->channels * s->element_bytes, maximum, s->element_bytes))
                    return place;
                first = first < 0 ? place : first;
            }
        }
    }
    return first;
}

static void locate_pixels(void *context, size_t begin, size_t end)
{
    const search *s = context;
    const qd_pooling *pool = s->call->params;
    size_t input_pixels = qd_window_input_pixels(&pool->window);
    size_t output_pixels = qd_window_output_pixels(&pool->window);
    const char *maximum = (const char *)s->call->outputs[0]->data + begin * pool->channels * s->element_bytes;
    qd_window_cursor cursor = qd_window_seek(&pool->window, begin);
    for (size_t pixel = begin; pixel < end && !qd_must_stop(); pixel++, qd_window_advance(&cursor)) {
        int64_t *indices = (int64_t *)s->call->outputs[1]->data + pixel % output_pixels;
        for (size_t channel = 0; channel < pool->channels; channel++, maximum += s->element_bytes) {
            size_t plane = (size_t)cursor.image * pool->channels + channel;
            int64_t place = locate(s, &cursor, channel, maximum);
            indices[plane * output_pixels] = place < 0 ? -1 : (int64_t)(plane * input_pixels) + place;
        }
    }
}

static void find_indices(const qd_call *call)
{
    const qd_pooling *pool = call->params;
    bool is_column_major = qd_attr_int(call->node, "storage_order", 0);
    search s = {.call = call, .element_bytes = qd_dtype_bytes(call->inputs[0]->dtype)};
    int64_t stride = 1;
    for (int i = 0; i < QD_WINDOW_AXES; i++) {
        int axis = is_column_major ? i : QD_WINDOW_AXES - 1 - i;
        s.strides[axis] = stride;
        stride *= pool->window.axes[axis].input;
    }
    size_t pixels = qd_tensor_count(call->outputs[0]) / pool->channels;
    qd_parallel_ranges(call->threads, pixels, qd_grain(pool->channels), locate_pixels, &s);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_pooling_run(call->params, call->threads, call->inputs[0], call->outputs[0]);
    if (qd_call_output(call, 1))
        find_indices(call);
    return QD_OK;
}

#define POOL(op_name, kind, most_outputs, op_attributes, more_flags)                                                \
    {                                                                                                               \
        .name = (op_name), .inputs = {1, 1}, .outputs = {1, most_outputs}, .attributes = (op_attributes),           \
        .flags = QD_OP_COMPUTES_IN_FLOAT32 | (more_flags), .channels_last = QD_SLOT(0),                             \
        .params_bytes = sizeof(qd_pooling), .variant = &(const qd_pool_kind){kind}, .check = check, .infer = infer, \
        .run = run,                                                                                                 \
    }

static const qd_op ops[] = {
    POOL("MaxPool", QD_POOL_MAX, 2, QD_POOL_ATTRIBUTES " storage_order:int", QD_OP_KEEPS_SCALE),
    POOL("AveragePool", QD_POOL_AVERAGE, 1, QD_POOL_ATTRIBUTES " count_include_pad:int", 0),
    POOL("LpPool", QD_POOL_LP, 1, QD_POOL_ATTRIBUTES " p:int", 0),
    POOL("GlobalMaxPool", QD_POOL_MAX, 1, NULL, 0),
    POOL("GlobalAveragePool", QD_POOL_AVERAGE, 1, NULL, 0),
    POOL("GlobalLpPool", QD_POOL_LP, 1, "p:int", 0),
};

const qd_op_family qd_ops_pool = {ops, QD_COUNT(ops)};
