/* Image files, recognised by their contents. Safe from any thread. */
#ifndef QD_DATA_IMAGES_DECODE_H
#define QD_DATA_IMAGES_DECODE_H

#include "archive/region.h"
#include "data/images/picture.h"

/* Whether a file that starts so is an image, even if in a format that quantd cannot decode. */
bool qd_is_image(const uint8_t *head, size_t bytes);

/* Whether the name ends as that of an image does. */
bool qd_is_image_name(const char *name);

/* Fails, naming the format, unless a file that starts so is a JPEG or a PNG. */
qd_status qd_image_check_format(const uint8_t *head, size_t bytes, qd_error *err);

/* Gives the picture upright, without alpha, and with the high bytes of 16-bit samples. Deinit it even on failure.
 * A file that is damaged, absurdly large or in another format is QD_INVALID_DATA. */
qd_status qd_image_decode(const qd_region *file, qd_picture *picture, qd_error *err);

/* The size that decoding would give, from the header alone, unless the file looks cut short. */
qd_status qd_image_measure(const qd_region *file, qd_image_size *size, qd_error *err);

#endif
