/* Conv in float32. */
#include "base/numbers.h"
#include "kernels/sgemm/depthwise.h"
#include "ops/nn/conv_shape.h"
#include "ops/nn/epilogue.h"
#include "ops/nn/weights.h"
#include "ops/shared/float32.h"

enum {
    /* With this many filters for each channel, a product for each group fills the vectors just as well. */
    LEAST_PRODUCT_FILTERS = 8
};

typedef struct convolution {
    qd_conv_shape shape;
    qd_sgemm_size size;
    bool is_depthwise;
    qd_float_depthwise depthwise; /* All but the addresses. */
    qd_epilogue epilogue;
} convolution;

static bool suits_depthwise(const qd_shape *weights, size_t groups)
{
    return weights->dims[weights->rank - 1] == 1 && groups > 1 &&
           (size_t)weights->dims[0] / groups < LEAST_PRODUCT_FILTERS;
}

static qd_status prepare(const qd_node *node, void **state, unsigned *absorbed, qd_error *err)
{
    const qd_tensor *weights = qd_packable_weights(node);
    if (!weights || qd_conv_check_weights(node, &weights->shape, err) != QD_OK)
        return QD_OK;
    size_t groups = (size_t)qd_attr_int(node, "group", 1);
    size_t filters = (size_t)weights->shape.dims[0];
    qd_sgemm_size size = {.count = groups, .n = filters / groups, .k = qd_tensor_count(weights) / filters};
    if (suits_depthwise(&weights->shape, groups))
        return qd_keep_weights(qd_float_depthwise_pack(weights->data, filters, size.k), state, absorbed, err);
    return qd_keep_weights(qd_sgemm_pack(&size, weights->data, true), state, absorbed, err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    convolution *conv = call->params;
    qd_conv_shape *shape = &conv->shape;
    QD_TRY(qd_expect_all_float32(call, err));
    QD_TRY(qd_conv_shape_infer(call->node, &call->inputs[0]->shape, &call->inputs[1]->shape, qd_call_input(call, 2),
                               shape, err));
    conv->is_depthwise = call->state && suits_depthwise(&call->inputs[1]->shape, shape->groups);
    if (conv->is_depthwise) {
        conv->depthwise = (qd_float_depthwise){
            .window = &shape->window,
            .images = (size_t)shape->output.dims[0],
            .channels = shape->groups,
            .multiplier = shape->n,
        };
        QD_TRY(qd_float_depthwise_scratch(&conv->depthwise, call->threads, &call->scratch_bytes, err));
    } else {
        conv->size =
            (qd_sgemm_size){shape->groups, shape->m, shape->n, shape->k, shape->has_patches ? &shape->window : NULL};
        QD_TRY(qd_sgemm_check(&conv->size, err));
        call->scratch_bytes = qd_products_scratch_bytes(call, &conv->size);
    }
    return qd_epilogue_plan(&conv->epilogue, call, &shape->output, err);
}

static void describe(const void *context, size_t group, qd_sgemm_problem *problem)
{
    const qd_call *call = context;
    const convolution *conv = call->params;
    const qd_conv_shape *shape = &conv->shape;
    const float *images = call->inputs[0]->data;
    const float *weights = call->inputs[1]->data;
    const float *bias = qd_input_data(call, 2);
    qd_product_target target = qd_epilogue_target(&conv->epilogue, call);
    *problem = (qd_sgemm_problem){
        .a = {images + group * (shape->input_channels / shape->groups), shape->input_channels, false},
        .b = {call->state ? NULL : weights + group * shape->n * shape->k, shape->k, true},
        .c = target.data + group * shape->n,
        .c_stride = shape->output_channels,
        .alpha = 1,
        .bias = bias ? bias + group * shape->n : NULL,
        .activation = target.activation,
        .residual = target.residual ? target.residual + group * shape->n : NULL,
    };
}

static void run_depthwise(const qd_call *call)
{
    const convolution *conv = call->params;
    qd_product_target target = qd_epilogue_target(&conv->epilogue, call);
    qd_float_depthwise depthwise = conv->depthwise;
    depthwise.input = call->inputs[0]->data;
    depthwise.weights = call->state;
    depthwise.bias = qd_input_data(call, 2);
    depthwise.residual = target.residual;
    depthwise.output = target.data;
    depthwise.activation = target.activation;
    qd_float_depthwise_run(&depthwise, call->threads, call->scratch);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const convolution *conv = call->params;
    if (conv->is_depthwise)
        run_depthwise(call);
    else
        qd_run_products(call, &conv->size, describe);
    qd_epilogue_finish(&conv->epilogue, call);
    return QD_OK;
}

static qd_status check(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_window_check(node, err));
    return qd_epilogue_check(node, err);
}

#define CONV(op_name, most_inputs, more_attributes)                                                                 \
    {                                                                                                               \
        .name = (op_name), .inputs = {2, most_inputs}, .outputs = {1, 1},                                           \
        .attributes = QD_CONV_ATTRIBUTES " " more_attributes, .flags = QD_OP_COMPUTES_IN_FLOAT32,                   \
        .channels_last = QD_SLOT(0) | QD_SLOT(1) | QD_SLOT(QD_FLOAT_RESIDUAL), .params_bytes = sizeof(convolution), \
        .check = check, .prepare = prepare, .release = qd_free, .infer = infer, .run = run,                         \
    }

static const qd_op ops[] = {
    CONV("Conv", 3, ""),
    CONV("quantd:FusedConv", 4, QD_ACTIVATION_ATTRIBUTES),
    CONV("com.microsoft:FusedConv", 4, "activation:string activation_params:floats"),
};

const qd_op_family qd_ops_conv = {ops, QD_COUNT(ops)};
