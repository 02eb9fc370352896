/* A collection of JPEG and PNG files as a dataset. Their headers are read when it is opened, and their pixels one image
 * at a time. Since images may differ in size, it gives whole feeds. */
#ifndef QD_DATA_IMAGES_IMAGES_H
#define QD_DATA_IMAGES_IMAGES_H

#include "data/source.h"

extern const qd_format qd_format_images;

#endif
