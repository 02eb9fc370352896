/* The one thing that quantd wants of EXIF data. */
#ifndef QD_DATA_IMAGES_EXIF_H
#define QD_DATA_IMAGES_EXIF_H

#include <stddef.h>
#include <stdint.h>

/* `tiff` starts at the mark of its byte order. 0 if it gives no orientation or is malformed, since cameras and editors
 * write all sorts of things here, and the image is none the worse. */
int qd_exif_orientation(const uint8_t *tiff, size_t bytes);

#endif
