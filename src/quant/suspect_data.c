#include "quant/suspect_data.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

enum {
    MOST_FEEDS = 1024,
    FEWEST_JUDGED_ELEMENTS = 8,
    SHORTEST_IMAGE_SIDE = 8,
    MOST_MOVES = 8, /* Between an input and the first layer. */
};

static const double brightest_pixel = 255;
static const double dimmest_highlight = 64; /* An image with no brighter pixel could be anything. */
static const double dimmest_mean = 12;
static const double widest_normalised = 10;
static const double largest_folded_weight = 0.05; /* Of a first layer into which a division by 255 has gone. */

/* Of finite numbers. Zeroed, it is of none. */
typedef struct range {
    size_t count;
    double least;
    double most;
    double sum;
    bool has_fraction;
} range;

/* What one dataset has for one input. */
typedef struct tally {
    range all;
    size_t pixel_samples;
    size_t normalised_samples;
    size_t other_samples; /* Blank ones aside. */
    bool is_image;
    qd_tensor first; /* A copy of the first sample, flat. */
} tally;

typedef struct survey {
    const char *role;
    tally *tallies;
    size_t samples;
    bool samples_differ;
} survey;

/* Ranges */

static range range_of(const qd_tensor *tensor)
{
    range found = {.least = INFINITY, .most = -INFINITY};
    for (size_t i = 0, count = qd_tensor_count(tensor); i < count; i++) {
        double number = tensor->dtype == QD_F32 ? ((const float *)tensor->data)[i] : qd_tensor_number(tensor, i);
        if (!isfinite(number))
            continue;
        found.count++;
        found.least = QD_MIN(found.least, number);
        found.most = QD_MAX(found.most, number);
        found.sum += number;
        found.has_fraction = found.has_fraction || number != floor(number);
    }
    return found;
}

static range merged(range a, range b)
{
    if (a.count == 0)
        return b;
    return (range){a.count + b.count, fmin(a.least, b.least), fmax(a.most, b.most), a.sum + b.sum,
                   a.has_fraction || b.has_fraction};
}

static bool is_like_pixels(const range *numbers)
{
    return numbers->count >= FEWEST_JUDGED_ELEMENTS && numbers->least >= 0 && numbers->most >= dimmest_highlight &&
           numbers->most <= brightest_pixel && numbers->sum >= dimmest_mean * (double)numbers->count;
}

static bool is_small(const range *numbers)
{
    return numbers->least >= -widest_normalised && numbers->most <= widest_normalised;
}

/* Small whole numbers are a mask, or a dark image. */
static bool is_normalised(const range *numbers)
{
    return numbers->count >= FEWEST_JUDGED_ELEMENTS && numbers->has_fraction && is_small(numbers);
}

/* Surveying */

static bool is_channel_count(int64_t count)
{
    return count == 1 || count == 3 || count == 4;
}

static bool is_image_shaped(const qd_shape *shape)
{
    if (shape->rank != 4 || shape->dims[2] < SHORTEST_IMAGE_SIDE)
        return false;
    return (is_channel_count(shape->dims[1]) && shape->dims[3] >= SHORTEST_IMAGE_SIDE) ||
           (is_channel_count(shape->dims[3]) && shape->dims[1] >= SHORTEST_IMAGE_SIDE);
}

static void tally_range(tally *input, const qd_tensor *sample)
{
    range numbers = range_of(sample);
    input->all = merged(input->all, numbers);
    if (is_like_pixels(&numbers))
        input->pixel_samples++;
    else if (is_normalised(&numbers))
        input->normalised_samples++;
    else if (!is_small(&numbers))
        input->other_samples++;
}

static qd_status tally_sample(survey *data, tally *input, const qd_tensor *sample, qd_error *err)
{
    if (qd_dtype_is_float(sample->dtype))
        tally_range(input, sample);
    if (!input->first.buffer)
        return qd_tensor_copy(sample, &input->first, err);
    size_t bytes = qd_tensor_bytes(sample);
    data->samples_differ = data->samples_differ || bytes != qd_tensor_bytes(&input->first) ||
                           memcmp(sample->data, input->first.data, bytes) != 0;
    return QD_OK;
}

static qd_status tally_tensor(survey *data, tally *input, const qd_tensor *tensor, size_t samples, qd_error *err)
{
    if (tensor->shape.rank == 0 || (size_t)tensor->shape.dims[0] != samples)
        samples = 1;
    input->is_image = is_image_shaped(&tensor->shape);
    qd_tensor sample = {tensor->dtype, QD_SHAPE((int64_t)(qd_tensor_count(tensor) / samples)), tensor->data, NULL};
    for (size_t i = 0; i < samples; i++) {
        QD_TRY(tally_sample(data, input, &sample, err));
        sample.data = (uint8_t *)sample.data + qd_tensor_bytes(&sample);
    }
    return QD_OK;
}

