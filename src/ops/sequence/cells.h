/* What an LSTM, a GRU and a plain RNN do to one sequence's state in one step, once the products have been made. */
#ifndef QD_OPS_SEQUENCE_CELLS_H
#define QD_OPS_SEQUENCE_CELLS_H

#include "ops/sequence/gate_functions.h"

enum {
    QD_MOST_GATE_FUNCTIONS = 3
};

typedef struct qd_cell_step {
    size_t size;                       /* Of the state, and of each gate. */
    const qd_gate_function *functions; /* ONNX's f, g and h. */
    float clip;                        /* Infinite if there is none. */
    bool couples_gates;                /* LSTM's 'input_forget'. */
    const float *peepholes;            /* May be NULL. */

    float *gates;           /* x W + Wb, in ONNX's order; the cell works in it. */
    const float *recurrent; /* h R + Rb. */
    float *hidden;
    /* An LSTM's cell state. A GRU that resets first leaves r h here, and then finds (r h) Rh + Rbh in `candidate`. */
    float *memory;
    const float *candidate;
} qd_cell_step;

typedef void qd_cell_function(const qd_cell_step *step);

typedef struct qd_cell {
    size_t gate_count;
    size_t function_count;
    const char *default_functions[QD_MOST_GATE_FUNCTIONS];
    /* Optional. The last gate is then left out of `recurrent`, and gets a product of its own after this has run. */
    qd_cell_function *reset;
    qd_cell_function *update;
} qd_cell;

extern const qd_cell qd_lstm_cell;
extern const qd_cell qd_gru_cell;
extern const qd_cell qd_gru_linear_before_reset_cell;
extern const qd_cell qd_rnn_cell;

#endif
