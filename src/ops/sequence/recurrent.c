/* LSTM, GRU, RNN, and the LSTM that ONNX Runtime's dynamic quantizer writes: their attributes and shapes. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/registry.h"
#include "ops/sequence/operands.h"
#include "ops/sequence/recurrence.h"
#include "ops/shared/common.h"

typedef struct layer_kind {
    const qd_cell *cell;
    bool is_quantized;
} layer_kind;

static qd_status read_direction(const qd_node *node, qd_rnn_layer *layer, qd_error *err)
{
    const char *direction = qd_attr_string(node, "direction", "forward");
    layer->directions = strcmp(direction, "bidirectional") == 0 ? 2 : 1;
    layer->last_is_reversed = layer->directions == 2 || strcmp(direction, "reverse") == 0;
    if (!layer->last_is_reversed && strcmp(direction, "forward") != 0)
        return qd_fail(err, QD_INVALID_MODEL, "'direction' is '%s', not forward, reverse or bidirectional", direction);
    return QD_OK;
}

static qd_status read_functions(const qd_node *node, qd_rnn_layer *layer, qd_error *err)
{
    const qd_attr *given = qd_attr_find(node, "activations");
    size_t each = layer->cell->function_count;
    size_t count = layer->directions * each;
    /* RNN's default lists both directions, and exporters copy it for a layer that has one. */
    if (given && given->count != count && given->count != 2 * each)
        return qd_fail(err, QD_INVALID_MODEL, "'activations' has %zu names, and must have %zu", given->count, count);
    const char *names[QD_COUNT(layer->functions)];
    for (size_t i = 0; i < count; i++)
        names[i] = given ? given->strings[i] : layer->cell->default_functions[i % each];
    return qd_gate_functions_find(node, names, count, layer->functions, err);
}

static qd_status read_attributes(const qd_node *node, qd_rnn_layer *layer, qd_error *err)
{
    const layer_kind *kind = qd_op_find(node->op)->variant;
    *layer = (qd_rnn_layer){
        .cell = qd_attr_int(node, "linear_before_reset", 0) != 0 ? &qd_gru_linear_before_reset_cell : kind->cell,
        .is_batch_first = qd_attr_int(node, "layout", 0) == 1,
        .couples_gates = qd_attr_int(node, "input_forget", 0) == 1,
        .clip = qd_attr_float(node, "clip", INFINITY),
        .is_quantized = kind->is_quantized,
    };
    QD_TRY(qd_check_flag(node, "layout", err));
    QD_TRY(qd_check_flag(node, "input_forget", err));
    if (!(layer->clip > 0))
        return qd_fail(err, QD_INVALID_MODEL, "'clip' is %g, and must be positive", layer->clip);
    QD_TRY(read_direction(node, layer, err));
    return read_functions(node, layer, err);
}

static qd_status check(const qd_node *node, qd_error *err)
{
    qd_rnn_layer layer;
    QD_TRY(read_attributes(node, &layer, err));
    for (size_t slot = QD_RNN_W_SCALE; layer.is_quantized && slot < QD_RNN_INPUTS; slot++)
        if (!qd_node_input(node, slot))
            return qd_fail(err, QD_INVALID_MODEL, "input %zu may not be omitted", slot);
    return QD_OK;
}

static qd_status check_coding(const qd_call *call, size_t slot, size_t scale_slot, qd_error *err)
{
    const qd_tensor *weights = call->inputs[slot];
    const int64_t *dims = weights->shape.dims;
    qd_shape shape = call->inputs[scale_slot]->shape.rank == 2 ? QD_SHAPE(dims[0], dims[2]) : QD_SHAPE(dims[0]);
    if (!qd_dtype_is_8bit(weights->dtype))
        return qd_refuse_dtype(call, slot, err);
    QD_TRY(qd_expect_dtype(call, scale_slot, QD_F32, err));
    QD_TRY(qd_expect_dtype(call, scale_slot + 1, weights->dtype, err));
    QD_TRY(qd_operand_has_shape(call, scale_slot, shape, err));
    return qd_operand_has_shape(call, scale_slot + 1, shape, err);
}

/* Reads only W and R, with their scales and zero points. */
static qd_status read_weights(const qd_call *call, qd_rnn_layer *layer, qd_error *err)
{
    QD_TRY(qd_operand_has_rank(call, QD_RNN_W, 3, err));
    QD_TRY(qd_operand_has_rank(call, QD_RNN_R, 3, err));
    int input_axis = layer->is_quantized ? 1 : 2;
    layer->input_size = (size_t)call->inputs[QD_RNN_W]->shape.dims[input_axis];
    layer->hidden_size = (size_t)call->inputs[QD_RNN_R]->shape.dims[input_axis];
    int64_t stated = qd_attr_int(call->node, "hidden_size", (int64_t)layer->hidden_size);
    if (stated != (int64_t)layer->hidden_size)
        return qd_fail(err, QD_INVALID_DATA, "'hidden_size' is %" PRId64 ", but R has shape %s", stated,
                       qd_shape_format(&call->inputs[QD_RNN_R]->shape).text);

    int64_t width = (int64_t)layer->cell->gate_count * stated;
    for (size_t slot = QD_RNN_W; slot <= QD_RNN_R; slot++) {
        qd_shape shape = QD_SHAPE((int64_t)layer->directions, width, width);
        shape.dims[input_axis] = call->inputs[slot]->shape.dims[input_axis];
        QD_TRY(qd_operand_has_shape(call, slot, shape, err));
    }
    if (!layer->is_quantized)
        return qd_operands_are_float32(call, QD_SLOT(QD_RNN_W) | QD_SLOT(QD_RNN_R), err);
    QD_TRY(check_coding(call, QD_RNN_W, QD_RNN_W_SCALE, err));
    return check_coding(call, QD_RNN_R, QD_RNN_R_SCALE, err);
}