static qd_status take_survey(survey *data, qd_samples samples, size_t input_count, qd_error *err)
{
    samples = qd_samples_at_most(samples, MOST_FEEDS);
    for (size_t index = 0; index < samples.count; index++) {
        qd_feed feed;
        QD_TRY(qd_samples_read(&samples, index, &feed, err));
        for (size_t i = 0; i < input_count; i++)
            QD_TRY(tally_tensor(data, &data->tallies[i], &feed.inputs[i], feed.samples, err));
        data->samples += feed.samples;
    }
    return QD_OK;
}

/* What the model does with an input */

static bool is_among(const char *op, const char *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(op, ops[i]) == 0)
            return true;
    return false;
}

static bool has_folded_scale(const qd_node *layer)
{
    const qd_tensor *weights = layer->input_count > 1 ? qd_value_constant(layer->inputs[1]) : NULL;
    if (!weights || !qd_dtype_is_float(weights->dtype))
        return false;
    range numbers = range_of(weights);
    return fmax(-numbers.least, numbers.most) < largest_folded_weight;
}

/* Whether the numbers are only moved about on their way to a layer with weights. */
static bool reaches_layer_unscaled(const qd_value *value, int moves_left)
{
    static const char *const layers[] = {"Conv", "MatMul", "Gemm"};
    static const char *const movers[] = {"Identity", "Cast", "Transpose", "Reshape", "Flatten", "Pad", "Resize"};
    for (const qd_use *use = value->uses; use; use = use->next) {
        const qd_node *node = use->node;
        if (use->slot != 0)
            continue;
        if (is_among(node->op, layers, QD_COUNT(layers)) && !has_folded_scale(node))
            return true;
        if (moves_left > 0 && is_among(node->op, movers, QD_COUNT(movers)) && node->outputs[0] &&
            reaches_layer_unscaled(node->outputs[0], moves_left - 1))
            return true;
    }
    return false;
}

/* Warning */

/* Data with a long tail has samples of every size; data that was prepared in two ways has few in between. */
static bool is_mixed(const tally *input)
{
    size_t sorted = input->pixel_samples + input->normalised_samples;
    return input->pixel_samples > 0 && input->normalised_samples > 0 && input->other_samples <= sorted / 32;
}

static void warn_of_input(qd_workshop *shop, const qd_value *value, const survey *data, const tally *input,
                          const survey *other_data, const tally *other_input)
{
    if (is_mixed(input))
        qd_warn(shop,
                "%zu %s samples of '%s' have values of 0 to 255, where %zu others are normalised: prepare all samples "
                "in the same way",
                input->pixel_samples, data->role, value->name, input->normalised_samples);
    else if (is_like_pixels(&input->all) && is_normalised(&other_input->all))
        qd_warn(shop,
                "the %s samples of '%s' have values of 0 to 255, where the %s samples are normalised: prepare both in "
                "the same way",
                data->role, value->name, other_data->role);
    else if (is_like_pixels(&input->all) && input->is_image && !input->all.has_fraction &&
             reaches_layer_unscaled(value, MOST_MOVES))
        qd_warn(shop,
                "the %s samples of '%s' are pixels of 0 to 255, and the model does not scale them: unless it was "
                "trained on such values, normalise them as in training",
                data->role, value->name);
}

static void warn_of_dataset(qd_workshop *shop, const qd_graph *model, const survey *data, const survey *other)
{
    if (data->samples > 1 && !data->samples_differ && model->inputs.count > 0)
        qd_warn(shop, "all %s samples are equal, so they tell no more than one would: give real, varied inputs",
                data->role);
    for (size_t i = 0; i < model->inputs.count; i++)
        warn_of_input(shop, model->inputs.items[i].value, data, &data->tallies[i], other, &other->tallies[i]);
}

qd_status qd_warn_of_suspect_data(qd_workshop *shop, const qd_graph *model, const qd_samples datasets[2],
                                  size_t *calibration_samples, qd_error *err)
{
    size_t input_count = model->inputs.count;
    tally *tallies = QD_NEW_ARRAY(tally, 2 * input_count);
    if (!tallies)
        return qd_fail_memory(err);
    survey surveys[2];
    qd_status status = QD_OK;
    for (size_t k = 0; k < 2 && status == QD_OK; k++) {
        surveys[k] = (survey){.role = datasets[k].role, .tallies = tallies + k * input_count};
        status = take_survey(&surveys[k], datasets[k], input_count, err);
    }
    *calibration_samples = surveys[0].samples;
    for (size_t k = 0; k < 2 && status == QD_OK; k++)
        warn_of_dataset(shop, model, &surveys[k], &surveys[1 - k]);

    for (size_t i = 0; i < 2 * input_count; i++)
        qd_tensor_deinit(&tallies[i].first);
    qd_free(tallies);
    return status;
}
