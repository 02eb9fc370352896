#include "data/images/recipe.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "data/cast.h"

#define MASK_NAME "pixel_mask"

enum {
    FREE = -1,
    MASK_RANK = 3,
};

/* The inputs */

static qd_status find_inputs(qd_recipe *recipe, const qd_graph *graph, qd_error *err)
{
    qd_description others = {0};
    size_t other_count = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qd_port *port = &graph->inputs.items[i];
        if (strcmp(port->value->name, MASK_NAME) == 0 && !recipe->has_mask) {
            recipe->has_mask = true;
            recipe->mask = (qd_image_input){i, .dtype = port->dtype};
            continue;
        }
        recipe->pixels = (qd_image_input){i, .dtype = port->dtype};
        qd_description_append(&others, "%s'%s' (%s)", other_count++ > 0 ? ", " : "", port->value->name,
                              qd_describe_port(port).text);
    }
    if (other_count != 1)
        return qd_fail(err, QD_INVALID_DATA,
                       "images feed a model with one input, and perhaps a '" MASK_NAME "', but this one takes %s; "
                       "give an .npz with an array for each",
                       other_count > 0 ? others.text : "no other");
    recipe->described = others;
    return QD_OK;
}

static int64_t size_along(const qd_port *port, int axis)
{
    return port->has_shape ? port->shape.dims[axis] : FREE;
}

static qd_status read_sides(const qd_port *port, int height_axis, qd_image_size *size, qd_error *err)
{
    int64_t height = size_along(port, height_axis);
    int64_t width = size_along(port, height_axis + 1);
    if (height == 0 || width == 0 || QD_MAX(height, width) > QD_MOST_SIDE)
        return qd_fail(err, QD_INVALID_DATA, "the model's input '%s' (%s) has no size that an image could have",
                       port->value->name, qd_describe_port(port).text);
    *size = (qd_image_size){(int)QD_MAX(height, 0), (int)QD_MAX(width, 0)};
    return QD_OK;
}

static qd_status fit_mask(qd_recipe *recipe, const qd_port *port, qd_error *err)
{
    if (port->has_shape && port->shape.rank != MASK_RANK)
        return qd_fail(err, QD_INVALID_DATA,
                       "the model's '" MASK_NAME "' is %s, not [batch, height, width]; give an .npz",
                       qd_describe_port(port).text);
    if (recipe->fixed_batch == 0)
        recipe->fixed_batch = (size_t)QD_MAX(size_along(port, 0), 0);
    return read_sides(port, 1, &recipe->mask.size, err);
}

/* Layout and channels */

static int axis_in(qd_image_layout layout, char letter)
{
    const char *name = qd_image_layout_name(layout);
    return strchr(name, letter) ? (int)(strchr(name, letter) - name) : -1;
}

int qd_recipe_axis(const qd_recipe *recipe, char letter)
{
    return axis_in(recipe->settings.layout, letter);
}

typedef enum likelihood {
    IMPOSSIBLE,
    POSSIBLE,
    HINTED, /* By the name of a free axis. */
    EVIDENT,
} likelihood;

static likelihood judge_layout(qd_image_layout layout, const qd_port *port)
{
    if (!port->has_shape)
        return POSSIBLE;
    if ((size_t)port->shape.rank != strlen(qd_image_layout_name(layout)))
        return IMPOSSIBLE;
    int axis = axis_in(layout, 'c');
    if (axis < 0)
        return HINTED; /* A free first axis of three is a batch more often than not. */
    int64_t channels = port->shape.dims[axis];
    if (channels >= 0)
        return channels == QD_GREY_CHANNELS || channels == QD_RGB_CHANNELS ? EVIDENT : IMPOSSIBLE;
    return port->dim_names[axis] && strcasestr(port->dim_names[axis], "chan") ? HINTED : POSSIBLE;
}

/* Where nothing tells, the first is taken, which is how ONNX's own operators want their images. */
static qd_status infer_layout(qd_recipe *recipe, const qd_port *port, qd_error *err)
{
    likelihood best = IMPOSSIBLE;
    for (qd_image_layout layout = QD_IMAGE_NCHW; layout <= QD_IMAGE_NHW; layout++) {
        likelihood own = judge_layout(layout, port);
        if (own == EVIDENT && best == EVIDENT)
            return qd_fail(err, QD_INVALID_CONFIG,
                           "the model's input %s may have its channels first or last; give 'layout' as %s or %s",
                           recipe->described.text, qd_image_layout_name(recipe->settings.layout),
                           qd_image_layout_name(layout));
        if (own > best)
            recipe->settings.layout = layout;
        best = QD_MAX(best, own);
    }
    if (best == IMPOSSIBLE)
        return qd_fail(err, QD_INVALID_DATA,
                       "the model's input %s is no image with 1 or 3 channels; give its samples as an .npz",
                       recipe->described.text);
    return QD_OK;
}

