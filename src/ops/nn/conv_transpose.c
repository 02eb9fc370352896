/* ConvTranspose in float32. */
#include "base/numbers.h"
#include "ops/nn/conv_transpose_shape.h"
#include "ops/nn/weights.h"
#include "ops/shared/float32.h"

typedef struct convolution {
    qd_conv_transpose_shape shape;
    qd_sgemm_size size;
    size_t terms_offset; /* In scratch. */
} convolution;

static qd_status prepare(const qd_node *node, void **state, unsigned *absorbed, qd_error *err)
{
    const qd_tensor *weights = qd_packable_weights(node);
    if (!weights || qd_conv_check_weights(node, &weights->shape, err) != QD_OK)
        return QD_OK;
    size_t groups = (size_t)qd_attr_int(node, "group", 1);
    size_t channels = (size_t)weights->shape.dims[0];
    qd_sgemm_size size = {.count = groups, .n = qd_tensor_count(weights) / channels, .k = channels / groups};
    return qd_keep_weights(qd_sgemm_pack(&size, weights->data, false), state, absorbed, err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    convolution *conv = call->params;
    qd_conv_transpose_shape *shape = &conv->shape;
    QD_TRY(qd_expect_all_float32(call, err));
    QD_TRY(qd_conv_transpose_shape_infer(call->node, &call->inputs[0]->shape, &call->inputs[1]->shape,
                                         qd_call_input(call, 2), shape, err));
    conv->size = (qd_sgemm_size){.count = shape->groups, .m = shape->m, .n = shape->n, .k = shape->k};
    qd_call_set_output(call, 0, QD_F32, &shape->output);
    QD_TRY(qd_sgemm_check(&conv->size, err));
    conv->terms_offset = qd_products_scratch_bytes(call, &conv->size);
    call->scratch_bytes = conv->terms_offset + shape->terms_bytes;
    return QD_OK;
}

static float *terms_of(const qd_call *call)
{
    return (float *)((char *)call->scratch + ((const convolution *)call->params)->terms_offset);
}

static void describe(const void *context, size_t group, qd_sgemm_problem *problem)
{
    const qd_call *call = context;
    const qd_conv_transpose_shape *shape = &((const convolution *)call->params)->shape;
    const float *images = call->inputs[0]->data;
    const float *weights = call->inputs[1]->data;
    *problem = (qd_sgemm_problem){
        .a = {images + group * shape->k, shape->input_channels, false},
        .b = {call->state ? NULL : weights + group * shape->k * shape->n, shape->n, false},
        .c = terms_of(call) + group * shape->n,
        .c_stride = shape->groups * shape->n,
        .alpha = 1,
        .activation = QD_NO_ACTIVATION,
    };
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const convolution *conv = call->params;
    qd_run_products(call, &conv->size, describe);
    qd_transposed_terms scatter = {&conv->shape, QD_F32, terms_of(call), qd_input_data(call, 2),
                                   call->outputs[0]->data};
    qd_conv_transpose_scatter(&scatter, call->threads);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "ConvTranspose",
        .inputs = {2, 3},
        .outputs = {1, 1},
        .attributes = QD_CONV_TRANSPOSE_ATTRIBUTES,
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .channels_last = QD_SLOT(0) | QD_SLOT(1),
        .params_bytes = sizeof(convolution),
        .check = qd_conv_transpose_check,
        .prepare = prepare,
        .release = qd_free,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_conv_transpose = {ops, QD_COUNT(ops)};
