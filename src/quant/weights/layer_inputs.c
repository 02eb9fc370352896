#include "quant/weights/layer_inputs.h"

#include <string.h>

#include "base/numbers.h"
#include "graph/attr.h"
#include "ops/nn/window_shape.h"
#include "quant/padding.h"
#include "quant/taps.h"

enum {
    /* The rows to take from all of those together. */
    ROWS_PER_MEMBER = 8,
    FEWEST_ROWS = 1024,
    ROWS_AT_ONCE = 128,
};

static bool is_compensated(const qd_layer *layer, const qd_node *node)
{
    bool sums_channels = layer->kind == QD_LAYER_CONV || layer->kind == QD_LAYER_DENSE;
    if (!sums_channels || !qd_precision_quantizes(layer->precision) || layer->shares_weights)
        return false;
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    return qd_covariance_suits(&view) && !qd_attr_int(node, "transA", 0);
}

bool qd_layer_inputs_matter(const qd_plan *plan, const qd_graph *model)
{
    for (size_t i = 0; i < plan->layers.count; i++)
        if (is_compensated(&plan->layers.items[i], qd_layer_node(&plan->layers.items[i], model)))
            return true;
    return false;
}

static bool is_conv(const qd_node *node)
{
    return qd_node_is(node, "Conv");
}

/* Windows of several taps are seldom alike, so only layers without them share. */
static bool serves(const qd_layer_input *input, const qd_node *node, const qd_weight_view *view)
{
    const qd_node *reader = input->reader;
    const qd_covariance *covariance = &input->compensation.covariance;
    if (reader == node)
        return true;
    return reader->inputs[0] == node->inputs[0] && reader->graph == node->graph && is_conv(reader) == is_conv(node) &&
           covariance->taps == 1 && view->taps == 1 && covariance->groups == view->groups &&
           covariance->depth == view->depth;
}

static const qd_layer_input *find_input(const qd_layer_inputs *inputs, const qd_node *node, qd_layer_kind kind)
{
    qd_weight_view view = qd_layer_weights(node, kind);
    for (size_t i = 0; i < inputs->list.count; i++)
        if (serves(&inputs->list.items[i], node, &view))
            return &inputs->list.items[i];
    return NULL;
}

/* Adds an input to the list for each that is new, and taps it under its index there. */
static qd_status tap_inputs(qd_layer_inputs *inputs, const qd_plan *plan, const qd_graph *model, qd_graph *tapped,
                            qd_error *err)
{
    for (const qd_layer *layer = plan->layers.items; layer < plan->layers.items + plan->layers.count; layer++) {
        const qd_node *node = qd_layer_node(layer, model);
        if (!is_compensated(layer, node) || find_input(inputs, node, layer->kind))
            continue;
        size_t index = inputs->list.count;
        if (!qd_list_push(&inputs->list, (qd_layer_input){.reader = node}))
            return qd_fail_memory(err);
        qd_weight_view view = qd_layer_weights(node, layer->kind);
        QD_TRY(qd_compensation_init(&inputs->list.items[index].compensation, &view, err));

        const qd_node *copy = qd_layer_node(layer, tapped);
        if (is_conv(node))
            qd_tap_image(copy->graph, index, copy->inputs[0]);
        else
            qd_tap_with_mask(copy->graph, index, copy->inputs[0]);
    }
    return QD_OK;
}

typedef struct sampler {
    qd_layer_inputs *inputs;
    qd_threads *threads;
    size_t feeds;
    float *rows;
    float *scratch;
} sampler;

/* The rows that a layer makes of one tensor. */
typedef struct source {
    const float *values;
    size_t channels;
    size_t rows;
    bool has_window;
    qd_window window;
} source;

/* A tensor that the layer would refuse has no rows. */
static source source_of(const qd_layer_input *input, const qd_tensor *tensor)
{
    const qd_covariance *covariance = &input->compensation.covariance;
    source found = {tensor->data, covariance->groups * covariance->depth, .has_window = covariance->taps > 1};
    qd_shape shape = tensor->shape;
    if (tensor->dtype != QD_F32 || shape.rank == 0 || (size_t)shape.dims[shape.rank - 1] != found.channels)
        return found;
    if (found.has_window) {
        const qd_shape *filters = &qd_layer_weights(input->reader, QD_LAYER_CONV).tensor->shape;
        qd_error ignored;
        if (qd_window_infer(input->reader, &tensor->shape, filters->dims + 2, (size_t)filters->rank - 2, &found.window,
                            &shape, &ignored) != QD_OK)
            return found;
    }
    found.rows = qd_shape_count(&shape) / found.channels;
    return found;
}

static void copy_row(const source *from, size_t row, float *out)
{
    size_t pixel_bytes = from->channels * sizeof(float);
    qd_patches patches = {&from->window, (const uint8_t *)from->values, pixel_bytes, pixel_bytes, 0};
    if (from->has_window)
        qd_patches_gather(&patches, row, 1, (uint8_t *)out, qd_window_taps(&from->window) * pixel_bytes);
    else
        memcpy(out, from->values + row * from->channels, pixel_bytes);
}

/* One row from each of `parts` even parts. Its place there varies with `serial`, or a whole sample could come from one
 * column of the images. */
