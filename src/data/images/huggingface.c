#include "data/images/huggingface.h"

#include <string.h>

#include "base/json.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "data/images/preprocess.h"

#define INSTEAD "describe the steps with quantd's own keys in 'preprocess', or give the tensors as an .npz"

/* ConvNeXt crops only below this size. */
enum {
    WARPING_SIDE = 384
};

typedef struct moments {
    double mean[QD_RGB_CHANNELS];
    double std[QD_RGB_CHANNELS];
} moments;

static const moments halves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
static const moments imagenet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
static const moments openai = {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};

/* What a class does where its file is silent. */
typedef struct processor {
    const char *name;
    qd_filter filter;
    const moments *moments;
    int side;
    bool keeps_aspect; /* `side`, and a bare number in an old file, is the shortest edge. */
    int longest_edge;
    int crop_side;
    double crop_pct; /* Not 0 if it resizes as ConvNeXt does. */
    bool skips_normalizing;
    bool flips_channels;
    bool may_pad; /* To the largest image of a batch, as quantd does for a model that takes a mask. */
} processor;

static const processor processors[] = {
    {"ViT", QD_FILTER_BILINEAR, &halves, .side = 224},
    {"DeiT", QD_FILTER_BICUBIC, &halves, .side = 256, .crop_side = 224},
    {"Beit", QD_FILTER_BICUBIC, &halves, .side = 224},
    {"ConvNext", QD_FILTER_BICUBIC, &halves, .side = 384, .keeps_aspect = true, .crop_pct = 0.875},
    {"CLIP", QD_FILTER_BICUBIC, &openai, .side = 224, .keeps_aspect = true, .crop_side = 224},
    {"Bit", QD_FILTER_BICUBIC, &openai, .side = 224, .keeps_aspect = true, .crop_side = 224},
    {"Blip", QD_FILTER_BICUBIC, &openai, .side = 384},
    {"Siglip", QD_FILTER_BICUBIC, &halves, .side = 224},
    {"MobileNetV1", QD_FILTER_BILINEAR, &halves, .side = 256, .keeps_aspect = true, .crop_side = 224},
    {"MobileNetV2", QD_FILTER_BILINEAR, &halves, .side = 256, .keeps_aspect = true, .crop_side = 224},
    {"MobileViT", QD_FILTER_BICUBIC, &halves, .side = 224, .keeps_aspect = true, .crop_side = 256,
     .skips_normalizing = true, .flips_channels = true},
    {"Segformer", QD_FILTER_BILINEAR, &imagenet, .side = 512},
    {"Detr", QD_FILTER_BILINEAR, &imagenet, .side = 800, .keeps_aspect = true, .longest_edge = 1333, .may_pad = true},
    {"ConditionalDetr", QD_FILTER_BILINEAR, &imagenet, .side = 800, .keeps_aspect = true, .longest_edge = 1333,
     .may_pad = true},
    {"DeformableDetr", QD_FILTER_BILINEAR, &imagenet, .side = 800, .keeps_aspect = true, .longest_edge = 1333,
     .may_pad = true},
    {"RTDetr", QD_FILTER_BILINEAR, &imagenet, .side = 640, .skips_normalizing = true, .may_pad = true},
};

/* For a file that names no class. */
static const processor nameless = {"", QD_FILTER_BILINEAR, .moments = &halves};

static const char *const *const marks =
    QD_WORDS("image_processor_type", "feature_extractor_type", "do_resize", "do_center_crop", "do_rescale",
             "do_normalize", "image_mean", "image_std");

static const char *const *const other_steps =
    QD_WORDS("size", "max_size", "default_to_square", "resample", "crop_size", "rescale_factor");

/* These are about annotations, or about how Python gets the tensors. */
static const char *const *const idle_keys =
    QD_WORDS("processor_class", "_processor_class", "_valid_processor_keys", "transformers_version", "format",
             "do_convert_rgb", "do_convert_annotations", "reduce_labels", "do_reduce_labels", "data_format",
             "input_data_format", "device", "return_tensors", "return_segmentation_masks", "disable_grouping");

static bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

