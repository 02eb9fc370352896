/* The graphs that vet a device. Those whose outputs are integers do no inexact arithmetic before them. */
#include "base/numbers.h"
#include "engine/vetting/vet.h"

enum {
    CHANNELS = 6,
    WIDTH = 19,
    COLUMNS = 13,
};

static void expect(const qd_builder *b, qd_value *value, qd_dtype dtype)
{
    qd_graph_add_output(b->graph, &(qd_port){value, .dtype = dtype});
}

/* Floats from -1 to 1, or int8 codes. */
static qd_value *noise(const qd_builder *b, qd_dtype dtype, qd_shape shape)
{
    size_t offset = b->graph->values.count;
    qd_value *value = qd_build_blank(b, "noise", dtype, shape);
    for (size_t i = 0; value && i < qd_shape_count(&shape); i++) {
        float number = qd_vetting_noise(i * 7 + offset);
        if (dtype == QD_F32)
            ((float *)value->constant.data)[i] = number;
        else
            ((int8_t *)value->constant.data)[i] = (int8_t)(number * INT8_MAX);
    }
    return value;
}

/* A window of 3 by 3, with uneven strides and padding. */
static qd_value *windowed(qd_node *node)
{
    qd_with_ints(node, "kernel_shape", QD_SHAPE(3, 3));
    qd_with_ints(node, "strides", QD_SHAPE(1, 2));
    return qd_with_ints(node, "pads", QD_SHAPE(1, 0, 1, 1));
}

static qd_value *depthwise(qd_node *node)
{
    qd_with_int(node, "group", CHANNELS);
    return windowed(node);
}

static void build_functions(const qd_builder *b, qd_value *x)
{
    static const char *const unary[] = {"Exp", "Erf", "Tanh", "Sin", "Sigmoid", "Gelu", "HardSwish", "Relu", "Round"};
    static const char *const binary[] = {"Add", "Mul", "Div", "Max"};
    qd_value *row = noise(b, QD_F32, QD_SHAPE(WIDTH));
    for (size_t i = 0; i < QD_COUNT(unary); i++)
        expect(b, QD_BUILD(b, unary[i], x), QD_F32);
    for (size_t i = 0; i < QD_COUNT(binary); i++)
        expect(b, QD_BUILD(b, binary[i], x, row), QD_F32);
    qd_value *is_less = QD_BUILD(b, "Less", x, row);
    expect(b, QD_BUILD(b, "Where", is_less, x, row), QD_F32);
    expect(b, QD_BUILD(b, "Neg", qd_build_cast(b, is_less, QD_I64)), QD_I64);
    expect(b, qd_build_cast(b, x, QD_F16), QD_F16);
}

static void build_moves(const qd_builder *b, qd_value *x)
{
    qd_value *indices = qd_build_ints(b, (const int64_t[]){5, -1, 0, 5}, 4);
    expect(b, qd_with_ints(QD_BUILD_NODE(b, "Transpose", x), "perm", QD_SHAPE(2, 0, 3, 1)), QD_F32);
    expect(b, qd_with_int(QD_BUILD_NODE(b, "Gather", x, indices), "axis", 2), QD_F32);
}

static void build_lines(const qd_builder *b, qd_value *x)
{
    qd_value *gains = noise(b, QD_F32, QD_SHAPE(WIDTH));
    qd_value *axes = qd_build_ints(b, (const int64_t[]){1, 3}, 2);
    expect(b, QD_BUILD(b, "Softmax", x), QD_F32);
    expect(b, QD_BUILD(b, "LayerNormalization", x, gains, gains), QD_F32);
    expect(b, QD_BUILD(b, "ReduceSum", x, axes), QD_F32);
}

static void build_float_products(const qd_builder *b, qd_value *x)
{
    qd_value *weights = noise(b, QD_F32, QD_SHAPE(WIDTH, COLUMNS));
    qd_value *bias = noise(b, QD_F32, QD_SHAPE(COLUMNS));
    qd_value *turned = qd_with_ints(QD_BUILD_NODE(b, "Transpose", x), "perm", QD_SHAPE(0, 1, 3, 2));
    qd_value *narrow = qd_build_cast(b, x, QD_F16);
    expect(b, QD_BUILD(b, "Relu", QD_BUILD(b, "Add", QD_BUILD(b, "MatMul", x, weights), bias)), QD_F32);
    expect(b, QD_BUILD(b, "MatMul", x, turned), QD_F32);
    expect(b, QD_BUILD(b, "MatMul", narrow, qd_build_cast(b, weights, QD_F16)), QD_F16);
}

