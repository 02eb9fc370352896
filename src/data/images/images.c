#include "data/images/images.h"

#include <string.h>

#include "base/json_settings.h"
#include "base/numbers.h"
#include "data/images/canvas.h"
#include "data/images/decode.h"
#include "data/images/geometry.h"
#include "data/images/huggingface.h"
#include "data/images/labels.h"

enum {
    MOST_SETTINGS_BYTES = 1 << 20
};

typedef struct images {
    qd_album album;
    qd_recipe recipe;
    bool has_labels;
    bool are_resized; /* Any of them. */
    size_t batch_size;
    bool are_dealt; /* Into the feeds in turn, as cards are. */

    /* The feed that was turned to. Its arrays are the model's inputs in their order, and then the labels. */
    qd_array arrays[QD_MOST_IMAGE_INPUTS + 1];
    size_t feed;
    qd_canvas canvas;
    bool is_drawn;
} images;

/* Settings */

static qd_status parse_settings(const qd_region *file, json_t **json, qd_error *err)
{
    if (file->bytes > MOST_SETTINGS_BYTES)
        return qd_fail(err, QD_INVALID_DATA, "it is far too large to be one");
    char *text = qd_alloc(file->bytes, 1);
    qd_status status = text ? qd_region_read(file, 0, text, file->bytes, err) : qd_fail_memory(err);
    if (status == QD_OK)
        status = qd_json_parse_settings(text, file->bytes, "the file", QD_INVALID_DATA, json, err);
    qd_free(text);
    return status;
}

static qd_status read_settings(const qd_collection *collection, const qd_member *member, qd_preprocess *settings,
                               qd_error *err)
{
    qd_region file;
    json_t *json = NULL;
    qd_status status = qd_collection_extract(collection, member, &file, err);
    if (status == QD_OK)
        status = parse_settings(&file, &json, err);
    if (status == QD_OK)
        status = qd_preprocess_read(settings, json, err);
    json_decref(json);
    qd_region_close(&file);
    return status;
}

static qd_status make_recipe(images *self, const qd_reading *reading, qd_error *err)
{
    if (reading->options.preprocess)
        return qd_recipe_init(&self->recipe, reading->options.preprocess, reading->model, err);
    const qd_member *own = qd_album_find_file(&self->album, QD_HUGGINGFACE_FILE);
    qd_preprocess settings;
    if (!own) {
        QD_TRY(qd_preprocess_read(&settings, NULL, err));
        return qd_recipe_init(&self->recipe, &settings, reading->model, err);
    }
    qd_status status = read_settings(self->album.collection, own, &settings, err);
    if (status == QD_OK)
        status = qd_recipe_init(&self->recipe, &settings, reading->model, err);
    if (status == QD_OK)
        return QD_OK;
    qd_error_prefix(err, "'%s'", own->name);
    err->status = status == QD_INVALID_CONFIG ? QD_INVALID_DATA : status; /* The job's config is not to blame. */
    return err->status;
}

static void warn_of_assumptions(const images *self, const qd_reading *reading)
{
    const qd_preprocess *settings = &self->recipe.settings;
    if (settings->assumes_moments)
        qd_reading_warn(
            reading,
            "'preprocess' has no 'mean' and 'std', so the model was assumed to take %s values from 0 to %g; "
            "if it was trained on others, the result is spoilt: give them (for ImageNet, [0.485, 0.456, "
            "0.406] and [0.229, 0.224, 0.225]), or 0 and 1 to confirm",
            qd_channel_order_name(settings->order), settings->scale * UINT8_MAX);
    if (settings->assumes_size && self->are_resized)
        qd_reading_warn(reading,
                        "'preprocess' has no 'resize' or 'crop', so the images were stretched to %d x %d pixels; give "
                        "what the model was trained with",
                        settings->resize.exact.height, settings->resize.exact.width);
    else if (settings->assumes_size && settings->resize.exact.height == 0)
        qd_reading_warn(reading, "'preprocess' has no 'resize' or 'crop', and the model fixes no size, so the images "
                                 "kept their own; give what it was trained with, or \"resize\": false to confirm");
}

/* Opening */

static qd_status measure(images *self, qd_photo *photo, qd_error *err)
{
    qd_region file;
    qd_image_size stored = {0};
    qd_status status = qd_collection_extract(self->album.collection, photo->member, &file, err);
    if (status == QD_OK)
        status = qd_image_measure(&file, &stored, err);
    qd_region_close(&file);
    QD_TRY(status);

    qd_image_window window;
    QD_TRY(qd_choose_window(&self->recipe.settings, stored, &window, err));
    photo->size = window.size;
    self->are_resized |= !qd_image_size_equal(stored, window.resized);
    return qd_recipe_check_size(&self->recipe, photo->size, err);
}

static qd_status check_same_size(const qd_album *album, qd_error *err)
{
    const qd_photo *first = &album->photos[0];
    for (const qd_photo *photo = first; photo < first + album->count; photo++)
        if (!qd_image_size_equal(photo->size, first->size))
            return qd_fail(err, QD_INVALID_DATA,
                           "images '%s' (%d x %d pixels) and '%s' (%d x %d) cannot share a batch; give 'preprocess' a "
                           "'crop', or a 'resize' with a height and a width",
                           first->member->name, first->size.height, first->size.width, photo->member->name,
                           photo->size.height, photo->size.width);
    return QD_OK;
}

