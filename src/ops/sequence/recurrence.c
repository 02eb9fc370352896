#include "ops/sequence/recurrence.h"

#include <inttypes.h>
#include <string.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "ops/sequence/operands.h"
#include "ops/shared/convert.h"
#include "ops/shared/float32.h"

enum {
    /* A step with fewer multiplications is over before another thread could be of help. */
    LEAST_SHARED_STEP = 256 * 1024
};

/* Weights */

typedef struct packed_layer {
    qd_packed_projection products[2][QD_RNN_PRODUCTS];
} packed_layer;

static size_t product_count(const qd_rnn_layer *layer)
{
    return layer->cell->reset ? QD_RNN_PRODUCTS : QD_OF_RESET_HIDDEN;
}

static qd_projection product_sizes(const qd_rnn_layer *layer, qd_rnn_product product)
{
    size_t late_gates = layer->cell->reset ? 1 : 0;
    const size_t gates[] = {layer->cell->gate_count, layer->cell->gate_count - late_gates, late_gates};
    return (qd_projection){
        .inputs = product == QD_OF_INPUTS ? layer->input_size : layer->hidden_size,
        .outputs = gates[product] * layer->hidden_size,
        .is_quantized = layer->is_quantized,
    };
}

/* NULL for weights that have been packed and released. */
static const void *weights_from(const qd_tensor *weights, size_t first)
{
    return weights->data ? qd_element(weights, (ptrdiff_t)first) : NULL;
}

/* Scales and zero points have a value for each direction, or a row. */
static void point_at_codes(qd_projection *projection, const qd_tensor *weights, const qd_tensor *scales,
                           const qd_tensor *zero_points, size_t direction)
{
    size_t columns = projection->outputs;
    size_t step = scales->shape.rank == 2;
    size_t first = direction * (step ? columns : 1);
    projection->scales = (const float *)scales->data + first;
    projection->scale_step = step;
    projection->codes = (qd_qgemm_b){
        .data = weights_from(weights, direction * projection->inputs * columns),
        .k_stride = columns,
        .column_stride = 1,
        .is_signed = weights->dtype == QD_I8,
        .zero_points = (const uint8_t *)zero_points->data + first,
        .zero_point_step = step,
    };
}

static qd_projection find_product(const qd_rnn_layer *layer, const qd_tensor *const *inputs, size_t direction,
                                  qd_rnn_product product)
{
    qd_projection projection = product_sizes(layer, product);
    size_t half = product == QD_OF_INPUTS ? 0 : 1; /* W comes before R among the inputs, and in the bias. */
    size_t width = layer->cell->gate_count * layer->hidden_size;
    size_t first_gate = product == QD_OF_RESET_HIDDEN ? width - projection.outputs : 0;
    const qd_tensor *weights = inputs[QD_RNN_W + half];
    if (inputs[QD_RNN_BIAS])
        projection.bias = (const float *)inputs[QD_RNN_BIAS]->data + (2 * direction + half) * width + first_gate;
    if (layer->is_quantized) {
        point_at_codes(&projection, weights, inputs[QD_RNN_W_SCALE + 2 * half], inputs[QD_RNN_W_ZERO_POINT + 2 * half],
                       direction);
    } else {
        projection.floats = weights_from(weights, (direction * width + first_gate) * projection.inputs);
        projection.is_transposed = true;
    }
    return projection;
}

void qd_recurrence_release(void *state)
{
    packed_layer *packed = state;
    for (size_t direction = 0; direction < QD_COUNT(packed->products); direction++)
        for (size_t product = 0; product < QD_RNN_PRODUCTS; product++)
            qd_packed_projection_deinit(&packed->products[direction][product]);
    qd_free(packed);
}

static qd_status pack_products(const qd_rnn_layer *layer, const qd_tensor *const *inputs, packed_layer *packed,
                               qd_error *err)
{
    for (size_t direction = 0; direction < layer->directions; direction++) {
        for (size_t product = 0; product < product_count(layer); product++) {
            qd_projection projection = find_product(layer, inputs, direction, product);
            QD_TRY(qd_projection_pack(&projection, &packed->products[direction][product], err));
        }
    }
    return QD_OK;
}

qd_status qd_recurrence_pack(const qd_rnn_layer *layer, const qd_tensor *const *inputs, void **state, qd_error *err)
{
    packed_layer *packed = QD_NEW(packed_layer);
    if (!packed)
        return qd_fail_memory(err);
    qd_status status = pack_products(layer, inputs, packed, err);
    if (status == QD_OK)
        *state = packed;
    else
        qd_recurrence_release(packed);
    return status;
}

