#include "data/images/preprocess.h"

#include "base/json.h"
#include "base/settings.h"
#include "data/images/huggingface.h"

static const char *const *const keys =
    QD_WORDS("resize", "filter", "crop", "rounding", "scale", "mean", "std", "channel_order", "layout", "assumed");

static const qd_choice filter = {"filter", QD_WORDS("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")};
static const qd_choice rounding = {"rounding", QD_WORDS("torchvision", "huggingface")};
static const qd_choice order = {"channel_order", QD_WORDS("auto", "rgb", "bgr", "grey", "gray")};
static const qd_choice layout = {"layout", QD_WORDS("auto", "nchw", "nhwc", "chw", "hwc", "nhw")};
static const qd_choice assumption = {"assumed", QD_WORDS("resize", "mean", "std")};

const char *qd_filter_name(qd_filter which)
{
    return filter.words[which];
}

const char *qd_channel_order_name(qd_channel_order which)
{
    return order.words[which];
}

const char *qd_image_layout_name(qd_image_layout which)
{
    return layout.words[which];
}

/* Reading */

/* 0 unless it is a number of pixels. */
static int side_of(const json_t *json)
{
    double side = json_number_value(json);
    return side >= 1 && side <= QD_MOST_SIDE && side == (int)side ? (int)side : 0;
}

/* False if it is no size. A bare number is taken for the shortest edge. */
static bool parse_sizing(const json_t *json, qd_sizing *sizing)
{
    if (json_is_number(json)) {
        sizing->shortest_edge = side_of(json);
        return sizing->shortest_edge > 0;
    }
    if (json_is_array(json)) {
        sizing->exact = (qd_image_size){side_of(json_array_get(json, 0)), side_of(json_array_get(json, 1))};
        return json_array_size(json) == 2 && sizing->exact.height > 0 && sizing->exact.width > 0;
    }
    if (json_object_get(json, "shortest_edge")) {
        sizing->shortest_edge = side_of(json_object_get(json, "shortest_edge"));
        sizing->longest_edge = side_of(json_object_get(json, "longest_edge"));
        bool is_limited = json_object_size(json) == 2 && sizing->longest_edge >= sizing->shortest_edge;
        return sizing->shortest_edge > 0 && (json_object_size(json) == 1 || is_limited);
    }
    sizing->exact = (qd_image_size){side_of(json_object_get(json, "height")), side_of(json_object_get(json, "width"))};
    return json_is_false(json) || (json_object_size(json) == 2 && sizing->exact.height > 0 && sizing->exact.width > 0);
}

static qd_status read_resize(const json_t *json, qd_sizing *resize, qd_error *err)
{
    resize->is_given = json != NULL;
    if (json && !parse_sizing(json, resize))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "'resize' must be the shorter side in pixels, [height, width], "
                       "{\"shortest_edge\": 800, \"longest_edge\": 1333} or false");
    return QD_OK;
}

static qd_status read_crop(const json_t *json, qd_sizing *crop, qd_error *err)
{
    crop->is_given = json != NULL;
    if (json && (!parse_sizing(json, crop) || crop->longest_edge > 0))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "'crop' must be the side of a square in pixels, [height, width] or false");
    if (crop->shortest_edge > 0)
        *crop = (qd_sizing){true, .exact = {crop->shortest_edge, crop->shortest_edge}};
    return QD_OK;
}

static qd_status read_per_channel(const json_t *object, const char *key, qd_per_channel *numbers, qd_error *err)
{
    const json_t *json = json_object_get(object, key);
    if (!json)
        return QD_OK;
    size_t count = json_is_array(json) ? json_array_size(json) : 1;
    bool is_sound = count == 1 || count == QD_RGB_CHANNELS;
    for (size_t i = 0; is_sound && i < QD_RGB_CHANNELS; i++) {
        const json_t *item = json_is_array(json) ? json_array_get(json, i % count) : json;
        numbers->values[i] = json_number_value(item);
        is_sound = json_is_number(item);
    }
    if (!is_sound)
        return qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a number, or a list of one for each of 3 channels", key);
    numbers->count =
        numbers->values[0] == numbers->values[1] && numbers->values[1] == numbers->values[2] ? 1 : QD_RGB_CHANNELS;
    return QD_OK;
}

static qd_status read_numbers(qd_preprocess *settings, const json_t *json, qd_error *err)
{
    const json_t *scale = json_object_get(json, "scale");
    settings->scale = json_number_value(scale);
    if (scale && (settings->scale <= 0 || settings->scale > 1))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "'scale' multiplies values from 0 to 255, and must be above 0 and at most 1; "
                       "to divide by 255, give 0.00392156863");
    QD_TRY(read_per_channel(json, "mean", &settings->mean, err));
    QD_TRY(read_per_channel(json, "std", &settings->std, err));
    for (int i = 0; i < settings->std.count; i++)
        if (settings->std.values[i] <= 0)
            return qd_fail(err, QD_INVALID_CONFIG, "'std' must be above 0");
    return QD_OK;
}