static void build_float_windows(const qd_builder *b, qd_value *x)
{
    qd_value *filters = noise(b, QD_F32, QD_SHAPE(COLUMNS, CHANNELS, 3, 3));
    qd_value *bias = noise(b, QD_F32, QD_SHAPE(COLUMNS));
    expect(b, windowed(QD_BUILD_NODE(b, "Conv", x, filters, bias)), QD_F32);
    expect(b, depthwise(QD_BUILD_NODE(b, "Conv", x, noise(b, QD_F32, QD_SHAPE(CHANNELS, 1, 3, 3)))), QD_F32);
    expect(b, windowed(QD_BUILD_NODE(b, "MaxPool", x)), QD_F32);
    expect(b, windowed(QD_BUILD_NODE(b, "AveragePool", x)), QD_F32);
}

/* 8-bit codes, with their scale and zero point. */
typedef struct coded {
    qd_value *codes;
    qd_value *scale;
    qd_value *zero_point;
} coded;

static coded quantized(const qd_builder *b, qd_value *x, float scale, uint8_t zero_point)
{
    coded result = {.scale = qd_build_float(b, scale)};
    result.zero_point = qd_build_constant(b, "zero_point", QD_U8, QD_SCALAR_SHAPE, &zero_point);
    result.codes = QD_BUILD(b, "QuantizeLinear", x, result.scale, result.zero_point);
    return result;
}

static qd_value *restored(const qd_builder *b, coded x)
{
    return QD_BUILD(b, "DequantizeLinear", x.codes, x.scale, x.zero_point);
}

static qd_value *weights(const qd_builder *b, qd_shape shape)
{
    coded result = {noise(b, QD_I8, shape), .scale = NULL};
    result.scale = qd_build_float(b, 0.007F);
    return restored(b, result);
}

static void expect_codes(const qd_builder *b, qd_value *floats)
{
    expect(b, quantized(b, floats, 0.037F, 117).codes, QD_U8);
}

static void build_codes(const qd_builder *b, qd_value *x)
{
    qd_value *first = restored(b, quantized(b, x, 0.013F, 140));
    qd_value *second = restored(b, quantized(b, QD_BUILD(b, "Neg", x), 0.021F, 90));
    expect(b, restored(b, quantized(b, x, 0.02F, 100)), QD_F32);
    expect_codes(b, QD_BUILD(b, "Add", first, second));
    expect_codes(b, QD_BUILD(b, "Mul", first, second));
    expect_codes(b, QD_BUILD(b, "Tanh", first));
}

static void build_integer_products(const qd_builder *b, qd_value *x)
{
    qd_value *a = restored(b, quantized(b, x, 0.013F, 140));
    qd_value *turned = qd_with_ints(QD_BUILD_NODE(b, "Transpose", x), "perm", QD_SHAPE(0, 1, 3, 2));
    expect_codes(b, QD_BUILD(b, "MatMul", a, weights(b, QD_SHAPE(WIDTH, COLUMNS))));
    expect_codes(b, QD_BUILD(b, "MatMul", a, restored(b, quantized(b, turned, 0.02F, 100))));
    expect(b, QD_BUILD(b, "MatMul", a, weights(b, QD_SHAPE(WIDTH, COLUMNS))), QD_F32);
}

static void build_integer_windows(const qd_builder *b, qd_value *x)
{
    qd_value *a = restored(b, quantized(b, x, 0.013F, 140));
    expect_codes(b, windowed(QD_BUILD_NODE(b, "Conv", a, weights(b, QD_SHAPE(COLUMNS, CHANNELS, 3, 3)))));
    expect_codes(b, depthwise(QD_BUILD_NODE(b, "Conv", a, weights(b, QD_SHAPE(CHANNELS, 1, 3, 3)))));
    expect_codes(b, windowed(QD_BUILD_NODE(b, "MaxPool", a)));
    expect_codes(b, QD_BUILD(b, "GlobalAveragePool", a));
}

const qd_vetting_case qd_vetting_cases[] = {
    {"functions", build_functions},
    {"moves", build_moves},
    {"lines", build_lines},
    {"codes", build_codes},
    {"float products", build_float_products},
    {"float windows", build_float_windows},
    {"integer products", build_integer_products},
    {"integer windows", build_integer_windows},
    {0},
};
