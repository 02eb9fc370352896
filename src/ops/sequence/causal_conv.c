/* CausalConvWithState: a depthwise convolution along time, whose history is carried from one run to the next. */
#include <inttypes.h>
#include <string.h>

#include "base/allowance.h"
#include "ops/math/series.h"
#include "ops/sequence/operands.h"
#include "ops/shared/float32.h"

enum {
    X,
    WEIGHTS,
    BIAS,
    PAST
};

typedef struct causal_conv {
    size_t channels;
    size_t length;
    size_t taps;
    size_t dilation;
    size_t history;
    bool has_silu;
} causal_conv;

static qd_status check(const qd_node *node, qd_error *err)
{
    const char *activation = qd_attr_string(node, "activation", "none");
    int64_t dilation = qd_attr_int(node, "dilation", 1);
    if (strcmp(activation, "none") != 0 && strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        return qd_fail(err, QD_UNSUPPORTED, "'activation' is '%s', which is not supported", activation);
    if (dilation < 1)
        return qd_fail(err, QD_INVALID_MODEL, "'dilation' is %" PRId64 ", and must be positive", dilation);
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    QD_TRY(qd_operands_are_float32(call, QD_SLOT(PAST + 1) - 1, err));
    QD_TRY(qd_operand_has_rank(call, X, 3, err));
    QD_TRY(qd_operand_has_rank(call, WEIGHTS, 3, err));
    const int64_t *x = call->inputs[X]->shape.dims;
    int64_t taps = call->inputs[WEIGHTS]->shape.dims[2];
    int64_t dilation = qd_attr_int(call->node, "dilation", 1);
    int64_t history;
    if (taps == 0 || !qd_checked_mul(taps - 1, dilation, &history))
        return qd_fail(err, QD_INVALID_DATA, "%" PRId64 " taps at a 'dilation' of %" PRId64 " make no kernel", taps,
                       dilation);
    qd_shape state = QD_SHAPE(x[0], x[1], history);
    QD_TRY(qd_operand_has_shape(call, WEIGHTS, QD_SHAPE(x[1], 1, taps), err));
    QD_TRY(qd_operand_has_shape(call, BIAS, QD_SHAPE(x[1]), err));
    QD_TRY(qd_operand_has_shape(call, PAST, state, err));

    *(causal_conv *)call->params = (causal_conv){
        .channels = (size_t)x[1],
        .length = (size_t)x[2],
        .taps = (size_t)taps,
        .dilation = (size_t)dilation,
        .history = (size_t)history,
        .has_silu = strcmp(qd_attr_string(call->node, "activation", "none"), "none") != 0,
    };
    qd_call_set_output(call, 0, QD_F32, &call->inputs[X]->shape);
    qd_call_set_output(call, 1, QD_F32, &state);
    return QD_OK;
}

/* One channel of one item. `past` is NULL for a history of zeros. */
typedef struct samples {
    const float *past;
    const float *x;
} samples;

/* Adds the samples from `delay` steps before each of y's. */
static void add_tap(const causal_conv *conv, samples in, float weight, size_t delay, float *y)
{
    size_t early = QD_MIN(delay, conv->length);
    for (size_t t = 0; t < early; t++)
        y[t] += weight * (in.past ? in.past[conv->history - delay + t] : 0);
    for (size_t t = early; t < conv->length; t++)
        y[t] += weight * in.x[t - delay];
}

static void carry_history(const causal_conv *conv, samples in, float *present)
{
    size_t fresh = QD_MIN(conv->length, conv->history);
    size_t kept = conv->history - fresh;
    for (size_t t = 0; t < kept; t++)
        present[t] = in.past ? in.past[fresh + t] : 0;
    for (size_t t = 0; t < fresh; t++)
        present[kept + t] = in.x[conv->length - fresh + t];
}

static void convolve_rows(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const causal_conv *conv = call->params;
    const float *pasts = qd_input_data(call, PAST);
    const float *biases = qd_input_data(call, BIAS);
    for (size_t row = begin; row < end; row++) {
        size_t channel = row % conv->channels;
        const float *weights = (const float *)call->inputs[WEIGHTS]->data + channel * conv->taps;
        samples in = {pasts ? pasts + row * conv->history : NULL,
                      (const float *)call->inputs[X]->data + row * conv->length};
        float *y = (float *)call->outputs[0]->data + row * conv->length;
        for (size_t t = 0; t < conv->length; t++)
            y[t] = biases ? biases[channel] : 0;
        for (size_t tap = 0; tap < conv->taps && !qd_must_stop(); tap++)
            add_tap(conv, in, weights[tap], conv->history - tap * conv->dilation, y);
        if (conv->has_silu)
            for (size_t t = 0; t < conv->length; t++)
                y[t] /= 1 + qd_exp_f32(-y[t]);
        carry_history(conv, in, (float *)call->outputs[1]->data + row * conv->history);
    }
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const causal_conv *conv = call->params;
    size_t rows = qd_shape_product(&call->inputs[X]->shape, 0, 2);
    qd_parallel_ranges(call->threads, rows, qd_grain(conv->length + conv->history), convolve_rows, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "CausalConvWithState",
        .inputs = {2, 4},
        .outputs = {2, 2},
        .attributes = "activation:string dilation:int",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .params_bytes = sizeof(causal_conv),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_causal_conv = {ops, QD_COUNT(ops)};
