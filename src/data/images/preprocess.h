/* The settings that say how an image becomes a tensor, to and from JSON. docs/images.md defines them. */
#ifndef QD_DATA_IMAGES_PREPROCESS_H
#define QD_DATA_IMAGES_PREPROCESS_H

#include <jansson.h>

#include "data/images/resample.h"

typedef enum qd_channel_order {
    QD_ORDER_AUTO,
    QD_ORDER_RGB,
    QD_ORDER_BGR,
    QD_ORDER_GREY,
} qd_channel_order;

typedef enum qd_image_layout {
    QD_IMAGE_AUTO,
    QD_IMAGE_NCHW,
    QD_IMAGE_NHWC,
    QD_IMAGE_CHW,
    QD_IMAGE_HWC,
    QD_IMAGE_NHW,
} qd_image_layout;

/* Either both sides, or the shortest edge and perhaps a limit on the longest. What does not apply is 0. */
typedef struct qd_sizing {
    bool is_given; /* Even as `false`, which turns the step off. */
    qd_image_size exact;
    int shortest_edge;
    int longest_edge;
} qd_sizing;

typedef struct qd_per_channel {
    int count; /* 0 if it is not given, and 1 if it is the same for all channels. */
    double values[QD_RGB_CHANNELS];
} qd_per_channel;

typedef struct qd_preprocess {
    qd_sizing resize;
    qd_filter filter;
    qd_sizing crop;
    bool rounds_as_huggingface;
    double scale; /* 0 if it is not given. */
    qd_per_channel mean;
    qd_per_channel std;
    qd_channel_order order;
    qd_image_layout layout;

    /* What was filled in for want of any hint. It is written out too, so that the job that is run from it warns. */
    bool assumes_size;
    bool assumes_moments;
} qd_preprocess;

/* Takes quantd's own settings, a Hugging Face preprocessor_config.json, or NULL for none.
 * Failures are QD_INVALID_CONFIG, or QD_UNSUPPORTED for a step that quantd cannot do. */
qd_status qd_preprocess_read(qd_preprocess *settings, json_t *json, qd_error *err);

/* Of settings that have been fitted to a model (recipe.h). NULL if memory runs out. */
json_t *qd_preprocess_to_json(const qd_preprocess *settings);

const char *qd_filter_name(qd_filter which);
const char *qd_channel_order_name(qd_channel_order which);

/* A letter for each axis: "nchw". */
const char *qd_image_layout_name(qd_image_layout which);

#endif