static qd_status fit_layout(qd_recipe *recipe, const qd_port *port, qd_error *err)
{
    if (recipe->settings.layout == QD_IMAGE_AUTO)
        QD_TRY(infer_layout(recipe, port, err));
    if (judge_layout(recipe->settings.layout, port) == IMPOSSIBLE)
        return qd_fail(err, QD_INVALID_CONFIG, "layout '%s' does not fit the model's input %s; leave 'layout' out",
                       qd_image_layout_name(recipe->settings.layout), recipe->described.text);
    recipe->fixed_batch = qd_recipe_axis(recipe, 'n') < 0 ? 1 : (size_t)QD_MAX(size_along(port, 0), 0);
    return read_sides(port, qd_recipe_axis(recipe, 'h'), &recipe->pixels.size, err);
}

static qd_status fit_channels(qd_recipe *recipe, const qd_port *port, qd_error *err)
{
    qd_preprocess *settings = &recipe->settings;
    int axis = qd_recipe_axis(recipe, 'c');
    int64_t taken = axis < 0 ? QD_GREY_CHANNELS : size_along(port, axis);
    if (settings->order == QD_ORDER_AUTO)
        settings->order = taken == QD_GREY_CHANNELS ? QD_ORDER_GREY : QD_ORDER_RGB;
    recipe->channels = settings->order == QD_ORDER_GREY ? QD_GREY_CHANNELS : QD_RGB_CHANNELS;
    if (taken >= 0 && taken != recipe->channels)
        return qd_fail(err, QD_INVALID_CONFIG, "'channel_order' is for %s images, but the model's input is %s",
                       recipe->channels == QD_GREY_CHANNELS ? "grey" : "colour", recipe->described.text);
    if (QD_MAX(settings->mean.count, settings->std.count) > recipe->channels)
        return qd_fail(err, QD_INVALID_CONFIG, "input %s gets grey images, so 'mean' and 'std' must be one number each",
                       recipe->described.text);
    return QD_OK;
}

/* Size */

static bool side_fits(int side, int taken, bool may_pad)
{
    return taken == 0 || side == taken || (may_pad && side < taken);
}

static bool size_fits(const qd_recipe *recipe, qd_image_size size)
{
    return side_fits(size.height, recipe->pixels.size.height, recipe->has_mask) &&
           side_fits(size.width, recipe->pixels.size.width, recipe->has_mask);
}

qd_status qd_recipe_check_size(const qd_recipe *recipe, qd_image_size size, qd_error *err)
{
    if (size_fits(recipe, size))
        return QD_OK;
    return qd_fail(err, QD_INVALID_DATA,
                   "it comes to %d x %d pixels, but the model's input is %s; give 'preprocess' a 'crop', or a 'resize' "
                   "with a height and a width",
                   size.height, size.width, recipe->described.text);
}

/* The shorter side alone leaves the longer one open, so a model that fixes both implies a crop. */
static qd_status infer_crop(qd_recipe *recipe, qd_error *err)
{
    qd_preprocess *settings = &recipe->settings;
    qd_image_size taken = recipe->pixels.size;
    if (settings->resize.shortest_edge < QD_MIN(taken.height, taken.width))
        return qd_fail(err, QD_INVALID_CONFIG, "'resize' to %d pixels leaves images too small for the model's input %s",
                       settings->resize.shortest_edge, recipe->described.text);
    settings->crop.exact = taken;
    return QD_OK;
}