/* `*index` is left alone if there is no such key. */
static qd_status read_word(const json_t *object, const qd_choice *options, int *index, qd_error *err)
{
    json_t *value = json_object_get(object, options->key);
    return value ? qd_settings_match_word(value, options, index, err) : QD_OK;
}

static qd_status read_words(qd_preprocess *settings, const json_t *json, qd_error *err)
{
    int filter_index = QD_FILTER_BILINEAR;
    int rounding_index = 0;
    int order_index = QD_ORDER_AUTO;
    int layout_index = QD_IMAGE_AUTO;
    QD_TRY(read_word(json, &filter, &filter_index, err));
    QD_TRY(read_word(json, &rounding, &rounding_index, err));
    QD_TRY(read_word(json, &order, &order_index, err));
    QD_TRY(read_word(json, &layout, &layout_index, err));
    settings->filter = (qd_filter)filter_index;
    settings->rounds_as_huggingface = rounding_index > 0;
    settings->order = order_index > QD_ORDER_GREY ? QD_ORDER_GREY : (qd_channel_order)order_index;
    settings->layout = (qd_image_layout)layout_index;
    return QD_OK;
}

static qd_status read_assumptions(qd_preprocess *settings, const json_t *list, qd_error *err)
{
    if (list && !json_is_array(list))
        return qd_fail(err, QD_INVALID_CONFIG, "'assumed' must be a list of keys; it may be left out");
    for (size_t i = 0; i < json_array_size(list); i++) {
        int index;
        QD_TRY(qd_settings_match_word(json_array_get(list, i), &assumption, &index, err));
        settings->assumes_size |= index == 0;
        settings->assumes_moments |= index > 0;
    }
    return QD_OK;
}

static qd_status read_own(qd_preprocess *settings, json_t *json, qd_error *err)
{
    *settings = (qd_preprocess){0};
    QD_TRY(qd_settings_check_keys(json, keys, err));
    QD_TRY(read_resize(json_object_get(json, "resize"), &settings->resize, err));
    QD_TRY(read_crop(json_object_get(json, "crop"), &settings->crop, err));
    QD_TRY(read_numbers(settings, json, err));
    QD_TRY(read_words(settings, json, err));
    return read_assumptions(settings, json_object_get(json, "assumed"), err);
}

qd_status qd_preprocess_read(qd_preprocess *settings, json_t *json, qd_error *err)
{
    if (json && !json_is_object(json))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "it must be an object, like {\"resize\": 256, \"crop\": 224, \"mean\": 0.5, \"std\": 0.5}, or "
                       "what is in a preprocessor_config.json");
    if (!qd_is_huggingface_processor(json))
        return read_own(settings, json, err);

    json_t *own;
    QD_TRY(qd_translate_huggingface_processor(json, &own, err));
    qd_status status = read_own(settings, own, err);
    json_decref(own);
    QD_TRY_IN(status, err, "in quantd's terms");
    return QD_OK;
}

/* Writing */

static json_t *sizing_to_json(const qd_sizing *sizing)
{
    if (sizing->longest_edge > 0)
        return json_pack("{s:i, s:i}", "shortest_edge", sizing->shortest_edge, "longest_edge", sizing->longest_edge);
    if (sizing->shortest_edge > 0)
        return json_integer(sizing->shortest_edge);
    return sizing->exact.height > 0 ? json_pack("[i, i]", sizing->exact.height, sizing->exact.width) : json_false();
}

static json_t *per_channel_to_json(const qd_per_channel *numbers)
{
    const double *values = numbers->values;
    return numbers->count == 1 ? json_real(values[0]) : json_pack("[f, f, f]", values[0], values[1], values[2]);
}

static json_t *assumptions_to_json(const qd_preprocess *settings)
{
    json_t *list = json_array();
    for (size_t i = 0; assumption.words[i]; i++)
        if (i == 0 ? settings->assumes_size : settings->assumes_moments)
            list = qd_json_appended(list, json_string(assumption.words[i]));
    return list;
}

json_t *qd_preprocess_to_json(const qd_preprocess *settings)
{
    json_t *json = json_object();
    json = qd_json_with_member(json, "resize", sizing_to_json(&settings->resize));
    json = qd_json_with_member(json, filter.key, json_string(filter.words[settings->filter]));
    json = qd_json_with_member(json, "crop", sizing_to_json(&settings->crop));
    json = qd_json_with_member(json, rounding.key, json_string(rounding.words[settings->rounds_as_huggingface]));
    json = qd_json_with_member(json, "scale", json_real(settings->scale));
    json = qd_json_with_member(json, "mean", per_channel_to_json(&settings->mean));
    json = qd_json_with_member(json, "std", per_channel_to_json(&settings->std));
    json = qd_json_with_member(json, order.key, json_string(order.words[settings->order]));
    json = qd_json_with_member(json, layout.key, json_string(layout.words[settings->layout]));
    return qd_json_with_member(json, assumption.key, assumptions_to_json(settings));
}