bool qd_is_huggingface_processor(const json_t *json)
{
    for (size_t i = 0; marks[i]; i++)
        if (json_object_get(json, marks[i]))
            return true;
    return false;
}

/* Python writes null for what was left unset. */
static json_t *member(const json_t *file, const char *key)
{
    json_t *value = json_object_get(file, key);
    return json_is_null(value) ? NULL : value;
}

static bool does(const json_t *file, const char *step, bool by_default)
{
    return member(file, step) ? json_is_true(member(file, step)) : by_default;
}

/* Checking */

static qd_status find_processor(const json_t *file, const processor **found, qd_error *err)
{
    const json_t *type = member(file, "image_processor_type");
    const char *name = json_string_value(type ? type : member(file, "feature_extractor_type"));
    *found = &nameless;
    if (!name)
        return QD_OK;
    const char *const *endings =
        QD_WORDS("ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor");
    for (size_t i = 0; i < QD_COUNT(processors); i++) {
        size_t length = strlen(processors[i].name);
        *found = &processors[i];
        if (strncmp(name, processors[i].name, length) == 0 && is_among(name + length, endings))
            return QD_OK;
    }
    return qd_fail(err, QD_UNSUPPORTED, "quantd does not know what the processor '%s' does; " INSTEAD, name);
}

static bool is_understood(const processor *kind, const char *key)
{
    return is_among(key, marks) || is_among(key, other_steps) || is_among(key, idle_keys) ||
           (kind->crop_pct > 0 && strcmp(key, "crop_pct") == 0) ||
           (kind->flips_channels && is_among(key, QD_WORDS("do_flip_channel_order", "do_flip_channels"))) ||
           (kind->may_pad && is_among(key, QD_WORDS("do_pad", "pad_and_return_pixel_mask")));
}

static qd_status check_steps(const processor *kind, json_t *file, qd_error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach(file, key, value) {
        if (json_is_null(value) || json_is_false(value))
            continue;
        if (!is_understood(kind, key))
            return qd_fail(err, QD_UNSUPPORTED, "quantd cannot do the processor's '%s'; " INSTEAD, key);
        if (strncmp(key, "do_", strlen("do_")) == 0 && !json_is_true(value))
            return qd_fail(err, QD_INVALID_CONFIG, "'%s' must be true or false", key);
    }
    json_object_foreach(member(file, "size"), key, value) {
        if (!json_is_null(value) && !is_among(key, QD_WORDS("height", "width", "shortest_edge", "longest_edge")))
            return qd_fail(err, QD_UNSUPPORTED, "quantd cannot resize by the processor's '%s'; " INSTEAD, key);
    }
    return QD_OK;
}

/* Only a class has defaults, and says what a bare size means. */
static qd_status check_nameless(const json_t *file, qd_error *err)
{
    bool lacks_size = does(file, "do_resize", true) && !json_is_object(member(file, "size"));
    bool lacks_moments = does(file, "do_normalize", true) && !(member(file, "image_mean") && member(file, "image_std"));
    if (lacks_size || lacks_moments)
        return qd_fail(err, QD_INVALID_CONFIG, "without an 'image_processor_type', a " QD_HUGGINGFACE_FILE " needs %s",
                       lacks_size ? "a 'size' with a 'height' and a 'width', or with a 'shortest_edge'"
                                  : "'image_mean' and 'image_std'");
    return QD_OK;
}

/* Translating. Each of these gives NULL if memory runs out. */

static json_t *without_nulls(json_t *size)
{
    if (!json_is_object(size))
        return json_incref(size);
    json_t *kept = json_object();
    const char *key;
    json_t *value;
    json_object_foreach(size, key, value) {
        if (!json_is_null(value))
            kept = qd_json_with_member(kept, key, json_incref(value));
    }
    return kept;
}

/* Old files have a bare number, and may have a limit beside it. */
static json_t *size_of(const processor *kind, const json_t *file)
{
    json_t *size = member(file, "size");
    if (size && !json_is_number(size))
        return without_nulls(size);
    double side = size ? json_number_value(size) : kind->side;
    if (does(file, "default_to_square", !kind->keeps_aspect))
        return json_pack("[f, f]", side, side);
    double longest =
        json_object_get(file, "max_size") ? json_number_value(member(file, "max_size")) : kind->longest_edge;
    if (longest > 0)
        return json_pack("{s:f, s:f}", "shortest_edge", side, "longest_edge", longest);
    return json_pack("{s:f}", "shortest_edge", side);
}

