/* QuantizeLinear and DequantizeLinear: for a whole tensor, along an axis, or in blocks. */
#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

enum {
    X,
    SCALE,
    ZERO_POINT,
    GAINS,
};

/* Element (outer, along, inner) has scale number
 *     outer * outer_step + along / block * along_step + inner * inner_step. */
typedef struct mapping {
    size_t along;
    size_t inner;
    size_t block;
    size_t outer_step;
    size_t along_step;
    size_t inner_step;
    bool is_plain; /* One scale, between float32 and 8 bits: the kernels' case. */
    float lowest;
    float highest;
} mapping;

static qd_status check(const qd_node *node, qd_error *err)
{
    int64_t output = qd_attr_int(node, "output_dtype", QD_UNTYPED);
    int64_t precision = qd_attr_int(node, "precision", QD_UNTYPED);
    if (output != QD_UNTYPED && !qd_dtype_is_supported(output))
        return qd_fail(err, QD_UNSUPPORTED, "an 'output_dtype' of %s is not supported", qd_dtype_name(output));
    if (precision != QD_UNTYPED && precision != QD_F32)
        return qd_fail(err, QD_UNSUPPORTED, "a 'precision' of %s is not supported", qd_dtype_name(precision));
    if (qd_attr_int(node, "block_size", 0) < 0)
        return qd_fail(err, QD_INVALID_MODEL, "'block_size' is negative");
    return QD_OK;
}

static qd_status map_scales(const qd_call *call, mapping *map, qd_error *err)
{
    const qd_shape *x = &call->inputs[X]->shape;
    const qd_shape *scales = &call->inputs[SCALE]->shape;
    *map = (mapping){.along = 1, .inner = qd_shape_count(x), .block = 1};
    if (qd_shape_count(scales) == 1)
        return QD_OK;

    int axis;
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", 1), x->rank, &axis, err));
    size_t block = (size_t)qd_attr_int(call->node, "block_size", 0);
    map->along = (size_t)x->dims[axis];
    map->inner = qd_shape_product(x, axis + 1, x->rank);
    map->along_step = 1;
    qd_shape expected = QD_SHAPE(x->dims[axis]);
    if (block > 0) {
        expected = *x;
        expected.dims[axis] = (int64_t)qd_ceil_div(map->along, block);
        map->block = block;
        map->outer_step = qd_shape_product(&expected, axis, x->rank);
        map->along_step = map->inner;
        map->inner_step = 1;
    }
    if (!qd_shape_equal(scales, &expected))
        return qd_fail(err, QD_INVALID_DATA, "the scale has shape %s, and an input of %s needs %s",
                       qd_shape_format(scales).text, qd_shape_format(x).text, qd_shape_format(&expected).text);
    return QD_OK;
}

static bool is_narrow_integer(qd_dtype dtype)
{
    return qd_dtype_is_8bit(dtype) || dtype == QD_U16 || dtype == QD_I16;
}

static qd_status plan(qd_call *call, qd_dtype real, qd_dtype coded, qd_error *err)
{
    mapping *map = call->params;
    const qd_tensor *scale = call->inputs[SCALE];
    const qd_tensor *zero_point = qd_call_input(call, ZERO_POINT);
    if (!qd_dtype_is_float(scale->dtype))
        return qd_refuse_dtype(call, SCALE, err);
    QD_TRY(qd_expect_dtype(call, ZERO_POINT, coded, err));
    if (zero_point && qd_tensor_count(zero_point) != qd_tensor_count(scale))
        return qd_fail(err, QD_INVALID_DATA, "there are %zu zero points for %zu scales", qd_tensor_count(zero_point),
                       qd_tensor_count(scale));
    QD_TRY(map_scales(call, map, err));

    qd_scalar lowest = qd_lowest(coded);
    qd_scalar highest = qd_highest(coded);
    qd_convert(coded, &lowest, QD_F32, &map->lowest, 1);
    qd_convert(coded, &highest, QD_F32, &map->highest, 1);
    map->is_plain = qd_tensor_count(scale) == 1 && real == QD_F32 && qd_dtype_is_8bit(coded);
    call->scratch_bytes = map->is_plain ? 0 : 2 * qd_tensor_count(scale) * sizeof(float);
    return QD_OK;
}