static qd_status fit_size(qd_recipe *recipe, qd_error *err)
{
    qd_preprocess *settings = &recipe->settings;
    bool is_fixed = recipe->pixels.size.height > 0 && recipe->pixels.size.width > 0;
    qd_image_size usual = is_fixed ? recipe->pixels.size : (qd_image_size){0};
    if (!settings->resize.is_given && !settings->crop.is_given) {
        settings->resize.exact = usual;
        settings->assumes_size = true;
    }
    if (is_fixed && settings->resize.shortest_edge > 0 && !settings->crop.is_given && !recipe->has_mask)
        QD_TRY(infer_crop(recipe, err));

    /* An assumption that the user has since edited is none. */
    bool crops = settings->crop.exact.height > 0;
    settings->assumes_size &=
        !crops && settings->resize.shortest_edge == 0 && qd_image_size_equal(settings->resize.exact, usual);
    qd_image_size last = crops ? settings->crop.exact : settings->resize.exact;
    if (last.height > 0 && !size_fits(recipe, last))
        return qd_fail(err, QD_INVALID_CONFIG, "'%s' gives %d x %d pixels, but the model's input is %s",
                       crops ? "crop" : "resize", last.height, last.width, recipe->described.text);
    return QD_OK;
}

/* Values */

static qd_status fill_scale(qd_recipe *recipe, qd_error *err)
{
    qd_preprocess *settings = &recipe->settings;
    if (settings->scale > 0)
        return QD_OK;
    settings->scale = qd_dtype_is_float(recipe->pixels.dtype) ? 1.0 / UINT8_MAX : 1;
    for (int i = 0; i < QD_RGB_CHANNELS && settings->scale < 1; i++)
        if (fabs(settings->mean.values[i]) > 1 || settings->std.values[i] > 1)
            return qd_fail(err, QD_INVALID_CONFIG,
                           "'mean' or 'std' is above 1, but pixels are first scaled to between 0 and 1; if they are "
                           "meant for values up to 255, add \"scale\": 1");
    return QD_OK;
}

static void fill_moments(qd_recipe *recipe)
{
    qd_preprocess *settings = &recipe->settings;
    settings->assumes_moments |= settings->mean.count == 0 && settings->std.count == 0;
    if (settings->mean.count == 0)
        settings->mean = (qd_per_channel){1, {0, 0, 0}};
    if (settings->std.count == 0)
        settings->std = (qd_per_channel){1, {1, 1, 1}};
    bool is_plain = settings->mean.count == 1 && settings->mean.values[0] == 0 && settings->std.count == 1 &&
                    settings->std.values[0] == 1;
    settings->assumes_moments &= is_plain && qd_dtype_is_float(recipe->pixels.dtype);
}

/* In float32, and dividing by 255 where one might multiply: that gives torchvision's bits. */
static qd_status tabulate(qd_recipe *recipe, int channel, qd_error *err)
{
    const qd_preprocess *settings = &recipe->settings;
    float divisor = (float)(1 / settings->scale);
    float values[QD_PIXEL_LEVELS];
    for (int level = 0; level < QD_PIXEL_LEVELS; level++)
        values[level] =
            ((float)level / divisor - (float)settings->mean.values[channel]) / (float)settings->std.values[channel];
    const qd_tensor table = {QD_F32, QD_SHAPE(QD_PIXEL_LEVELS), values, NULL};
    if (qd_tensor_is_finite(&table) && qd_cast(&table, recipe->pixels.dtype, recipe->elements[channel], err) == QD_OK)
        return QD_OK;
    return qd_fail(err, QD_INVALID_CONFIG,
                   "'scale', 'mean' and 'std' give values from %g to %g, which the model's input %s cannot hold; %s",
                   values[0], values[QD_PIXEL_LEVELS - 1], recipe->described.text,
                   recipe->pixels.dtype == QD_I8 ? "give only a 'mean' of 128" : "leave them out");
}

qd_status qd_recipe_init(qd_recipe *recipe, const qd_preprocess *settings, const qd_graph *graph, qd_error *err)
{
    *recipe = (qd_recipe){.settings = *settings};
    QD_TRY(find_inputs(recipe, graph, err));
    const qd_port *port = &graph->inputs.items[recipe->pixels.index];
    QD_TRY(fit_layout(recipe, port, err));
    if (recipe->has_mask)
        QD_TRY(fit_mask(recipe, &graph->inputs.items[recipe->mask.index], err));
    QD_TRY(fit_channels(recipe, port, err));
    QD_TRY(fit_size(recipe, err));
    QD_TRY(fill_scale(recipe, err));
    fill_moments(recipe);
    for (int channel = 0; channel < recipe->channels; channel++)
        QD_TRY(tabulate(recipe, channel, err));
    return QD_OK;
}