static json_t *crop_of(const processor *kind, const json_t *file)
{
    json_t *size = member(file, "crop_size");
    if (!does(file, "do_center_crop", kind->crop_side > 0 || (kind == &nameless && size)))
        return json_false();
    return size ? without_nulls(size) : json_integer(kind->crop_side);
}

static json_t *convnext_geometry(const processor *kind, const json_t *file, double side)
{
    if (side >= WARPING_SIDE)
        return json_pack("{s:[f, f], s:b}", "resize", side, side, "crop", false);
    double share = member(file, "crop_pct") ? json_number_value(member(file, "crop_pct")) : kind->crop_pct;
    int enlarged = share > 0 ? (int)QD_MIN(side / share, QD_MOST_SIDE) : 0;
    return json_pack("{s:i, s:f}", "resize", enlarged, "crop", side);
}

static json_t *geometry_of(const processor *kind, const json_t *file)
{
    json_t *size = does(file, "do_resize", true) ? size_of(kind, file) : json_false();
    double shortest_edge = json_number_value(json_object_get(size, "shortest_edge"));
    if (kind->crop_pct > 0 && shortest_edge > 0) {
        json_decref(size);
        return convnext_geometry(kind, file, shortest_edge);
    }
    return qd_json_with_member(qd_json_with_member(json_object(), "resize", size), "crop", crop_of(kind, file));
}

/* A processor flips the channels after it has normalised them, and quantd before. */
static json_t *per_channel(json_t *given, const double *usual, bool flips)
{
    json_t *list = given ? json_incref(given) : json_pack("[f, f, f]", usual[0], usual[1], usual[2]);
    if (!flips || !json_is_array(list))
        return list;
    json_t *flipped = json_array();
    for (size_t i = json_array_size(list); i-- > 0;)
        flipped = qd_json_appended(flipped, json_incref(json_array_get(list, i)));
    json_decref(list);
    return flipped;
}

static json_t *with_values(json_t *own, const processor *kind, const json_t *file)
{
    json_t *factor = member(file, "rescale_factor");
    if (does(file, "do_rescale", true))
        own = qd_json_with_member(own, "scale", factor ? json_incref(factor) : json_real(1.0 / UINT8_MAX));
    else
        own = qd_json_with_member(own, "scale", json_real(1));

    bool flips = does(file, "do_flip_channel_order", does(file, "do_flip_channels", kind->flips_channels));
    if (flips)
        own = qd_json_with_member(own, "channel_order", json_string("bgr"));
    if (!does(file, "do_normalize", !kind->skips_normalizing))
        return qd_json_with_member(qd_json_with_member(own, "mean", json_real(0)), "std", json_real(1));
    own = qd_json_with_member(own, "mean", per_channel(member(file, "image_mean"), kind->moments->mean, flips));
    return qd_json_with_member(own, "std", per_channel(member(file, "image_std"), kind->moments->std, flips));
}

qd_status qd_translate_huggingface_processor(json_t *json, json_t **own, qd_error *err)
{
    const processor *kind;
    QD_TRY(find_processor(json, &kind, err));
    QD_TRY(check_steps(kind, json, err));
    if (kind == &nameless)
        QD_TRY(check_nameless(json, err));
    const json_t *resample = member(json, "resample");
    json_int_t filter = resample ? json_integer_value(resample) : (json_int_t)kind->filter;
    if ((resample && !json_is_integer(resample)) || filter < 0 || filter >= QD_FILTER_COUNT)
        return qd_fail(err, QD_INVALID_CONFIG, "'resample' must be the number of a filter in Pillow, from 0 to %d",
                       QD_FILTER_COUNT - 1);

    *own = qd_json_with_member(geometry_of(kind, json), "filter", json_string(qd_filter_name((qd_filter)filter)));
    *own = qd_json_with_member(*own, "rounding", json_string("huggingface"));
    *own = with_values(*own, kind, json);
    return *own ? QD_OK : qd_fail_memory(err);
}
