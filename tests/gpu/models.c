#include "tests/gpu/models.h"

#include <math.h>

#include "graph/build.h"

enum {
    OPSET = 21,
    CLASSES = 1000,
    PATCH = 16,
    HEAD_WIDTH = 64,
};

void fill_with_noise(const qd_tensor *tensor, float scale)
{
    static uint64_t state = 1;
    for (size_t i = 0, count = qd_tensor_count(tensor); i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        if (tensor->dtype == QD_F32)
            ((float *)tensor->data)[i] = scale * ((float)(state >> 40) * 0x1p-23F - 1);
        else
            ((uint8_t *)tensor->data)[i] = (uint8_t)(state >> 56);
    }
}

static qd_value *noise(const qd_builder *b, qd_dtype dtype, qd_shape shape, float scale)
{
    qd_value *value = qd_build_blank(b, "weights", dtype, shape);
    if (value)
        fill_with_noise(&value->constant, scale);
    return value;
}

/* They keep the variance of what they multiply. */
static qd_value *weights(const qd_builder *b, qd_shape shape, int64_t depth)
{
    return noise(b, QD_F32, shape, sqrtf(3.0F / (float)depth));
}

static qd_value *begin(qd_builder *b, qd_graph *graph, qd_dtype dtype, qd_shape shape)
{
    *b = (qd_builder){graph, .stem = "n"};
    graph->name = "seeded";
    graph->opset = OPSET;
    graph->ir_version = 10;
    qd_value *x = qd_value_create(graph, "x");
    qd_graph_add_input(graph, &(qd_port){x, dtype, .has_shape = true, .shape = shape});
    return x;
}

static void end(const qd_builder *b, qd_value *y, qd_dtype dtype, qd_shape shape)
{
    qd_graph_add_output(b->graph, &(qd_port){y, dtype, .has_shape = true, .shape = shape});
}

static qd_value *reshaped(const qd_builder *b, qd_value *x, qd_shape shape)
{
    return QD_BUILD(b, "Reshape", x, qd_build_ints(b, shape.dims, (size_t)shape.rank));
}

static qd_value *transposed(const qd_builder *b, qd_value *x, qd_shape order)
{
    return qd_with_ints(QD_BUILD_NODE(b, "Transpose", x), "perm", order);
}

static qd_value *dense(const qd_builder *b, qd_value *x, int64_t depth, int64_t columns)
{
    qd_value *product = QD_BUILD(b, "MatMul", x, weights(b, QD_SHAPE(depth, columns), depth));
    return QD_BUILD(b, "Add", product, noise(b, QD_F32, QD_SHAPE(columns), 0.1F));
}

/* `filters` is their number, their channels, and their side twice. */
static qd_value *convolved(const qd_builder *b, qd_value *x, qd_shape filters, int64_t stride)
{
    int64_t side = filters.dims[2];
    int64_t pad = side % 2 ? side / 2 : 0;
    qd_value *bias = noise(b, QD_F32, QD_SHAPE(filters.dims[0]), 0.1F);
    qd_node *conv = QD_BUILD_NODE(b, "Conv", x, weights(b, filters, filters.dims[1] * side * side), bias);
    qd_with_ints(conv, "pads", QD_SHAPE(pad, pad, pad, pad));
    return qd_with_ints(conv, "strides", QD_SHAPE(stride, stride));
}

/* The transformer */

static qd_value *normalized(const qd_builder *b, qd_value *x, int64_t width)
{
    qd_value *gains = noise(b, QD_F32, QD_SHAPE(width), 1.5F);
    return QD_BUILD(b, "LayerNormalization", x, gains, noise(b, QD_F32, QD_SHAPE(width), 0.1F));
}

static qd_value *heads(const qd_builder *b, qd_value *x, int64_t width, qd_shape order)
{
    return transposed(b, reshaped(b, dense(b, x, width, width), QD_SHAPE(0, 0, -1, HEAD_WIDTH)), order);
}

static qd_value *attended(const qd_builder *b, qd_value *x, int64_t width)
{
    qd_value *queries = heads(b, x, width, QD_SHAPE(0, 2, 1, 3));
    qd_value *keys = heads(b, x, width, QD_SHAPE(0, 2, 3, 1));
    qd_value *values = heads(b, x, width, QD_SHAPE(0, 2, 1, 3));
    qd_value *scores = qd_build_times(b, QD_BUILD(b, "MatMul", queries, keys), 1 / sqrtf(HEAD_WIDTH));
    qd_value *mixed = QD_BUILD(b, "MatMul", QD_BUILD(b, "Softmax", scores), values);
    return dense(b, reshaped(b, transposed(b, mixed, QD_SHAPE(0, 2, 1, 3)), QD_SHAPE(0, 0, width)), width, width);
}

