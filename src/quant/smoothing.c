#include "quant/smoothing.h"

#include <math.h>

#include "base/numbers.h"
#include "graph/attr.h"
#include "graph/build.h"
#include "quant/taps.h"

enum {
    /* Channels differ so steadily that a few samples show it. */
    SURVEYED_FEEDS = 32
};

static const float strengths[] = {0.25F, 0.375F, 0.5F, 0.625F, 0.75F, 0.875F};

/* The extra multiplication must buy at least this much less noise. */
static const double worthwhile_noise_ratio = 0.8;

/* A channel that was quiet in the survey may not be on other data, so none is taken for less than this share of the
 * typical one. */
static const float quietest_share = 0.25F;

/* One activation, and the layers that read it: they must share one smoothing. */
typedef struct group {
    qd_value *input;
    size_t channels;
    QD_LIST(qd_layer *) layers;
    double rows;
    /* For each channel. */
    float *lows;
    float *highs;
    float *energies;     /* Sums of squares. */
    float *weight_peaks; /* Over all columns of all the layers. */
    float *weight_energies;
    float *divisors;
} group;

typedef struct smoother {
    qd_graph *graph;
    QD_LIST(group) groups;
    qd_arena arena;
} smoother;

static bool is_candidate(const qd_layer *layer, const qd_node *node)
{
    bool rounds_input = layer->precision == QD_PRECISION_INT8 || layer->precision == QD_PRECISION_INT8_DYNAMIC;
    /* Shared weights would have to be stored once for each way of smoothing them. */
    return layer->kind == QD_LAYER_DENSE && rounds_input && !qd_attr_int(node, "transA", 0) &&
           qd_value_sole_reader(node->inputs[1]);
}

bool qd_can_smooth(const qd_plan *plan, const qd_graph *graph)
{
    for (size_t i = 0; i < plan->layers.count; i++)
        if (is_candidate(&plan->layers.items[i], qd_layer_node(&plan->layers.items[i], graph)))
            return true;
    return false;
}

static group *group_for(smoother *work, qd_value *input, size_t channels)
{
    for (size_t i = 0; i < work->groups.count; i++)
        if (work->groups.items[i].input == input && work->groups.items[i].channels == channels)
            return &work->groups.items[i];

    group added = {.input = input, .channels = channels};
    float **arrays[] = {&added.lows,         &added.highs,           &added.energies,
                        &added.weight_peaks, &added.weight_energies, &added.divisors};
    for (size_t i = 0; i < QD_COUNT(arrays); i++)
        *arrays[i] = QD_ARENA_NEW(&work->arena, float, channels);
    return !work->arena.failed && qd_list_push(&work->groups, added) ? &work->groups.items[work->groups.count - 1]
                                                                     : NULL;
}

static qd_status find_groups(smoother *work, qd_plan *plan, qd_error *err)
{
    for (size_t i = 0; i < plan->layers.count; i++) {
        qd_layer *layer = &plan->layers.items[i];
        qd_node *node = qd_layer_node(layer, work->graph);
        if (!is_candidate(layer, node))
            continue;
        group *found = group_for(work, node->inputs[0], qd_layer_weights(node, layer->kind).depth);
        if (!found || !qd_list_push(&found->layers, layer))
            return qd_fail_memory(err);
    }
    return QD_OK;
}

static void survey_rows(void *context, size_t index, const qd_tensor *const *tensors)
{
    group *own = &((smoother *)context)->groups.items[index];
    size_t rows = tensors[0]->dtype == QD_F32 ? qd_tensor_count(tensors[0]) / own->channels : 0;
    const float *values = tensors[0]->data;
    for (size_t row = 0; row < rows; row++, values += own->channels) {
        for (size_t k = 0; k < own->channels; k++) {
            float x = fabsf(values[k]) < INFINITY ? values[k] : 0;
            own->lows[k] = QD_MIN(own->lows[k], x);
            own->highs[k] = QD_MAX(own->highs[k], x);
            own->energies[k] += x * x;
        }
    }
    own->rows += (double)rows;
}

