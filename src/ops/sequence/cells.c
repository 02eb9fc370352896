#include "ops/sequence/cells.h"

#include <math.h>

#include "base/numbers.h"

enum {
    F,
    G,
    H
};

static void add(float *sums, const float *terms, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += terms[i];
}

static void add_products(float *sums, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += a[i] * b[i];
}

/* Clips `gate_count` adjacent gates, and puts them through one of the functions. */
static void activate(const qd_cell_step *step, size_t function, float *gates, size_t gate_count)
{
    size_t count = gate_count * step->size;
    float clip = step->clip;
    if (clip < INFINITY)
        for (size_t i = 0; i < count; i++)
            gates[i] = QD_MAX(-clip, QD_MIN(clip, gates[i]));
    qd_gate_function_apply(&step->functions[function], gates, count, gates);
}

static void update_lstm(const qd_cell_step *step)
{
    size_t size = step->size;
    float *input = step->gates;
    float *output = input + size;
    float *forget = output + size;
    float *candidate = forget + size;
    float *memory = step->memory;

    add(step->gates, step->recurrent, 4 * size);
    if (step->peepholes) {
        add_products(input, step->peepholes, memory, size);
        add_products(forget, step->peepholes + 2 * size, memory, size);
    }
    activate(step, F, input, 1);
    activate(step, G, candidate, 1);
    if (step->couples_gates)
        for (size_t i = 0; i < size; i++)
            forget[i] = 1 - input[i];
    else
        activate(step, F, forget, 1);
    for (size_t i = 0; i < size; i++)
        memory[i] = forget[i] * memory[i] + input[i] * candidate[i];

    if (step->peepholes)
        add_products(output, step->peepholes + size, memory, size);
    activate(step, F, output, 1);
    /* As in ONNX Runtime, 'clip' bounds the gates but not the cell state. */
    qd_gate_function_apply(&step->functions[H], memory, size, step->hidden);
    for (size_t i = 0; i < size; i++)
        step->hidden[i] *= output[i];
}

/* A GRU's gates are z, r and the candidate. */
static void open_gru_gates(const qd_cell_step *step)
{
    add(step->gates, step->recurrent, 2 * step->size);
    activate(step, F, step->gates, 2);
}

static void blend_gru_candidate(const qd_cell_step *step)
{
    const float *keep = step->gates;
    float *candidate = step->gates + 2 * step->size;
    activate(step, G, candidate, 1);
    for (size_t i = 0; i < step->size; i++)
        step->hidden[i] = (1 - keep[i]) * candidate[i] + keep[i] * step->hidden[i];
}

static void reset_gru(const qd_cell_step *step)
{
    const float *reset = step->gates + step->size;
    open_gru_gates(step);
    for (size_t i = 0; i < step->size; i++)
        step->memory[i] = reset[i] * step->hidden[i];
}

static void update_gru(const qd_cell_step *step)
{
    add(step->gates + 2 * step->size, step->candidate, step->size);
    blend_gru_candidate(step);
}

static void update_gru_linear_before_reset(const qd_cell_step *step)
{
    size_t size = step->size;
    open_gru_gates(step);
    add_products(step->gates + 2 * size, step->gates + size, step->recurrent + 2 * size, size);
    blend_gru_candidate(step);
}

static void update_rnn(const qd_cell_step *step)
{
    for (size_t i = 0; i < step->size; i++)
        step->hidden[i] = step->gates[i] + step->recurrent[i];
    activate(step, F, step->hidden, 1);
}

const qd_cell qd_lstm_cell = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, NULL, update_lstm};
const qd_cell qd_gru_cell = {3, 2, {"Sigmoid", "Tanh"}, reset_gru, update_gru};
const qd_cell qd_gru_linear_before_reset_cell = {3, 2, {"Sigmoid", "Tanh"}, NULL, update_gru_linear_before_reset};
const qd_cell qd_rnn_cell = {1, 1, {"Tanh"}, NULL, update_rnn};