void make_vision_transformer(qd_graph *graph, const model_sizes *sizes)
{
    qd_builder builder;
    const qd_builder *b = &builder;
    int64_t width = sizes->width;
    int64_t patches = sizes->image / PATCH * (sizes->image / PATCH);
    qd_value *x = begin(&builder, graph, QD_F32, QD_SHAPE(-1, 3, sizes->image, sizes->image));
    x = convolved(b, x, QD_SHAPE(width, 3, PATCH, PATCH), PATCH);
    x = transposed(b, reshaped(b, x, QD_SHAPE(0, width, patches)), QD_SHAPE(0, 2, 1));
    x = QD_BUILD(b, "Add", x, noise(b, QD_F32, QD_SHAPE(patches, width), 0.5F));
    for (int layer = 0; layer < sizes->layers; layer++) {
        x = QD_BUILD(b, "Add", x, attended(b, normalized(b, x, width), width));
        qd_value *wide = QD_BUILD(b, "Gelu", dense(b, normalized(b, x, width), width, 4 * width));
        x = QD_BUILD(b, "Add", x, dense(b, wide, 4 * width, width));
    }
    x = normalized(b, x, width);
    qd_node *mean = QD_BUILD_NODE(b, "ReduceMean", x, qd_build_ints(b, (const int64_t[]){1}, 1));
    end(b, dense(b, qd_with_int(mean, "keepdims", 0), width, CLASSES), QD_F32, QD_SHAPE(-1, CLASSES));
}

/* The others */

static qd_value *residual_block(const qd_builder *b, qd_value *x, int64_t channels, int64_t filters)
{
    int64_t stride = filters / channels;
    qd_value *y = QD_BUILD(b, "Relu", convolved(b, x, QD_SHAPE(filters, channels, 3, 3), stride));
    y = convolved(b, y, QD_SHAPE(filters, filters, 3, 3), 1);
    qd_value *shortcut = stride > 1 ? convolved(b, x, QD_SHAPE(filters, channels, 1, 1), stride) : x;
    return QD_BUILD(b, "Relu", QD_BUILD(b, "Add", y, shortcut));
}

void make_residual_network(qd_graph *graph, const model_sizes *sizes)
{
    qd_builder builder;
    const qd_builder *b = &builder;
    int64_t channels = sizes->width / 12;
    qd_value *x = begin(&builder, graph, QD_F32, QD_SHAPE(-1, 3, sizes->image, sizes->image));
    x = QD_BUILD(b, "Relu", convolved(b, x, QD_SHAPE(channels, 3, 7, 7), 2));
    qd_node *pool = QD_BUILD_NODE(b, "MaxPool", x);
    qd_with_ints(pool, "kernel_shape", QD_SHAPE(3, 3));
    qd_with_ints(pool, "pads", QD_SHAPE(1, 1, 1, 1));
    x = qd_with_ints(pool, "strides", QD_SHAPE(2, 2));
    for (int stage = 0; stage < sizes->layers / 3; stage++) {
        int64_t filters = stage > 0 ? 2 * channels : channels;
        x = residual_block(b, residual_block(b, x, channels, filters), filters, filters);
        channels = filters;
    }
    x = QD_BUILD(b, "Flatten", QD_BUILD(b, "GlobalAveragePool", x));
    end(b, dense(b, x, channels, CLASSES), QD_F32, QD_SHAPE(-1, CLASSES));
}

void make_integer_product(qd_graph *graph, const model_sizes *sizes)
{
    qd_builder builder;
    const qd_builder *b = &builder;
    qd_shape square = QD_SHAPE(sizes->square, sizes->square);
    qd_value *x = begin(&builder, graph, QD_U8, square);
    qd_value *codes = noise(b, QD_I8, square, 0);
    qd_value *scale = qd_build_float(b, 0.01F);
    qd_value *y_scale = qd_build_float(b, 0.015F * sqrtf((float)sizes->square));
    qd_value *middle = qd_build_constant(b, "middle", QD_U8, QD_SCALAR_SHAPE, &(uint8_t){120});
    qd_value *zero = qd_build_constant(b, "zero", QD_I8, QD_SCALAR_SHAPE, &(int8_t){0});
    end(b, QD_BUILD(b, "QLinearMatMul", x, scale, middle, codes, scale, zero, y_scale, middle), QD_U8, square);
}

void make_lookup(qd_graph *graph, const model_sizes *sizes)
{
    qd_builder builder;
    qd_value *x = begin(&builder, graph, QD_I64, QD_SHAPE(3));
    qd_value *table = noise(&builder, QD_F32, QD_SHAPE(5, sizes->width), 1);
    end(&builder, QD_BUILD(&builder, "Gather", table, x), QD_F32, QD_SHAPE(3, sizes->width));
}
