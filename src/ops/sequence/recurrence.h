/* The driver of all recurrent layers. For each direction it projects the inputs of every step in one product, and then
 * takes the whole batch through time, with a product of the hidden states in each step. */
#ifndef QD_OPS_SEQUENCE_RECURRENCE_H
#define QD_OPS_SEQUENCE_RECURRENCE_H

#include "ops/op.h"
#include "ops/sequence/cells.h"
#include "ops/sequence/projection.h"

/* The inputs of a recurrent operator. Only LSTMs go past QD_RNN_INITIAL_H, and only a quantized one past the peepholes.
 */
enum {
    QD_RNN_X,
    QD_RNN_W,
    QD_RNN_R,
    QD_RNN_BIAS,
    QD_RNN_LENGTHS,
    QD_RNN_INITIAL_H,
    QD_RNN_INITIAL_C,
    QD_RNN_PEEPHOLES,
    QD_RNN_W_SCALE,
    QD_RNN_W_ZERO_POINT,
    QD_RNN_R_SCALE,
    QD_RNN_R_ZERO_POINT,
    QD_RNN_INPUTS
};

/* The products of one direction. */
typedef enum qd_rnn_product {
    QD_OF_INPUTS,
    QD_OF_HIDDEN,
    QD_OF_RESET_HIDDEN, /* Only for a cell that resets. */
    QD_RNN_PRODUCTS
} qd_rnn_product;

/* What a node's attributes and the shapes of its weights say. */
typedef struct qd_rnn_layer {
    const qd_cell *cell;
    size_t directions;
    bool last_is_reversed;
    bool is_batch_first;
    bool couples_gates;
    float clip;
    qd_gate_function functions[2 * QD_MOST_GATE_FUNCTIONS];

    bool is_quantized; /* Its weights are then codes, with a column for each gate where floats have a row. */
    size_t input_size;
    size_t hidden_size;
} qd_rnn_layer;

/* The params of a recurrent operator. */
typedef struct qd_recurrence {
    qd_rnn_layer layer;
    size_t steps;
    size_t batch;

    /* Each direction has `direction_bytes` of scratch, in which these are offsets. */
    size_t direction_bytes;
    size_t products[QD_RNN_PRODUCTS];
    size_t hidden;
    size_t memory;
    size_t workspace;
} qd_recurrence;

/* Lays out scratch, once the layer, the steps and the batch are known and every input has been checked. */
qd_status qd_recurrence_plan(qd_call *call, qd_error *err);

/* For `prepare`: packs the weights, from QD_RNN_INPUTS `inputs`. Only W, R and their codings are needed.
 */
qd_status qd_recurrence_pack(const qd_rnn_layer *layer, const qd_tensor *const *inputs, void **state, qd_error *err);
void qd_recurrence_release(void *state);

qd_status qd_recurrence_run(const qd_call *call, qd_error *err);

#endif