static qd_status survey(qd_workshop *shop, smoother *work, const qd_samples *samples, qd_error *err)
{
    qd_graph *tapped;
    QD_TRY(qd_graph_clone(work->graph, &tapped, err));
    for (size_t i = 0; i < work->groups.count; i++)
        qd_tap(tapped, i, tapped->values.items[work->groups.items[i].input->id], NULL);
    qd_samples few = qd_samples_at_most(*samples, SURVEYED_FEEDS);
    return qd_watch(shop, tapped, &few, survey_rows, work, err);
}

static qd_weight_view weights_of(const smoother *work, const qd_layer *layer)
{
    return qd_layer_weights(qd_layer_node(layer, work->graph), layer->kind);
}

static void measure_weights(group *own, const qd_weight_view *view)
{
    for (size_t k = 0; k < view->depth; k++) {
        const float *row = (const float *)view->tensor->data + k * view->depth_stride;
        for (size_t column = 0; column < view->columns; column++) {
            float weight = fabsf(row[column * view->column_stride]);
            own->weight_peaks[k] = QD_MAX(own->weight_peaks[k], weight);
            own->weight_energies[k] += weight * weight;
        }
    }
}

/* A strength of 0 stands for no smoothing at all. */
static void set_divisors(group *own, float strength)
{
    double log_sum = 0;
    size_t active = 0;
    float weight_peak = 0;
    for (size_t k = 0; k < own->channels; k++) {
        float peak = fmaxf(own->highs[k], -own->lows[k]);
        log_sum += peak > 0 ? logf(peak) : 0;
        active += peak > 0;
        weight_peak = fmaxf(weight_peak, own->weight_peaks[k]);
    }
    float typical = active ? (float)exp(log_sum / (double)active) : 1;
    for (size_t k = 0; k < own->channels; k++) {
        float peak = fmaxf(fmaxf(own->highs[k], -own->lows[k]) / typical, quietest_share);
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
    for (size_t k = 0; k < own->channels; k++) {
        double divisor = own->divisors[k];
        low = fmin(low, own->lows[k] / divisor);
        high = fmax(high, own->highs[k] / divisor);
        input_energy += own->energies[k] / own->rows / (divisor * divisor);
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
    QD_TRY(qd_tensor_init(&gains, QD_F32, &QD_SHAPE((int64_t)own->channels), err));
    for (size_t k = 0; k < own->channels; k++)
        ((float *)gains.data)[k] = 1 / own->divisors[k];
    qd_builder b = qd_builder_after(work->graph, own->input);
    qd_value *smoothed = QD_BUILD(&b, "Mul", own->input, qd_build_tensor(&b, "smoothing", &gains));
    QD_TRY(qd_graph_status(work->graph, err));

    for (size_t i = 0; i < own->layers.count; i++) {
        qd_node *node = qd_layer_node(own->layers.items[i], work->graph);
        QD_TRY(scale_weights(own, node, err));
        qd_node_set_input(node, 0, smoothed);
    }
    return QD_OK;
}

static qd_status smooth(qd_workshop *shop, smoother *work, const qd_samples *samples, qd_plan *plan, qd_error *err)
{
    QD_TRY(find_groups(work, plan, err));
    QD_TRY(survey(shop, work, samples, err));
    qd_parallel_for(shop->threads, work->groups.count, choose_strength, work);
    for (size_t i = 0; i < work->groups.count; i++)
        if (work->groups.items[i].layers.items[0]->smoothing > 0)
            QD_TRY(apply(work, &work->groups.items[i], err));
    return QD_OK;
}

qd_status qd_smooth(qd_workshop *shop, qd_graph *graph, const qd_samples *samples, qd_plan *plan, qd_error *err)
{
    smoother work = {.graph = graph};
    qd_status status = smooth(shop, &work, samples, plan, err);
    for (size_t i = 0; i < work.groups.count; i++)
        qd_free(work.groups.items[i].layers.items);
    qd_free(work.groups.items);
    qd_arena_deinit(&work.arena);
    return status;
}
