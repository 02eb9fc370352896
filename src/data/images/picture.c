#include "data/images/picture.h"

#include "base/memory.h"
#include "base/numbers.h"

/* The shares of the colours in luma, in units of 2^-16. */
enum {
    LUMA_BITS = 16,
    RED_SHARE = 19595,
    GREEN_SHARE = 38470,
    BLUE_SHARE = 7471,
};

/* What each EXIF orientation takes, in this order. */
static const struct {
    bool transposes;
    bool flips_rows;
    bool flips_columns;
} remedies[] = {
    [2] = {.flips_columns = true},
    [3] = {.flips_rows = true, .flips_columns = true},
    [4] = {.flips_rows = true},
    [5] = {.transposes = true},
    [6] = {.transposes = true, .flips_columns = true},
    [7] = {.transposes = true, .flips_rows = true, .flips_columns = true},
    [8] = {.transposes = true, .flips_rows = true},
};

qd_status qd_picture_init(qd_picture *picture, qd_image_size size, int channels, qd_error *err)
{
    if (QD_MAX(size.height, size.width) > QD_MOST_SIDE || (int64_t)size.height * size.width > QD_MOST_PIXELS)
        return qd_fail(err, QD_INVALID_DATA,
                       "%d x %d pixels are too many: quantd takes %d in all, and %d a side; make it smaller",
                       size.height, size.width, QD_MOST_PIXELS, QD_MOST_SIDE);
    *picture = (qd_picture){size, channels, .down = (ptrdiff_t)size.width * channels, .right = channels};
    return QD_OK;
}

void qd_picture_deinit(qd_picture *picture)
{
    qd_free(picture->memory);
    *picture = (qd_picture){0};
}

qd_status qd_picture_allocate(qd_picture *picture, qd_error *err)
{
    picture->memory = qd_alloc((size_t)picture->size.height * (size_t)picture->size.width, (size_t)picture->channels);
    return picture->memory ? QD_OK : qd_fail_memory(err);
}

static void transpose(qd_picture *picture)
{
    ptrdiff_t down = picture->down;
    picture->down = picture->right;
    picture->right = down;
    picture->size = (qd_image_size){picture->size.width, picture->size.height};
}

static void flip(ptrdiff_t *corner, ptrdiff_t *step, int count)
{
    *corner += (count - 1) * *step;
    *step = -*step;
}

void qd_picture_orient(qd_picture *picture, int orientation)
{
    if (orientation < 0 || orientation >= (int)QD_COUNT(remedies))
        return;
    if (remedies[orientation].transposes)
        transpose(picture);
    if (remedies[orientation].flips_rows)
        flip(&picture->corner, &picture->down, picture->size.height);
    if (remedies[orientation].flips_columns)
        flip(&picture->corner, &picture->right, picture->size.width);
}

void qd_picture_make_grey(qd_picture *picture)
{
    if (picture->channels == QD_GREY_CHANNELS)
        return;
    /* The luma takes the place of red, so the steps hold. */
    size_t pixels = (size_t)picture->size.height * (size_t)picture->size.width;
    for (uint8_t *pixel = picture->memory; pixel < picture->memory + pixels * QD_RGB_CHANNELS;
         pixel += QD_RGB_CHANNELS) {
        int luma = RED_SHARE * pixel[0] + GREEN_SHARE * pixel[1] + BLUE_SHARE * pixel[2];
        pixel[0] = (uint8_t)((luma + (1 << (LUMA_BITS - 1))) >> LUMA_BITS);
    }
    picture->channels = QD_GREY_CHANNELS;
}