static qd_status infer_quantize(qd_call *call, qd_error *err)
{
    const qd_tensor *x = call->inputs[X];
    const qd_tensor *zero_point = qd_call_input(call, ZERO_POINT);
    qd_dtype coded = (qd_dtype)qd_attr_int(call->node, "output_dtype", QD_UNTYPED);
    if (coded == QD_UNTYPED)
        coded = zero_point ? zero_point->dtype : QD_U8;
    if (!is_narrow_integer(coded))
        return qd_fail(err, QD_INVALID_MODEL, "values cannot be quantized to %s", qd_dtype_name(coded));
    qd_call_set_output(call, 0, coded, &x->shape);
    return plan(call, x->dtype, coded, err);
}

static qd_status infer_dequantize(qd_call *call, qd_error *err)
{
    const qd_tensor *x = call->inputs[X];
    qd_dtype real = (qd_dtype)qd_attr_int(call->node, "output_dtype", QD_UNTYPED);
    if (real == QD_UNTYPED)
        real = call->inputs[SCALE]->dtype;
    if (!is_narrow_integer(x->dtype) && x->dtype != QD_I32)
        return qd_refuse_dtype(call, X, err);
    if (!qd_dtype_is_float(real))
        return qd_fail(err, QD_INVALID_MODEL, "codes cannot be dequantized to %s", qd_dtype_name(real));
    qd_call_set_output(call, 0, real, &x->shape);
    return plan(call, real, x->dtype, err);
}

static qd_coding plain_coding(const qd_call *call, qd_dtype coded)
{
    const qd_tensor *zero_point = qd_call_input(call, ZERO_POINT);
    return qd_coding_of((float)qd_tensor_number(call->inputs[SCALE], 0),
                        zero_point ? (int32_t)qd_tensor_int(zero_point, 0) : 0, coded == QD_I8);
}

static void quantize_plain(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    qd_coding coding = plain_coding(call, call->outputs[0]->dtype);
    qd_active_kernels()->quantize((const float *)call->inputs[X]->data + begin, NULL, end - begin, &coding,
                                  (uint8_t *)call->outputs[0]->data + begin);
}

static void dequantize_plain(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    qd_coding coding = plain_coding(call, call->inputs[X]->dtype);
    qd_active_kernels()->dequantize((const uint8_t *)call->inputs[X]->data + begin, end - begin, &coding,
                                    (float *)call->outputs[0]->data + begin);
}

/* A chunk of elements as floats, each beside its scale and zero point. */
typedef struct chunk {
    float values[QD_CHUNK];
    float scales[QD_CHUNK];
    float zero_points[QD_CHUNK];
} chunk;

static void load_chunk(const qd_call *call, size_t begin, size_t count, chunk *out)
{
    const mapping *map = call->params;
    const float *scales = call->scratch;
    const float *zero_points = scales + qd_tensor_count(call->inputs[SCALE]);
    qd_convert(call->inputs[X]->dtype, qd_element(call->inputs[X], (ptrdiff_t)begin), QD_F32, out->values, count);

    size_t inner = begin % map->inner;
    size_t along = begin / map->inner % map->along;
    size_t outer = begin / map->inner / map->along;
    for (size_t i = 0; i < count; i++) {
        size_t block = map->block == 1 ? along : along / map->block;
        size_t index = outer * map->outer_step + block * map->along_step + inner * map->inner_step;
        out->scales[i] = scales[index];
        out->zero_points[i] = zero_points[index];
        if (++inner < map->inner)
            continue;
        inner = 0;
        along = along + 1 < map->along ? along + 1 : 0;
        outer += along == 0;
    }
}