static qd_status prepare(const qd_node *node, void **state, unsigned *absorbed, qd_error *err)
{
    const qd_tensor *constants[QD_RNN_INPUTS] = {0};
    for (size_t slot = QD_RNN_W; slot < node->input_count; slot++) {
        if (slot > QD_RNN_R && slot < QD_RNN_W_SCALE)
            continue;
        constants[slot] = qd_value_constant(node->inputs[slot]);
        if (!constants[slot])
            return QD_OK;
    }
    /* What is wrong with the weights is for `infer` to say. */
    qd_rnn_layer layer;
    QD_TRY(read_attributes(node, &layer, err));
    if (read_weights(&(qd_call){.node = node, .inputs = constants}, &layer, err) != QD_OK)
        return QD_OK;
    *absorbed |= QD_SLOT(QD_RNN_W) | QD_SLOT(QD_RNN_R);
    return qd_recurrence_pack(&layer, constants, state, err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const unsigned floats = QD_SLOT(QD_RNN_X) | QD_SLOT(QD_RNN_BIAS) | QD_SLOT(QD_RNN_INITIAL_H) |
                            QD_SLOT(QD_RNN_INITIAL_C) | QD_SLOT(QD_RNN_PEEPHOLES);
    qd_recurrence *plan = call->params;
    qd_rnn_layer *layer = &plan->layer;
    QD_TRY(read_attributes(call->node, layer, err));
    QD_TRY(qd_operands_are_float32(call, floats, err));
    QD_TRY(qd_expect_dtype(call, QD_RNN_LENGTHS, QD_I32, err));
    QD_TRY(qd_operand_has_rank(call, QD_RNN_X, 3, err));
    QD_TRY(read_weights(call, layer, err));

    const int64_t *x = call->inputs[QD_RNN_X]->shape.dims;
    int64_t steps = x[layer->is_batch_first ? 1 : 0];
    int64_t batch = x[layer->is_batch_first ? 0 : 1];
    int64_t directions = (int64_t)layer->directions;
    int64_t size = (int64_t)layer->hidden_size;
    int64_t width = (int64_t)layer->cell->gate_count * size;
    qd_shape state = layer->is_batch_first ? QD_SHAPE(batch, directions, size) : QD_SHAPE(directions, batch, size);
    qd_shape all_states =
        layer->is_batch_first ? QD_SHAPE(batch, steps, directions, size) : QD_SHAPE(steps, directions, batch, size);
    QD_TRY(qd_operand_has_shape(call, QD_RNN_X, QD_SHAPE(x[0], x[1], (int64_t)layer->input_size), err));
    QD_TRY(qd_operand_has_shape(call, QD_RNN_BIAS, QD_SHAPE(directions, 2 * width), err));
    QD_TRY(qd_operand_has_shape(call, QD_RNN_LENGTHS, QD_SHAPE(batch), err));
    QD_TRY(qd_operand_has_shape(call, QD_RNN_INITIAL_H, state, err));
    QD_TRY(qd_operand_has_shape(call, QD_RNN_INITIAL_C, state, err));
    QD_TRY(qd_operand_has_shape(call, QD_RNN_PEEPHOLES, QD_SHAPE(directions, 3 * size), err));

    qd_call_set_output(call, 0, QD_F32, &all_states);
    qd_call_set_output(call, 1, QD_F32, &state);
    qd_call_set_output(call, 2, QD_F32, &state);
    plan->steps = (size_t)steps;
    plan->batch = (size_t)batch;
    return qd_recurrence_plan(call, err);
}

#define RECURRENT(op_name, input_count, output_count, own_attributes, ...)                             \
    {                                                                                                  \
        .name = (op_name), .inputs = {3, input_count}, .outputs = {0, output_count},                   \
        .attributes = "activation_alpha:floats activation_beta:floats activations:strings clip:float " \
                      "direction:string hidden_size:int " own_attributes,                              \
        .flags = QD_OP_COMPUTES_IN_FLOAT32, .params_bytes = sizeof(qd_recurrence),                     \
        .variant = &(const layer_kind){__VA_ARGS__}, .check = check, .prepare = prepare,               \
        .release = qd_recurrence_release, .infer = infer, .run = qd_recurrence_run,                    \
    }

static const qd_op ops[] = {
    RECURRENT("LSTM", QD_RNN_PEEPHOLES + 1, 3, "layout:int input_forget:int", .cell = &qd_lstm_cell),
    RECURRENT("GRU", QD_RNN_INITIAL_H + 1, 2, "layout:int linear_before_reset:int", .cell = &qd_gru_cell),
    RECURRENT("RNN", QD_RNN_INITIAL_H + 1, 2, "layout:int", .cell = &qd_rnn_cell),
    RECURRENT("com.microsoft:DynamicQuantizeLSTM", QD_RNN_INPUTS, 3, "input_forget:int", .cell = &qd_lstm_cell,
              .is_quantized = true),
};

const qd_op_family qd_ops_recurrent = {ops, QD_COUNT(ops)};
