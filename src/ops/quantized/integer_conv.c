/* Convolutions of 8-bit integers. Each group is a problem for the one QGEMM driver. */
#include "base/numbers.h"
#include "ops/nn/conv_shape.h"
#include "ops/quantized/integer_product.h"
#include "ops/registry.h"

typedef struct convolution {
    qd_conv_shape shape;
    qd_product_plan plan;
    qd_qgemm_size size;
} convolution;

typedef struct filters {
    size_t groups;
    qd_packed_weights *packed[];
} filters;

typedef struct batch {
    const qd_conv_shape *shape;
    const filters *weights;
    qd_qgemm_problem first;
    float lone_scale;
} batch;

static void release(void *state)
{
    filters *weights = state;
    for (size_t group = 0; weights && group < weights->groups; group++)
        qd_weights_destroy(weights->packed[group]);
    qd_free(weights);
}

static qd_status pack(const qd_tensor *weights, const qd_tensor *zero_points, size_t groups, void **state,
                      qd_error *err)
{
    filters *packed = qd_alloc_zeroed(sizeof(filters) + groups * sizeof(qd_packed_weights *), 1);
    if (!packed)
        return qd_fail_memory(err);
    size_t n = (size_t)weights->shape.dims[0] / groups;
    size_t k = qd_shape_product(&weights->shape, 1, weights->shape.rank);
    for (; packed->groups < groups; packed->groups++) {
        qd_qgemm_b b = qd_product_b(weights->dtype, zero_points, packed->groups * n);
        b.data = (const uint8_t *)weights->data + packed->groups * n * k;
        b.k_stride = 1;
        b.column_stride = k;
        if (qd_weights_pack(&b, k, n, &packed->packed[packed->groups], err) != QD_OK) {
            release(packed);
            return qd_error_failure(err);
        }
    }
    *state = packed;
    return QD_OK;
}

static qd_status prepare(const qd_node *node, void **state, unsigned *absorbed, qd_error *err)
{
    const qd_tensor *weights;
    const qd_tensor *zero_points;
    int64_t groups = qd_attr_int(node, "group", 1);
    if (!qd_product_constant_b(node, 0, &weights, &zero_points) || groups < 1 || weights->shape.dims[0] % groups != 0)
        return QD_OK;
    *absorbed |= QD_SLOT(qd_product_slot(qd_op_find(node->op), QD_B));
    return pack(weights, zero_points, (size_t)groups, state, err);
}

static qd_status check_parameters(const qd_call *call, qd_product_role operand, size_t channels, qd_error *err)
{
    for (qd_product_role role = operand + 1; role <= operand + 2; role++) {
        const qd_tensor *parameters = qd_product_input(call, role);
        size_t given = parameters ? qd_tensor_count(parameters) : 1;
        if (given != 1 && given != channels)
            return qd_fail(err, QD_INVALID_DATA, "input %zu has %zu values, and must have 1 or %zu",
                           qd_product_slot(call->op, role), given, channels);
    }
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    convolution *conv = call->params;
    qd_conv_shape *shape = &conv->shape;
    const qd_shape *weights = &qd_product_input(call, QD_B)->shape;
    QD_TRY(qd_conv_shape_infer(call->node, &call->inputs[0]->shape, weights, NULL, shape, err));
    QD_TRY(qd_product_infer(call, &shape->output, shape->output_channels, &conv->plan, err));
    QD_TRY(check_parameters(call, QD_A, 1, err));
    QD_TRY(check_parameters(call, QD_B, shape->output_channels, err));
    conv->size = (qd_qgemm_size){shape->groups, shape->m, shape->n, shape->k};
    call->scratch_bytes = qd_qgemm_scratch_bytes(&conv->size, call->threads);
    return QD_OK;
}

static void describe(const void *context, size_t group, qd_qgemm_problem *problem)
{
    const batch *all = context;
    size_t first_column = group * all->shape->n;
    *problem = all->first;
    problem->a.data += group * (all->shape->input_channels / all->shape->groups);
    problem->packed = all->weights->packed[group];
    problem->output.b_scales += first_column * problem->output.b_scale_step;
    qd_stage_advance(&problem->output, first_column, first_column);
}

static void convolve(const qd_call *call, const filters *weights)
{
    const convolution *conv = call->params;
    const qd_conv_shape *shape = &conv->shape;
    batch all = {.shape = shape, .weights = weights};
    all.first.a = (qd_qgemm_a){
        .data = call->inputs[0]->data,
        .stride = shape->input_channels,
        .coding = qd_product_a_coding(call, 0),
        .window = shape->has_patches ? &shape->window : NULL,
    };
    all.first.output = qd_product_stage(call, &conv->plan, shape->output_channels, &all.lone_scale);
    qd_qgemm(&conv->size, describe, &all, call->threads, call->scratch);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    if (call->state) {
        convolve(call, call->state);
        return QD_OK;
    }
    /* Weights that are computed as the model runs are packed each time. */
    const convolution *conv = call->params;
    void *weights;
    QD_TRY(
        pack(qd_product_input(call, QD_B), qd_product_input(call, QD_B_ZERO_POINT), conv->shape.groups, &weights, err));
    convolve(call, weights);
    release(weights);
    return QD_OK;
}

#define CONV(op_name, weights_slot, ...)                                                                       \
    {                                                                                                          \
        .name = (op_name), .outputs = {1, 1}, .channels_last = QD_SLOT(0) | QD_SLOT(weights_slot),             \
        .params_bytes = sizeof(convolution), .check = qd_window_check, .prepare = prepare, .release = release, \
        .infer = infer, .run = run, __VA_ARGS__                                                                \
    }

static const qd_op ops[] = {
    CONV("ConvInteger", 1, .inputs = {2, 4}, .attributes = QD_CONV_ATTRIBUTES, .variant = &qd_has_integer_signature),
    CONV("QLinearConv", QD_B, .inputs = {8, 9}, .attributes = QD_CONV_ATTRIBUTES),
    CONV("quantd:IntegerConv", QD_B, .inputs = {2, QD_PRODUCT_ROLES},
         .attributes = QD_CONV_ATTRIBUTES " " QD_PRODUCT_ATTRIBUTES),
};

const qd_op_family qd_ops_integer_conv = {ops, QD_COUNT(ops)};
