/* Max and average pooling, over windows and over whole images. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/nn/window_shape.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/float32.h"
#include "ops/shared/strided.h"

typedef struct pool_kind {
    bool averages;
    bool global;
} pool_kind;

/* Folds one pixel's channels into the result's. */
typedef void fold_pixel(void *restrict result, const void *restrict pixel, size_t channels);

typedef struct pooling {
    qd_window window;
    size_t channels;
    fold_pixel *fold;
    qd_scalar start;
    bool counts_padding;
} pooling;

#define FOLD(name, type, expression)                                                     \
    static void name(void *restrict result, const void *restrict pixel, size_t channels) \
    {                                                                                    \
        for (size_t i = 0; i < channels; i++) {                                          \
            type total = ((type *)result)[i];                                            \
            type x = ((const type *)pixel)[i];                                           \
            ((type *)result)[i] = (type)(expression);                                    \
        }                                                                                \
    }

FOLD(add_f32, float, total + x)
FOLD(max_f32, float, x > total ? x : total)
FOLD(max_u8, uint8_t, x > total ? x : total)
FOLD(max_i8, int8_t, x > total ? x : total)

static qd_status check(const qd_node *node, qd_error *err)
{
    if (qd_node_output(node, 1))
        return qd_fail(err, QD_UNSUPPORTED, "the output 'Indices' is not supported");
    return qd_window_check(node, err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const pool_kind *kind = call->op->variant;
    const qd_tensor *x = call->inputs[0];
    pooling *pool = call->params;
    if (kind->averages || !qd_dtype_is_8bit(x->dtype))
        QD_TRY(qd_expect_all_float32(call, err));
    if (x->shape.rank < 3)
        return qd_fail(err, QD_INVALID_DATA, "the input has %d axes, and needs at least 3", x->shape.rank);

    size_t rank = (size_t)x->shape.rank - 2;
    const int64_t *kernel = kind->global ? x->shape.dims + 1 : qd_attr_ints(call->node, "kernel_shape", &rank);
    qd_shape output;
    QD_TRY(qd_window_infer(call->node, &x->shape, kernel, rank, &pool->window, &output, err));
    qd_call_set_output(call, 0, x->dtype, &output);

    pool->channels = (size_t)x->shape.dims[x->shape.rank - 1];
    pool->counts_padding = qd_attr_int(call->node, "count_include_pad", 0) != 0;
    if (kind->averages) {
        pool->fold = add_f32;
    } else {
        pool->fold = x->dtype == QD_F32 ? max_f32 : x->dtype == QD_U8 ? max_u8 : max_i8;
        pool->start = qd_lowest(x->dtype);
    }
    return QD_OK;
}

static void fold_window(const pooling *pool, const qd_tensor *x, const qd_window_cursor *cursor, void *result)
{
    const struct qd_window_span *spans = cursor->spans;
    size_t pixel_bytes = pool->channels * qd_dtype_bytes(x->dtype);
    size_t tap_bytes = (size_t)pool->window.axes[2].dilation * pixel_bytes;
    for (int64_t z = spans[0].first_tap; z < spans[0].end_tap; z++) {
        for (int64_t y = spans[1].first_tap; y < spans[1].end_tap; y++) {
            size_t at = qd_window_pixel(cursor, z, y, spans[2].first_tap) * pixel_bytes;
            for (int64_t tap = spans[2].first_tap; tap < spans[2].end_tap; tap++, at += tap_bytes)
                pool->fold(result, (const char *)x->data + at, pool->channels);
        }
    }
}

/* What an average divides by. The part of a window that ceil_mode pushes past the padding never counts. */
static float counted_taps(const pooling *pool, const qd_window_cursor *cursor)
{
    int64_t count = 1;
    for (int i = 0; i < QD_WINDOW_AXES; i++) {
        const qd_window_axis *axis = &pool->window.axes[i];
        const struct qd_window_span *span = &cursor->spans[i];
        int64_t room = (axis->input + axis->pad_after - span->origin + axis->dilation - 1) / axis->dilation;
        count *= pool->counts_padding ? QD_MIN(room, axis->kernel) : span->end_tap - span->first_tap;
    }
    return (float)count;
}

static void pool_pixels(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const pooling *pool = call->params;
    const qd_tensor *y = call->outputs[0];
    qd_fill(y->dtype, &pool->start, qd_element(y, (ptrdiff_t)(begin * pool->channels)), (end - begin) * pool->channels);

    qd_window_cursor cursor = qd_window_seek(&pool->window, begin);
    for (size_t pixel = begin; pixel < end; pixel++, qd_window_advance(&cursor)) {
        void *result = qd_element(y, (ptrdiff_t)(pixel * pool->channels));
        fold_window(pool, call->inputs[0], &cursor, result);
        if (pool->fold != add_f32)
            continue;
        float taps = counted_taps(pool, &cursor);
        for (size_t i = 0; i < pool->channels; i++)
            ((float *)result)[i] /= taps;
    }
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const pooling *pool = call->params;
    size_t pixels = qd_tensor_count(call->outputs[0]) / pool->channels;
    qd_parallel_ranges(call->threads, pixels, qd_grain(pool->channels), pool_pixels, (void *)call);
    return QD_OK;
}

#define POOL(op_name, averages, global, ...)                                                                     \
    {                                                                                                            \
        .name = (op_name), .inputs = {1, 1}, .channels_last = QD_SLOT(0), .params_bytes = sizeof(pooling),       \
        .variant = &(const pool_kind){averages, global}, .check = check, .infer = infer, .run = run, __VA_ARGS__ \
    }
#define POOL_ATTRIBUTES QD_WINDOW_ATTRIBUTES " kernel_shape:ints! ceil_mode:int"

static const qd_op ops[] = {
    POOL("MaxPool", false, false, .outputs = {1, 2}, .attributes = POOL_ATTRIBUTES " storage_order:int",
         .flags = QD_OP_KEEPS_SCALE),
    POOL("AveragePool", true, false, .outputs = {1, 1}, .attributes = POOL_ATTRIBUTES " count_include_pad:int"),
    POOL("GlobalMaxPool", false, true, .outputs = {1, 1}),
    POOL("GlobalAveragePool", true, true, .outputs = {1, 1}),
};

const qd_op_family qd_ops_pool = {ops, QD_COUNT(ops)};
