/* Random tensors. A draw is a hash of the seed and of its place in the output, so every run gives the same ones, and a
 * model can be compared with its quantized self. A node with no seed takes one from the name of its output. */
#include <math.h>

#include "base/numbers.h"
#include "formats/float16.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

typedef struct draws {
    uint64_t seed;
    double offset;
    double scale;
} draws;

typedef struct distribution {
    double (*draw)(const void *call, size_t index);
    bool is_float; /* Whether the output has to be. */
} distribution;

/* SplitMix64's output for that step from that state. */
static uint64_t mix(uint64_t state, uint64_t step)
{
    uint64_t bits = state + (step + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* In [0, 1). */
static double unit_draw(const draws *plan, size_t index)
{
    return (double)(mix(plan->seed, index) >> 11) * 0x1p-53;
}

static double draw_uniform(const void *call, size_t index)
{
    const draws *plan = ((const qd_call *)call)->params;
    return plan->offset + plan->scale * unit_draw(plan, index);
}

/* The Box-Muller transform. */
static double draw_normal(const void *call, size_t index)
{
    const draws *plan = ((const qd_call *)call)->params;
    double radius = sqrt(-2 * log(1 - unit_draw(plan, 2 * index)));
    return plan->offset + plan->scale * radius * cos(2 * M_PI * unit_draw(plan, 2 * index + 1));
}

static double draw_bernoulli(const void *context, size_t index)
{
    const qd_call *call = context;
    return unit_draw(call->params, index) < qd_tensor_number(call->inputs[0], index);
}

static qd_status run_random(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_generate(call->outputs[0], ((const distribution *)call->op->variant)->draw, call);
    return QD_OK;
}

static uint64_t seed_of(const qd_node *node)
{
    if (qd_attr_find(node, "seed"))
        return mix(0, qd_float_bits(qd_attr_float(node, "seed", 0)));
    uint64_t seed = 0;
    for (const char *at = node->outputs[0]->name; *at; at++)
        seed = mix(seed, (unsigned char)*at);
    return seed;
}

static qd_status check_random(const qd_node *node, qd_error *err)
{
    size_t rank;
    if (qd_attr_ints(node, "shape", &rank) && rank > QD_MAX_RANK)
        return qd_fail(err, QD_UNSUPPORTED, "attribute 'shape' lists %zu axes, and a tensor has at most %d", rank,
                       QD_MAX_RANK);
    return qd_check_dtype_attr(node, "dtype", err);
}

static qd_status infer_random(qd_call *call, qd_error *err)
{
    const qd_node *node = call->node;
    const distribution *kind = call->op->variant;
    const qd_tensor *like = qd_call_input(call, 0);
    qd_dtype dtype = (qd_dtype)qd_attr_int(node, "dtype", like ? like->dtype : QD_F32);
    if (kind->is_float && !qd_dtype_is_float(dtype))
        return qd_fail(err, QD_INVALID_MODEL, "the output may not be %s", qd_dtype_name(dtype));
    size_t rank;
    const int64_t *dims = qd_attr_ints(node, "shape", &rank);
    qd_shape shape = like ? like->shape : QD_SCALAR_SHAPE;
    for (size_t axis = 0; axis < rank; axis++)
        shape.dims[shape.rank++] = dims[axis];

    double low = qd_attr_float(node, "low", 0);
    *(draws *)call->params =
        kind->draw == draw_normal
            ? (draws){seed_of(node), qd_attr_float(node, "mean", 0), qd_attr_float(node, "scale", 1)}
            : (draws){seed_of(node), low, qd_attr_float(node, "high", 1) - low};
    qd_call_set_output(call, 0, dtype, &shape);
    return QD_OK;
}

/* Multinomial */

static qd_status infer_multinomial(qd_call *call, qd_error *err)
{
    const qd_shape *logits = &call->inputs[0]->shape;
    qd_dtype dtype = (qd_dtype)qd_attr_int(call->node, "dtype", QD_I32);
    if (dtype != QD_I32 && dtype != QD_I64)
        return qd_fail(err, QD_INVALID_MODEL, "the output may not be %s", qd_dtype_name(dtype));
    if (logits->rank != 2 || logits->dims[1] == 0)
        return qd_fail(err, QD_INVALID_DATA, "%s is no batch of classes", qd_shape_format(logits).text);
    *(draws *)call->params = (draws){.seed = seed_of(call->node)};
    call->scratch_bytes = (size_t)logits->dims[1] * sizeof(double);
    qd_call_set_output(call, 0, dtype, &QD_SHAPE(logits->dims[0], qd_attr_int(call->node, "sample_size", 1)));
    return QD_OK;
}

/* Turns logits into running sums of their weights. */
static void accumulate_weights(double *values, size_t count)
{
    double largest = -INFINITY;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, values[i]);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += exp(values[i] - largest);
        values[i] = sum;
    }
}

static size_t first_above(const double *sums, size_t count, double level)
{
    size_t low = 0;
    for (size_t high = count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (sums[middle] > level)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static qd_status run_multinomial(const qd_call *call, qd_error *err)
{
    const qd_tensor *logits = call->inputs[0];
    const qd_tensor *output = call->outputs[0];
    size_t classes = (size_t)logits->shape.dims[1];
    size_t samples = (size_t)output->shape.dims[1];
    double *sums = call->scratch;
    for (size_t row = 0; row < (size_t)logits->shape.dims[0]; row++) {
        qd_convert(logits->dtype, qd_element(logits, (ptrdiff_t)(row * classes)), QD_F64, sums, classes);
        accumulate_weights(sums, classes);
        if (isnan(sums[classes - 1]))
            return qd_fail(err, QD_INVALID_DATA, "the logits of row %zu give no probabilities", row);
        for (size_t i = row * samples; i < (row + 1) * samples; i++) {
            uint64_t drawn = first_above(sums, classes, unit_draw(call->params, i) * sums[classes - 1]);
            qd_convert(QD_U64, &drawn, output->dtype, qd_element(output, (ptrdiff_t)i), 1);
        }
    }
    return QD_OK;
}

/* Never folded: another runtime is to draw afresh from the model that quantd writes. */
#define DRAWS(op_name, input_count, op_attributes)                                                                  \
    .name = (op_name), .inputs = {input_count, input_count}, .outputs = {1, 1},                                     \
    .attributes = "dtype:int seed:float " op_attributes, .flags = QD_OP_HAS_EFFECTS, .params_bytes = sizeof(draws), \
    .check = check_random
#define FROM(...) .variant = &(const distribution){__VA_ARGS__}, .infer = infer_random, .run = run_random

static const qd_op ops[] = {
    {DRAWS("RandomUniform", 0, "low:float high:float shape:ints!"), FROM(draw_uniform, true)},
    {DRAWS("RandomUniformLike", 1, "low:float high:float"), FROM(draw_uniform, true)},
    {DRAWS("RandomNormal", 0, "mean:float scale:float shape:ints!"), FROM(draw_normal, true)},
    {DRAWS("RandomNormalLike", 1, "mean:float scale:float"), FROM(draw_normal, true)},
    {DRAWS("Bernoulli", 1, ""), FROM(draw_bernoulli, false)},
    {DRAWS("Multinomial", 1, "sample_size:int"), .infer = infer_multinomial, .run = run_multinomial},
};

const qd_op_family qd_ops_random = {ops, QD_COUNT(ops)};
