/* An image in memory, with 8 bits a sample. Turning or mirroring it only changes its steps. */
#ifndef QD_DATA_IMAGES_PICTURE_H
#define QD_DATA_IMAGES_PICTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    QD_GREY_CHANNELS = 1,
    QD_RGB_CHANNELS = 3,
    QD_MOST_SIDE = 1 << 20,
    QD_MOST_PIXELS = 1 << 28,
};

typedef struct qd_image_size {
    int height;
    int width;
} qd_image_size;

static inline bool qd_image_size_equal(qd_image_size a, qd_image_size b)
{
    return a.height == b.height && a.width == b.width;
}

typedef struct qd_picture {
    qd_image_size size;
    int channels;    /* QD_GREY_CHANNELS, or QD_RGB_CHANNELS for red, green and blue. */
    uint8_t *memory; /* Owned; NULL if only the size is known. */

    /* In bytes: where the top left pixel is, and the way to the one below and to the right of any. */
    ptrdiff_t corner;
    ptrdiff_t down;
    ptrdiff_t right;
} qd_picture;

/* A picture that lies row by row, with no memory yet. Fails with QD_INVALID_DATA if it is past the limits above. */
qd_status qd_picture_init(qd_picture *picture, qd_image_size size, int channels, qd_error *err);
void qd_picture_deinit(qd_picture *picture);

/* Gives it uninitialised pixels. */
qd_status qd_picture_allocate(qd_picture *picture, qd_error *err);

static inline uint8_t *qd_picture_at(const qd_picture *picture, int row, int column)
{
    return picture->memory + (picture->corner + row * picture->down + column * picture->right);
}

/* Sets it upright, given the EXIF orientation that it is stored in. One that is not from 2 to 8 changes nothing. */
void qd_picture_orient(qd_picture *picture, int orientation);

/* Keeps only the luma of ITU-R BT.601. */
void qd_picture_make_grey(qd_picture *picture);

#endif