/* Planning */

qd_status qd_recurrence_plan(qd_call *call, qd_error *err)
{
    qd_recurrence *plan = call->params;
    const qd_rnn_layer *layer = &plan->layer;
    size_t workspace_bytes = 0;
    for (size_t product = 0; product < product_count(layer); product++) {
        qd_projection projection = product_sizes(layer, product);
        size_t rows = product == QD_OF_INPUTS ? plan->steps * plan->batch : plan->batch;
        qd_shape results = QD_SHAPE((int64_t)rows, (int64_t)projection.outputs);
        size_t bytes;
        QD_TRY(qd_scratch_set_aside(call, QD_F32, results, &plan->products[product], err));
        QD_TRY(qd_projection_plan(&projection, rows, call->threads, &bytes, err));
        workspace_bytes = QD_MAX(workspace_bytes, bytes);
    }
    qd_shape state = QD_SHAPE((int64_t)plan->batch, (int64_t)layer->hidden_size);
    QD_TRY(qd_scratch_set_aside(call, QD_F32, state, &plan->hidden, err));
    QD_TRY(qd_scratch_set_aside(call, QD_F32, state, &plan->memory, err));
    QD_TRY(qd_scratch_set_aside(call, QD_U8, QD_SHAPE((int64_t)workspace_bytes), &plan->workspace, err));
    plan->direction_bytes = call->scratch_bytes;
    call->scratch_bytes *= layer->directions;
    return QD_OK;
}

/* Running */

/* One direction's way through time. */
typedef struct sweep {
    const qd_call *call;
    const qd_recurrence *plan;
    size_t direction;
    qd_projection products[QD_RNN_PRODUCTS];
} sweep;

static float *array_at(const sweep *s, size_t offset)
{
    return qd_scratch_array(s->call, s->direction * s->plan->direction_bytes + offset);
}

static sweep start_sweep(const qd_call *call, size_t direction)
{
    const packed_layer *packed = call->state;
    const qd_tensor *inputs[QD_RNN_INPUTS];
    for (size_t slot = 0; slot < QD_RNN_INPUTS; slot++)
        inputs[slot] = qd_call_input(call, slot);
    sweep s = {.call = call, .plan = call->params, .direction = direction};
    for (size_t product = 0; product < product_count(&s.plan->layer); product++) {
        s.products[product] = find_product(&s.plan->layer, inputs, direction, product);
        if (packed)
            s.products[product].packed = packed->products[direction][product];
    }
    return s;
}

static void multiply(const sweep *s, qd_rnn_product product, const float *x, size_t rows)
{
    const qd_projection *projection = &s->products[product];
    bool is_shared = rows * projection->inputs * projection->outputs >= LEAST_SHARED_STEP;
    qd_project(projection, (qd_projected_rows){.count = rows, .x = x, .y = array_at(s, s->plan->products[product])},
               is_shared ? s->call->threads : NULL, array_at(s, s->plan->workspace));
}

static size_t length_of(const sweep *s, size_t sequence)
{
    const int32_t *lengths = qd_input_data(s->call, QD_RNN_LENGTHS);
    return lengths ? (size_t)lengths[sequence] : s->plan->steps;
}

/* Where a sequence's state is, in elements, in a tensor that holds those of all directions for each of `steps`. */
static size_t state_offset(const sweep *s, size_t sequence, size_t step, size_t steps)
{
    const qd_rnn_layer *layer = &s->plan->layer;
    size_t row = layer->is_batch_first ? (sequence * steps + step) * layer->directions + s->direction
                                       : (step * layer->directions + s->direction) * s->plan->batch + sequence;
    return row * layer->hidden_size;
}

static void copy_or_zero(float *row, const float *source, size_t count)
{
    if (source)
        memcpy(row, source, count * sizeof(float));
    else
        memset(row, 0, count * sizeof(float));
}

/* As in ONNX Runtime, a sequence of length 0 ends in zeros, not in its initial state. */
static void load_states(const sweep *s, size_t slot, float *states)
{
    const float *initial = qd_input_data(s->call, slot);
    size_t size = s->plan->layer.hidden_size;
    for (size_t sequence = 0; sequence < s->plan->batch; sequence++) {
        bool is_given = initial && length_of(s, sequence) > 0;
        copy_or_zero(states + sequence * size, is_given ? initial + state_offset(s, sequence, 0, 1) : NULL, size);
    }
}