static qd_status cut_into_feeds(images *self, qd_source *source, qd_error *err)
{
    const qd_album *album = &self->album;
    size_t wanted = source->reading->options.batch_size;
    size_t fixed = self->recipe.fixed_batch;
    if (fixed > 0 && wanted > 0 && wanted != fixed)
        return qd_fail(err, QD_INVALID_DATA, "batch_size is %zu, but input %s fixes the batch at %zu", wanted,
                       self->recipe.described.text, fixed);
    if (fixed > album->count)
        return qd_fail(err, QD_INVALID_DATA, "input %s takes %zu images at once, but there are %zu",
                       self->recipe.described.text, fixed, album->count);
    self->batch_size = fixed > 0 ? fixed : QD_CLAMP(wanted, 1, album->count);
    source->feed_count = fixed > 0 ? album->count / fixed : qd_ceil_div(album->count, self->batch_size);
    if (fixed > 0 && album->count % fixed > 0)
        qd_reading_warn(source->reading, "the last %zu images do not fill the model's batch, and were not used",
                        album->count % fixed);

    /* A job holds whole feeds out, and those must not be all of one class. */
    for (size_t i = 0; i < album->count; i++)
        self->are_dealt |= strchr(album->photos[i].member->name + album->top_bytes, '/') != NULL;
    return self->batch_size > 1 && !self->recipe.has_mask ? check_same_size(album, err) : QD_OK;
}

static qd_status open_images(qd_source *source, qd_error *err)
{
    const qd_reading *reading = source->reading;
    images *self = source->state = QD_ARENA_NEW(&source->arena, images, 1);
    if (!self)
        return qd_fail_memory(err);
    QD_TRY(qd_album_init(&self->album, source->collection, &source->arena, err));
    source->arrays = self->arrays;
    if (!reading->model) {
        self->arrays[source->array_count++] = (qd_array){"images", QD_UNTYPED, QD_SHAPE((int64_t)self->album.count)};
        return QD_OK;
    }

    QD_TRY(make_recipe(self, reading, err));
    source->preprocess = &self->recipe.settings;
    self->canvas.recipe = &self->recipe;
    for (qd_photo *photo = self->album.photos; photo < self->album.photos + self->album.count; photo++)
        QD_TRY_IN(measure(self, photo, err), err, "image '%s'", photo->member->name);
    warn_of_assumptions(self, reading);
    QD_TRY(qd_label_photos(&self->album, reading, &self->has_labels, err));
    return cut_into_feeds(self, source, err);
}

static void close_images(qd_source *source)
{
    images *self = source->state;
    if (self)
        qd_canvas_deinit(&self->canvas);
}

/* Reading */

static const qd_photo *photo_at(const images *self, size_t sample)
{
    size_t full_feeds = self->album.count / self->batch_size;
    bool is_dealt = self->are_dealt && self->feed < full_feeds;
    return &self->album.photos[is_dealt ? sample * full_feeds + self->feed : self->feed * self->batch_size + sample];
}

static qd_status turn_to_images(qd_source *source, size_t feed, qd_error *err)
{
    images *self = source->state;
    self->feed = feed;
    self->is_drawn = false;
    source->feed_name = photo_at(self, 0)->member->name;
    source->feed_samples = QD_MIN(self->batch_size, self->album.count - feed * self->batch_size);

    qd_image_size largest = {0};
    for (size_t sample = 0; sample < source->feed_samples; sample++) {
        largest.height = QD_MAX(largest.height, photo_at(self, sample)->size.height);
        largest.width = QD_MAX(largest.width, photo_at(self, sample)->size.width);
    }
    QD_TRY(qd_canvas_lay_out(&self->canvas, source->feed_samples, largest, err));

    const qd_graph *model = source->reading->model;
    for (size_t i = 0; i < model->inputs.count; i++)
        self->arrays[i] =
            (qd_array){model->inputs.items[i].value->name, self->canvas.inputs[i].dtype, self->canvas.inputs[i].shape};
    self->arrays[model->inputs.count] = (qd_array){QD_LABELS, QD_I64, QD_SHAPE((int64_t)source->feed_samples)};
    source->array_count = model->inputs.count + self->has_labels;
    return QD_OK;
}

static qd_status draw_photo(images *self, size_t sample, qd_error *err)
{
    qd_region file;
    qd_status status = qd_collection_extract(self->album.collection, photo_at(self, sample)->member, &file, err);
    if (status == QD_OK)
        status = qd_canvas_draw(&self->canvas, sample, &file, err);
    qd_region_close(&file);
    return status;
}

static qd_status draw_feed(images *self, size_t samples, qd_error *err)
{
    QD_TRY(qd_canvas_clear(&self->canvas, err));
    for (size_t sample = 0; sample < samples; sample++)
        QD_TRY_IN(draw_photo(self, sample, err), err, "image '%s'", photo_at(self, sample)->member->name);
    self->is_drawn = true;
    return QD_OK;
}

static qd_status read_images(qd_source *source, size_t array, size_t first, size_t count, void *elements, qd_error *err)
{
    images *self = source->state;
    if (array == source->reading->model->inputs.count) {
        for (size_t i = 0; i < count; i++)
            ((int64_t *)elements)[i] = photo_at(self, first + i)->label;
        return QD_OK;
    }
    if (!self->is_drawn)
        QD_TRY(draw_feed(self, source->feed_samples, err));
    const qd_tensor *drawn = &self->canvas.inputs[array];
    size_t element_bytes = qd_dtype_bytes(drawn->dtype);
    memcpy(elements, (const uint8_t *)drawn->data + first * element_bytes, count * element_bytes);
    return QD_OK;
}

const qd_format qd_format_images = {
    .open = open_images,
    .turn = turn_to_images,
    .read = read_images,
    .close = close_images,
};
