#include "data/images/canvas.h"

#include <string.h>

#include "base/numbers.h"
#include "data/cast.h"
#include "data/images/decode.h"
#include "data/images/geometry.h"

void qd_canvas_deinit(qd_canvas *canvas)
{
    for (size_t i = 0; i < QD_MOST_IMAGE_INPUTS; i++)
        qd_tensor_deinit(&canvas->inputs[i]);
}

static qd_image_size fixed_or(qd_image_size fixed, qd_image_size otherwise)
{
    return (qd_image_size){fixed.height > 0 ? fixed.height : otherwise.height,
                           fixed.width > 0 ? fixed.width : otherwise.width};
}

static qd_status shape_input(qd_canvas *canvas, const qd_image_input *input, const qd_shape *shape, qd_error *err)
{
    canvas->inputs[input->index] = (qd_tensor){input->dtype, .shape = *shape};
    return qd_shape_check(shape, QD_INVALID_DATA, err);
}

qd_status qd_canvas_lay_out(qd_canvas *canvas, size_t samples, qd_image_size largest, qd_error *err)
{
    const qd_recipe *recipe = canvas->recipe;
    qd_canvas_deinit(canvas);
    canvas->size = fixed_or(recipe->pixels.size, largest);

    const char *letters = "nchw";
    const int64_t sizes[] = {(int64_t)samples, recipe->channels, canvas->size.height, canvas->size.width};
    qd_shape shape = {0};
    for (size_t i = 0; letters[i]; i++) {
        int axis = qd_recipe_axis(recipe, letters[i]);
        if (axis < 0)
            continue;
        shape.dims[axis] = sizes[i];
        shape.rank++;
    }
    QD_TRY(shape_input(canvas, &recipe->pixels, &shape, err));
    if (!recipe->has_mask)
        return QD_OK;
    qd_image_size mask = fixed_or(recipe->mask.size, canvas->size);
    return shape_input(canvas, &recipe->mask, &QD_SHAPE((int64_t)samples, mask.height, mask.width), err);
}

qd_status qd_canvas_clear(qd_canvas *canvas, qd_error *err)
{
    for (size_t i = 0; i < (canvas->recipe->has_mask ? QD_MOST_IMAGE_INPUTS : 1); i++) {
        qd_tensor *tensor = &canvas->inputs[i];
        const qd_shape shape = tensor->shape;
        if (!tensor->buffer)
            QD_TRY(qd_tensor_init(tensor, tensor->dtype, &shape, err));
        memset(tensor->data, 0, qd_tensor_bytes(tensor));
    }
    return QD_OK;
}

/* 0 along an axis that the layout lacks. */
static size_t stride_bytes(const qd_canvas *canvas, char letter)
{
    const qd_tensor *tensor = &canvas->inputs[canvas->recipe->pixels.index];
    int axis = qd_recipe_axis(canvas->recipe, letter);
    return axis < 0 ? 0
                    : qd_shape_product(&tensor->shape, axis + 1, tensor->shape.rank) * qd_dtype_bytes(tensor->dtype);
}

static void draw_channel(qd_canvas *canvas, size_t sample, const qd_picture *picture, int channel)
{
    const qd_recipe *recipe = canvas->recipe;
    int colour = recipe->settings.order == QD_ORDER_BGR ? QD_RGB_CHANNELS - 1 - channel : channel;
    int source = picture->channels == QD_GREY_CHANNELS ? 0 : colour;
    size_t element_bytes = qd_dtype_bytes(recipe->pixels.dtype);
    size_t down = stride_bytes(canvas, 'h');
    size_t right = stride_bytes(canvas, 'w');
    uint8_t *plane = canvas->inputs[recipe->pixels.index].data;
    plane += sample * stride_bytes(canvas, 'n') + (size_t)channel * stride_bytes(canvas, 'c');
    for (int y = 0; y < picture->size.height; y++) {
        for (int x = 0; x < picture->size.width; x++) {
            uint8_t level = qd_picture_at(picture, y, x)[source];
            memcpy(plane + (size_t)y * down + (size_t)x * right, recipe->elements[channel] + level * element_bytes,
                   element_bytes);
        }
    }
}

/* Some exporters fix the mask at a size of its own, which the model then stretches over the canvas. */
static qd_status draw_mask(qd_canvas *canvas, size_t sample, qd_image_size drawn, qd_error *err)
{
    qd_tensor *mask = &canvas->inputs[canvas->recipe->mask.index];
    uint64_t one;
    QD_TRY(qd_cast(&(qd_tensor){QD_U8, QD_SCALAR_SHAPE, &(uint8_t){1}, NULL}, mask->dtype, &one, err));
    size_t element_bytes = qd_dtype_bytes(mask->dtype);
    size_t height = (size_t)mask->shape.dims[1];
    size_t width = (size_t)mask->shape.dims[2];
    size_t rows = qd_ceil_div(height * (size_t)drawn.height, (size_t)canvas->size.height);
    size_t columns = qd_ceil_div(width * (size_t)drawn.width, (size_t)canvas->size.width);
    for (size_t y = 0; y < rows; y++)
        for (size_t x = 0; x < columns; x++)
            memcpy((uint8_t *)mask->data + ((sample * height + y) * width + x) * element_bytes, &one, element_bytes);
    return QD_OK;
}

static qd_status draw(qd_canvas *canvas, size_t sample, qd_picture *decoded, qd_picture *resized, qd_error *err)
{
    const qd_recipe *recipe = canvas->recipe;
    qd_image_window window;
    QD_TRY(qd_choose_window(&recipe->settings, decoded->size, &window, err));
    if (window.size.height > canvas->size.height || window.size.width > canvas->size.width)
        return qd_fail(err, QD_INVALID_DATA, "it has changed since the dataset was opened");
    if (recipe->channels == QD_GREY_CHANNELS)
        qd_picture_make_grey(decoded);
    QD_TRY(qd_resample(decoded, recipe->settings.filter, &window, resized, err));
    for (int channel = 0; channel < recipe->channels; channel++)
        draw_channel(canvas, sample, resized, channel);
    return recipe->has_mask ? draw_mask(canvas, sample, window.size, err) : QD_OK;
}

qd_status qd_canvas_draw(qd_canvas *canvas, size_t sample, const qd_region *file, qd_error *err)
{
    qd_picture decoded;
    qd_picture resized = {0};
    qd_status status = qd_image_decode(file, &decoded, err);
    if (status == QD_OK)
        status = draw(canvas, sample, &decoded, &resized, err);
    qd_picture_deinit(&resized);
    qd_picture_deinit(&decoded);
    return status;
}
