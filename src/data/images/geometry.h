/* Which part of an image, at which size, the settings ask for. Sizes and offsets are rounded exactly as torchvision or
 * Hugging Face round them, since a shift by one pixel changes every value of a tensor. */
#ifndef QD_DATA_IMAGES_GEOMETRY_H
#define QD_DATA_IMAGES_GEOMETRY_H

#include "data/images/preprocess.h"

/* Fails with QD_INVALID_DATA if the image is so long and thin that it resizes to nothing, or past all limits. */
qd_status qd_choose_window(const qd_preprocess *settings, qd_image_size source, qd_image_window *window, qd_error *err);

#endif