static void convert_chunks(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const mapping *map = call->params;
    const qd_tensor *y = call->outputs[0];
    for (; begin < end; begin += QD_CHUNK) {
        size_t count = QD_MIN((size_t)QD_CHUNK, end - begin);
        chunk c;
        load_chunk(call, begin, count, &c);
        if (qd_dtype_is_float(y->dtype))
            for (size_t i = 0; i < count; i++)
                c.values[i] = (c.values[i] - c.zero_points[i]) * c.scales[i];
        else
            for (size_t i = 0; i < count; i++)
                c.values[i] =
                    fminf(fmaxf(rintf(c.values[i] / c.scales[i]) + c.zero_points[i], map->lowest), map->highest);
        qd_convert(QD_F32, c.values, y->dtype, qd_element(y, (ptrdiff_t)begin), count);
    }
}

static void widen_parameters(const qd_call *call)
{
    const qd_tensor *scale = call->inputs[SCALE];
    const qd_tensor *zero_point = qd_call_input(call, ZERO_POINT);
    size_t count = qd_tensor_count(scale);
    float *widened = call->scratch;
    qd_convert(scale->dtype, scale->data, QD_F32, widened, count);
    for (size_t i = 0; i < count; i++)
        widened[count + i] = zero_point ? (float)qd_tensor_int(zero_point, i) : 0;
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const mapping *map = call->params;
    qd_range_task *task = call->outputs[0]->dtype == QD_F32 ? dequantize_plain : quantize_plain;
    if (!map->is_plain) {
        widen_parameters(call);
        task = convert_chunks;
    }
    qd_parallel_ranges(call->threads, qd_tensor_count(call->outputs[0]), qd_grain(0), task, (void *)call);
    return QD_OK;
}

static qd_status infer_scaled(qd_call *call, qd_error *err)
{
    QD_TRY(qd_expect_dtype(call, X, QD_F32, err));
    QD_TRY(infer_quantize(call, err));
    return qd_broadcast_shape(&call->outputs[0]->shape, &call->inputs[GAINS]->shape, err);
}

static void quantize_scaled_rows(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const qd_kernels *kernels = qd_active_kernels();
    const float *x = call->inputs[X]->data;
    const float *gains = call->inputs[GAINS]->data;
    size_t width = qd_tensor_count(call->inputs[GAINS]);
    bool is_broadcast = qd_tensor_count(call->inputs[X]) != qd_tensor_count(call->outputs[0]);
    qd_coding coding = plain_coding(call, call->outputs[0]->dtype);
    for (size_t row = begin; row < end; row++) {
        uint8_t *codes = (uint8_t *)call->outputs[0]->data + row * width;
        if (is_broadcast)
            for (size_t i = 0; i < width; i++)
                codes[i] = qd_encode(&coding, x[row] * gains[i]);
        else
            kernels->quantize(x + row * width, gains, width, &coding, codes);
    }
}

static qd_status run_scaled(const qd_call *call, qd_error *err)
{
    (void)err;
    size_t width = qd_tensor_count(call->inputs[GAINS]);
    size_t rows = qd_tensor_count(call->outputs[0]) / width;
    qd_parallel_ranges(call->threads, rows, qd_grain(width), quantize_scaled_rows, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "QuantizeLinear",
        .inputs = {2, 3},
        .outputs = {1, 1},
        .attributes = "axis:int block_size:int output_dtype:int precision:int saturate:int",
        .params_bytes = sizeof(mapping),
        .check = check,
        .infer = infer_quantize,
        .run = run,
    },
    {
        .name = "DequantizeLinear",
        .inputs = {2, 3},
        .outputs = {1, 1},
        .attributes = "axis:int block_size:int output_dtype:int",
        .params_bytes = sizeof(mapping),
        .check = check,
        .infer = infer_dequantize,
        .run = run,
    },
    {
        /* Multiplies by a float32 vector along the last axis, then quantizes to 8 bits with one scale. */
        .name = "quantd:ScaledQuantize",
        .inputs = {4, 4},
        .outputs = {1, 1},
        .params_bytes = sizeof(mapping),
        .infer = infer_scaled,
        .run = run_scaled,
    },
};

const qd_op_family qd_ops_quantize = {ops, QD_COUNT(ops)};
