/* ONNX Runtime's average pools of 8-bit codes. They average as AveragePool does, and take its 'dilations' too.
 *
 * The compiler moves axis 1 of the input last, whatever the attribute 'channels_last' says. Where that is set, the
 * move was one too many, and is undone here, through scratch. */
#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/strided.h"
#include "ops/vision/pooling.h"

enum {
    X_SCALE = 1,
    X_ZERO_POINT,
    Y_SCALE,
    Y_ZERO_POINT
};

typedef struct code_pooling {
    qd_pooling pool;
    bool was_moved_twice;
    qd_shape input; /* These two are truly channels-last. */
    qd_shape output;
    int undo[QD_MAX_RANK];
    int redo[QD_MAX_RANK];
} code_pooling;

static qd_status check(const qd_node *node, qd_error *err)
{
    if (!qd_node_input(node, Y_SCALE))
        return qd_fail(err, QD_INVALID_MODEL, "input %d may not be omitted", Y_SCALE);
    QD_TRY(qd_check_flag(node, "channels_last", err));
    return qd_window_check(node, err);
}

static qd_status check_types(const qd_call *call, qd_error *err)
{
    qd_dtype dtype = call->inputs[0]->dtype;
    if (!qd_dtype_is_8bit(dtype))
        return qd_refuse_dtype(call, 0, err);
    for (size_t slot = X_SCALE; slot <= Y_ZERO_POINT; slot++) {
        QD_TRY(qd_expect_dtype(call, slot, slot == X_SCALE || slot == Y_SCALE ? QD_F32 : dtype, err));
        QD_TRY(qd_expect_scalar(call, slot, err));
    }
    return QD_OK;
}

static qd_shape permuted(const qd_shape *shape, const int *perm)
{
    qd_shape result = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        result.dims[axis] = shape->dims[perm[axis]];
    return result;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_tensor *x = call->inputs[0];
    code_pooling *codes = call->params;
    QD_TRY(check_types(call, err));
    codes->was_moved_twice = qd_attr_int(call->node, "channels_last", 0);
    for (int axis = 1; axis < x->shape.rank; axis++) {
        codes->redo[axis] = codes->was_moved_twice ? axis % (x->shape.rank - 1) + 1 : axis;
        codes->undo[codes->redo[axis]] = axis;
    }
    codes->input = permuted(&x->shape, codes->undo);
    QD_TRY(qd_pooling_infer(call->node, &codes->input, &codes->pool, &codes->output, err));
    if (qd_window_taps(&codes->pool.window) > QD_MOST_AVERAGED_CODES)
        return qd_fail(err, QD_UNSUPPORTED, "averages of more than %d codes are not supported", QD_MOST_AVERAGED_CODES);
    codes->pool.kernel = qd_pool_kernel_for(QD_POOL_AVERAGE, x->dtype);

    qd_shape shape = permuted(&codes->output, codes->redo);
    qd_call_set_output(call, 0, x->dtype, &shape);
    if (codes->was_moved_twice)
        call->scratch_bytes = qd_tensor_count(x) + qd_shape_count(&shape);
    return QD_OK;
}

static qd_coding coding_at(const qd_call *call, size_t scale_slot)
{
    const qd_tensor *zero_point = qd_call_input(call, scale_slot + 1);
    return qd_coding_of((float)qd_tensor_number(call->inputs[scale_slot], 0),
                        zero_point ? (int32_t)qd_tensor_int(zero_point, 0) : 0, call->inputs[0]->dtype == QD_I8);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const code_pooling *codes = call->params;
    const qd_tensor *x = call->inputs[0];
    qd_pooling pool = codes->pool;
    pool.box.input = coding_at(call, X_SCALE);
    pool.box.output = coding_at(call, Y_SCALE);
    if (!codes->was_moved_twice) {
        qd_pooling_run(&pool, call->threads, x, call->outputs[0]);
        return QD_OK;
    }

    qd_tensor input = {.dtype = x->dtype, .shape = codes->input, .data = call->scratch};
    qd_tensor output = {.dtype = x->dtype, .shape = codes->output, .data = (char *)input.data + qd_tensor_count(x)};
    qd_permute(call->threads, x, codes->undo, input.data);
    qd_pooling_run(&pool, call->threads, &input, &output);
    qd_permute(call->threads, &output, codes->redo, call->outputs[0]->data);
    return QD_OK;
}

#define CODE_POOL(op_name, more_attributes)                                               \
    {                                                                                     \
        .name = "com.microsoft:" op_name, .inputs = {2, 5}, .outputs = {1, 1},            \
        .attributes = "channels_last:int " more_attributes, .channels_last = QD_SLOT(0),  \
        .params_bytes = sizeof(code_pooling), .check = check, .infer = infer, .run = run, \
    }

static const qd_op ops[] = {
    CODE_POOL("QLinearAveragePool", QD_POOL_ATTRIBUTES " count_include_pad:int"),
    CODE_POOL("QLinearGlobalAveragePool", ""),
};

const qd_op_family qd_ops_pool_codes = {ops, QD_COUNT(ops)};