static void store_states(const sweep *s, size_t slot, const float *states)
{
    float *final = qd_result_data(s->call, slot);
    size_t size = s->plan->layer.hidden_size;
    for (size_t sequence = 0; final && sequence < s->plan->batch; sequence++)
        memcpy(final + state_offset(s, sequence, 0, 1), states + sequence * size, size * sizeof(float));
}

static float *product_row(const sweep *s, qd_rnn_product product, size_t row)
{
    return array_at(s, s->plan->products[product]) + row * s->products[product].outputs;
}

/* A sequence keeps its state through the steps past its length, so in reverse it starts at its own end. */
static void run_cells(const sweep *s, qd_cell_function *function, size_t step)
{
    const qd_recurrence *plan = s->plan;
    const qd_rnn_layer *layer = &plan->layer;
    const float *peepholes = qd_input_data(s->call, QD_RNN_PEEPHOLES);
    size_t size = layer->hidden_size;
    for (size_t sequence = 0; sequence < plan->batch; sequence++) {
        if (step >= length_of(s, sequence))
            continue;
        size_t row = layer->is_batch_first ? sequence * plan->steps + step : step * plan->batch + sequence;
        function(&(qd_cell_step){
            .size = size,
            .functions = &layer->functions[s->direction * layer->cell->function_count],
            .clip = layer->clip,
            .couples_gates = layer->couples_gates,
            .peepholes = peepholes ? peepholes + s->direction * 3 * size : NULL,
            .gates = product_row(s, QD_OF_INPUTS, row),
            .recurrent = product_row(s, QD_OF_HIDDEN, sequence),
            .hidden = array_at(s, plan->hidden) + sequence * size,
            .memory = array_at(s, plan->memory) + sequence * size,
            .candidate = product_row(s, QD_OF_RESET_HIDDEN, sequence),
        });
    }
}

static void take_step(const sweep *s, size_t step)
{
    const qd_recurrence *plan = s->plan;
    const qd_cell *cell = plan->layer.cell;
    const float *hidden = array_at(s, plan->hidden);
    multiply(s, QD_OF_HIDDEN, hidden, plan->batch);
    if (cell->reset) {
        run_cells(s, cell->reset, step);
        multiply(s, QD_OF_RESET_HIDDEN, array_at(s, plan->memory), plan->batch);
    }
    run_cells(s, cell->update, step);

    float *y = qd_result_data(s->call, 0);
    size_t size = plan->layer.hidden_size;
    for (size_t sequence = 0; y && sequence < plan->batch; sequence++)
        copy_or_zero(y + state_offset(s, sequence, step, plan->steps),
                     step < length_of(s, sequence) ? hidden + sequence * size : NULL, size);
}

static void run_direction(void *context, size_t direction, size_t thread)
{
    (void)thread;
    sweep s = start_sweep(context, direction);
    const qd_recurrence *plan = s.plan;
    bool is_reversed = plan->layer.last_is_reversed && direction == plan->layer.directions - 1;
    multiply(&s, QD_OF_INPUTS, s.call->inputs[QD_RNN_X]->data, plan->steps * plan->batch);
    load_states(&s, QD_RNN_INITIAL_H, array_at(&s, plan->hidden));
    load_states(&s, QD_RNN_INITIAL_C, array_at(&s, plan->memory));
    for (size_t i = 0; i < plan->steps && !qd_must_stop(); i++)
        take_step(&s, is_reversed ? plan->steps - 1 - i : i);
    store_states(&s, 1, array_at(&s, plan->hidden));
    store_states(&s, 2, array_at(&s, plan->memory));
}

qd_status qd_recurrence_run(const qd_call *call, qd_error *err)
{
    const qd_recurrence *plan = call->params;
    const int32_t *lengths = qd_input_data(call, QD_RNN_LENGTHS);
    for (size_t i = 0; lengths && i < plan->batch; i++)
        if (lengths[i] < 0 || (size_t)lengths[i] > plan->steps)
            return qd_fail(err, QD_INVALID_DATA, "sequence %zu has length %" PRId32 ", and there are %zu steps", i,
                           lengths[i], plan->steps);

    /* The threads take a direction each, unless there are more of them and the steps are large enough to share. */
    size_t step_size = plan->batch * plan->layer.cell->gate_count * plan->layer.hidden_size * plan->layer.hidden_size;
    bool shares_steps = qd_threads_count(call->threads) > plan->layer.directions && step_size >= LEAST_SHARED_STEP;
    qd_parallel_for(shares_steps ? NULL : call->threads, plan->layer.directions, run_direction, (void *)call);
    return QD_OK;
}
