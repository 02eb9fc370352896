/* Settings that have been fitted to a model: what its input fixes is filled in, and what contradicts it is refused. */
#ifndef QD_DATA_IMAGES_RECIPE_H
#define QD_DATA_IMAGES_RECIPE_H

#include "data/describe.h"
#include "data/images/preprocess.h"

enum {
    QD_PIXEL_LEVELS = 256,
    QD_MOST_IMAGE_INPUTS = 2, /* The pixels and a mask. */
};

typedef struct qd_image_input {
    size_t index; /* Among the model's inputs. */
    qd_dtype dtype;
    qd_image_size size; /* A side that the model leaves free is 0. */
} qd_image_input;

typedef struct qd_recipe {
    qd_preprocess settings; /* With nothing left open. */
    qd_image_input pixels;
    qd_description described; /* That input, for messages. */
    int channels;
    size_t fixed_batch; /* 0 if it is free. */

    /* A model with a `pixel_mask` takes images that are padded to one size, below and to the right. */
    bool has_mask;
    qd_image_input mask;

    /* For each channel, the element that each level becomes, in the input's type. */
    _Alignas(double) uint8_t elements[QD_RGB_CHANNELS][QD_PIXEL_LEVELS * sizeof(double)];
} qd_recipe;

/* A model that takes no images is QD_INVALID_DATA, and settings that do not fit it are QD_INVALID_CONFIG.
 * The recipe depends on neither afterwards. */
qd_status qd_recipe_init(qd_recipe *recipe, const qd_preprocess *settings, const qd_graph *graph, qd_error *err);

/* Fails if the model cannot take an image that has been resized and cropped to that size. */
qd_status qd_recipe_check_size(const qd_recipe *recipe, qd_image_size size, qd_error *err);

/* Where the layout has that letter; -1 if it has no such axis. */
int qd_recipe_axis(const qd_recipe *recipe, char letter);

#endif
