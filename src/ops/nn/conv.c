/* Conv in float32. */
#include "base/numbers.h"
#include "kernels/sgemm/sgemm.h"
#include "ops/nn/activation.h"
#include "ops/nn/conv_shape.h"
#include "ops/shared/float32.h"

typedef struct convolution {
    qd_conv_shape shape;
    qd_sgemm_size size;
    qd_activation activation;
} convolution;

static qd_status infer(qd_call *call, qd_error *err)
{
    convolution *conv = call->params;
    qd_conv_shape *shape = &conv->shape;
    QD_TRY(qd_expect_all_float32(call, err));
    QD_TRY(qd_conv_shape_infer(call->node, &call->inputs[0]->shape, &call->inputs[1]->shape, qd_call_input(call, 2),
                               shape, err));
    conv->size =
        (qd_sgemm_size){shape->groups, shape->m, shape->n, shape->k, shape->has_patches ? &shape->window : NULL};
    conv->activation = qd_activation_get(call->node);
    QD_TRY(qd_sgemm_check(&conv->size, err));
    qd_call_set_output(call, 0, QD_F32, &shape->output);
    call->scratch_bytes = qd_sgemm_scratch_bytes(&conv->size, call->threads);
    return QD_OK;
}

static void describe(const void *context, size_t group, qd_sgemm_problem *problem)
{
    const qd_call *call = context;
    const convolution *conv = call->params;
    const qd_conv_shape *shape = &conv->shape;
    const float *images = call->inputs[0]->data;
    const float *weights = call->inputs[1]->data;
    const float *bias = qd_input_data(call, 2);
    *problem = (qd_sgemm_problem){
        .a = {images + group * (shape->input_channels / shape->groups), shape->input_channels, false},
        .b = {weights + group * shape->n * shape->k, shape->k, true},
        .c = (float *)call->outputs[0]->data + group * shape->n,
        .c_stride = shape->output_channels,
        .alpha = 1,
        .bias = bias ? bias + group * shape->n : NULL,
        .activation = conv->activation,
    };
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const convolution *conv = call->params;
    qd_sgemm(&conv->size, describe, call, call->threads, call->scratch);
    return QD_OK;
}

#define CONV(op_name, more_attributes)                                                                                \
    {                                                                                                                 \
        .name = (op_name), .inputs = {2, 3}, .outputs = {1, 1}, .attributes = QD_CONV_ATTRIBUTES " " more_attributes, \
        .channels_last = QD_SLOT(0) | QD_SLOT(1), .params_bytes = sizeof(convolution), .check = qd_window_check,      \
        .infer = infer, .run = run,                                                                                   \
    }

static const qd_op ops[] = {
    CONV("Conv", ""),
    CONV("quantd:FusedConv", QD_ACTIVATION_ATTRIBUTES),
};

const qd_op_family qd_ops_conv = {ops, QD_COUNT(ops)};
