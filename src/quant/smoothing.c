#include "quant/smoothing.h"

#include <math.h>

#include "base/numbers.h"
#include "graph/build.h"
#include "kernels/kernels.h"

static const float strengths[] = {0.25F, 0.375F, 0.5F, 0.625F, 0.75F, 0.875F};

/* The extra multiplication must buy at least this much less noise. */
static const double worthwhile_noise_ratio = 0.8;

/* A channel that was quiet in the survey may not be on other data, so none is taken for less than this share of the
 * typical one. */
static const float quietest_share = 0.25F;

/* One activation, and the layers that read it: they must share one smoothing. */
typedef struct group {
    qd_channels *input;
    QD_LIST(qd_layer *) layers;
    /* For each channel. The first two are over all columns of all the layers. */
    float *weight_peaks;
    float *weight_energies;
    float *divisors;
} group;

typedef struct smoother {
    qd_graph *graph;
    QD_LIST(group) groups;
    qd_arena arena;
} smoother;

static group *group_for(smoother *work, qd_channels *input)
{
    for (size_t i = 0; i < work->groups.count; i++)
        if (work->groups.items[i].input == input)
            return &work->groups.items[i];

    group added = {.input = input};
    added.weight_peaks = QD_ARENA_NEW(&work->arena, float, input->count);
    added.weight_energies = QD_ARENA_NEW(&work->arena, float, input->count);
    added.divisors = QD_ARENA_NEW(&work->arena, float, input->count);
    if (work->arena.failed || !qd_list_push(&work->groups, added))
        return NULL;
    return &work->groups.items[work->groups.count - 1];
}

static qd_status find_groups(smoother *work, qd_plan *plan, qd_error *err)
{
    for (size_t i = 0; i < plan->layers.count; i++) {
        qd_layer *layer = &plan->layers.items[i];
        if (layer->kind != QD_LAYER_DENSE || !layer->input)
            continue;
        group *found = group_for(work, layer->input);
        if (!found || !qd_list_push(&found->layers, layer))
            return qd_fail_memory(err);
    }
    return QD_OK;
}

static qd_weight_view weights_of(const smoother *work, const qd_layer *layer)
{
    return qd_layer_weights(qd_layer_node(layer, work->graph), layer->kind);
}

static void measure_weights(group *own, const qd_weight_view *view)
{
    for (size_t k = 0; k < view->depth; k++) {
        const float *row = (const float *)view->tensor->data + k * view->depth_stride;
        float peak = own->weight_peaks[k];
        float energy = 0;
        for (size_t column = 0; column < view->columns; column++) {
            float weight = fabsf(row[column * view->column_stride]);
            peak = QD_MAX(peak, weight);
            energy += weight * weight;
        }
        own->weight_peaks[k] = peak;
        own->weight_energies[k] += energy;
    }
}

static float peak_of(const qd_channel *channel)
{
    return fmaxf(channel->high, -channel->low);
}

/* The geometric mean over the channels that were ever other than 0. */
static float typical_peak(const qd_channels *input)
{
    double log_sum = 0;
    size_t active = 0;
    for (size_t k = 0; k < input->count; k++) {
        float peak = peak_of(&input->items[k]);
        log_sum += peak > 0 ? logf(peak) : 0;
        active += peak > 0;
    }
    return active ? (float)exp(log_sum / (double)active) : 1;
}

/* A strength of 0 stands for no smoothing at all. */
static void set_divisors(group *own, float strength)
{
    float typical = typical_peak(own->input);
    float weight_peak = qd_active_kernels()->find_range(own->weight_peaks, own->input->count).high;
    for (size_t k = 0; k < own->input->count; k++) {
        float peak = fmaxf(peak_of(&own->input->items[k]) / typical, quietest_share);
        float weight = fmaxf(own->weight_peaks[k] / weight_peak, 1e-3F);
        own->divisors[k] = strength > 0 ? powf(peak, strength) / powf(weight, 1 - strength) : 1;
    }
}

/* The sum over columns of the square of each one's step. */
static double squared_weight_steps(const group *own, const qd_weight_view *view)
{
    enum {
        BLOCK = 64
    };
    double total = 0;
    for (size_t first = 0; first < view->columns; first += BLOCK) {
        size_t count = QD_MIN((size_t)BLOCK, view->columns - first);
        float peaks[BLOCK] = {0};
        for (size_t k = 0; k < view->depth; k++) {
            const float *row = (const float *)view->tensor->data + k * view->depth_stride + first * view->column_stride;
            for (size_t i = 0; i < count; i++) {
                float weight = fabsf(row[i * view->column_stride]) * own->divisors[k];
                peaks[i] = QD_MAX(peaks[i], weight);
            }
        }
        for (size_t i = 0; i < count; i++)
            total += pow(peaks[i] / INT8_MAX, 2);
    }
    return total;
}