static size_t pick_row(size_t rows, size_t parts, size_t part, size_t serial)
{
    size_t begin = part * rows / parts;
    size_t end = (part + 1) * rows / parts;
    uint64_t scrambled = serial * UINT64_C(0x9E3779B97F4A7C15);
    return begin + (scrambled >> 32) % (end - begin);
}

/* The taking of rows from one tensor. */
typedef struct taker {
    const sampler *work;
    qd_covariance *covariance;
    source from;
    size_t quota; /* For each run of rows. */
} taker;

static void take_rows(const taker *own)
{
    const sampler *work = own->work;
    qd_covariance *covariance = own->covariance;
    size_t taken = QD_MIN(own->from.rows, own->quota);
    for (size_t first = 0; first < taken; first += ROWS_AT_ONCE) {
        size_t count = QD_MIN((size_t)ROWS_AT_ONCE, taken - first);
        for (size_t i = 0; i < count; i++)
            copy_row(&own->from, pick_row(own->from.rows, taken, first + i, covariance->rows + i),
                     work->rows + i * qd_covariance_row_length(covariance));
        qd_covariance_add(covariance, work->threads, work->rows, count, work->scratch);
    }
}

static void take_run(void *context, const float *values, size_t count)
{
    taker *own = context;
    own->from.values = values;
    own->from.rows = count / own->from.channels;
    take_rows(own);
}

static void sample_rows(void *context, size_t index, const qd_tensor *const *tensors)
{
    const sampler *work = context;
    qd_layer_input *input = &work->inputs->list.items[index];
    qd_covariance *covariance = &input->compensation.covariance;
    size_t quota = qd_ceil_div(QD_MAX(ROWS_PER_MEMBER * covariance->widest, (size_t)FEWEST_ROWS), work->feeds);
    taker own = {work, covariance, source_of(input, tensors[0]), quota};
    if (own.from.rows > 0 && !is_conv(input->reader) && qd_padding_mask(input->reader->graph))
        qd_visit_unpadded(tensors[0], -2, tensors[1], take_run, &own);
    else
        take_rows(&own);
}

static qd_status make_room(sampler *work, qd_error *err)
{
    size_t longest = 0;
    size_t widest = 0;
    for (size_t i = 0; i < work->inputs->list.count; i++) {
        const qd_covariance *covariance = &work->inputs->list.items[i].compensation.covariance;
        longest = QD_MAX(longest, qd_covariance_row_length(covariance));
        widest = QD_MAX(widest, covariance->widest);
    }
    work->rows = qd_alloc(longest, ROWS_AT_ONCE * sizeof(float));
    work->scratch = qd_alloc(qd_threads_count(work->threads) * widest, ROWS_AT_ONCE * sizeof(float));
    return work->rows && work->scratch ? QD_OK : qd_fail_memory(err);
}

static qd_status watch_inputs(qd_layer_inputs *inputs, qd_workshop *shop, const qd_graph *model,
                              const qd_samples *samples, const qd_plan *plan, qd_error *err)
{
    qd_graph *tapped;
    QD_TRY(qd_graph_clone(model, &tapped, err));
    qd_samples few = qd_samples_at_most(*samples, QD_WATCHED_FEEDS);
    sampler work = {inputs, shop->threads, .feeds = few.count};
    qd_status status = tap_inputs(inputs, plan, model, tapped, err);
    if (status == QD_OK)
        status = make_room(&work, err);
    if (status == QD_OK)
        status = qd_watch(shop, tapped, &few, sample_rows, &work, err);
    else
        qd_graph_destroy(tapped);
    qd_free(work.rows);
    qd_free(work.scratch);
    return status;
}

static void solve_input(void *context, size_t index, size_t thread)
{
    (void)thread;
    qd_layer_input *input = &((qd_layer_inputs *)context)->list.items[index];
    input->is_solved = qd_compensation_solve(&input->compensation);
}

qd_status qd_layer_inputs_init(qd_layer_inputs *inputs, qd_workshop *shop, const qd_graph *model,
                               const qd_samples *samples, const qd_plan *plan, qd_error *err)
{
    *inputs = (qd_layer_inputs){0};
    if (samples->count == 0 || !qd_layer_inputs_matter(plan, model))
        return QD_OK;
    QD_TRY(watch_inputs(inputs, shop, model, samples, plan, err));
    qd_parallel_for(shop->threads, inputs->list.count, solve_input, inputs);
    for (size_t i = 0; i < inputs->list.count; i++)
        if (!inputs->list.items[i].is_solved)
            return qd_fail_memory(err);
    return QD_OK;
}

void qd_layer_inputs_deinit(qd_layer_inputs *inputs)
{
    for (size_t i = 0; i < inputs->list.count; i++)
        qd_compensation_deinit(&inputs->list.items[i].compensation);
    qd_free(inputs->list.items);
    *inputs = (qd_layer_inputs){0};
}

const qd_compensation *qd_compensation_for(const qd_layer_inputs *inputs, const qd_layer *layer, const qd_graph *model)
{
    const qd_node *node = qd_layer_node(layer, model);
    const qd_layer_input *input = is_compensated(layer, node) ? find_input(inputs, node, layer->kind) : NULL;
    return input && input->compensation.covariance.rows > 0 ? &input->compensation : NULL;
}