/* Rounding adds noise in proportion to a step's square, and the other operand carries it into the output. */
static double predict_noise(const smoother *work, const group *own)
{
    double low = 0;
    double high = 0;
    double input_energy = 0;
    double weight_energy = 0;
    for (size_t k = 0; k < own->input->count; k++) {
        const qd_channel *channel = &own->input->items[k];
        double divisor = own->divisors[k];
        low = fmin(low, channel->low / divisor);
        high = fmax(high, channel->high / divisor);
        input_energy += channel->energy / own->input->rows / (divisor * divisor);
        weight_energy += own->weight_energies[k] * divisor * divisor;
    }
    double noise = pow((high - low) / UINT8_MAX, 2) * weight_energy;
    for (size_t i = 0; i < own->layers.count; i++) {
        qd_weight_view view = weights_of(work, own->layers.items[i]);
        noise += squared_weight_steps(own, &view) * input_energy;
    }
    return noise;
}

static void choose_strength(void *context, size_t index, size_t thread)
{
    (void)thread;
    const smoother *work = context;
    group *own = &work->groups.items[index];
    for (size_t i = 0; i < own->layers.count; i++) {
        qd_weight_view view = weights_of(work, own->layers.items[i]);
        measure_weights(own, &view);
    }

    float best = 0;
    set_divisors(own, 0);
    double least = worthwhile_noise_ratio * predict_noise(work, own);
    for (size_t i = 0; i < QD_COUNT(strengths); i++) {
        set_divisors(own, strengths[i]);
        double noise = predict_noise(work, own);
        if (noise < least) {
            least = noise;
            best = strengths[i];
        }
    }
    set_divisors(own, best);
    for (size_t k = 0; k < own->input->count; k++)
        own->input->items[k].influence = own->weight_energies[k] * own->divisors[k] * own->divisors[k];
    for (size_t i = 0; i < own->layers.count; i++)
        own->layers.items[i]->smoothing = best;
}

static qd_status scale_weights(const group *own, qd_node *node, qd_error *err)
{
    qd_weight_view view = qd_layer_weights(node, QD_LAYER_DENSE);
    qd_tensor scaled;
    QD_TRY(qd_tensor_copy(view.tensor, &scaled, err));
    for (size_t k = 0; k < view.depth; k++)
        for (size_t column = 0; column < view.columns; column++)
            ((float *)scaled.data)[k * view.depth_stride + column * view.column_stride] *= own->divisors[k];
    qd_buffer_evict(view.tensor->buffer, view.tensor->data, qd_tensor_bytes(view.tensor));
    qd_value_set_constant(node->inputs[view.slot], &scaled);
    return QD_OK;
}

static qd_status apply(const smoother *work, const group *own, qd_error *err)
{
    qd_tensor gains;
    QD_TRY(qd_tensor_init(&gains, QD_F32, &QD_SHAPE((int64_t)own->input->count), err));
    for (size_t k = 0; k < own->input->count; k++) {
        float gain = 1 / own->divisors[k];
        qd_channel *channel = &own->input->items[k];
        ((float *)gains.data)[k] = gain;
        channel->low *= gain;
        channel->high *= gain;
        channel->sum *= gain;
        channel->energy *= gain * gain;
    }
    const qd_node *reader = qd_layer_node(own->layers.items[0], work->graph);
    qd_value *input = reader->inputs[0];
    qd_builder b = qd_builder_after(reader->graph, input);
    qd_value *smoothed = QD_BUILD(&b, "Mul", input, qd_build_tensor(&b, "smoothing", &gains));
    QD_TRY(qd_graph_status(work->graph, err));

    for (size_t i = 0; i < own->layers.count; i++) {
        qd_node *node = qd_layer_node(own->layers.items[i], work->graph);
        QD_TRY(scale_weights(own, node, err));
        qd_node_set_input(node, 0, smoothed);
    }
    return QD_OK;
}

qd_status qd_smooth(qd_threads *threads, qd_graph *graph, qd_plan *plan, qd_error *err)
{
    smoother work = {.graph = graph};
    qd_status status = find_groups(&work, plan, err);
    if (status == QD_OK)
        qd_parallel_for(threads, work.groups.count, choose_strength, &work);
    for (size_t i = 0; i < work.groups.count; i++) {
        group *own = &work.groups.items[i];
        if (status == QD_OK && own->layers.items[0]->smoothing > 0)
            status = apply(&work, own, err);
        qd_free(own->layers.items);
    }
    qd_free(work.groups.items);
    qd_arena_deinit(&work.arena);
    return status;
}
