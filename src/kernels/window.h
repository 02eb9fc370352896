/* The geometry of a window that slides over channels-last images: convolution and pooling share it.
 * Fewer than three spatial axes are padded in front with axes of size 1. */
#ifndef QD_KERNELS_WINDOW_H
#define QD_KERNELS_WINDOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    QD_WINDOW_AXES = 3
};

typedef struct qd_window_axis {
    int64_t input;
    int64_t output;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    int64_t pad_after;
} qd_window_axis;

typedef struct qd_window {
    qd_window_axis axes[QD_WINDOW_AXES];
} qd_window;

size_t qd_window_taps(const qd_window *window);
size_t qd_window_input_pixels(const qd_window *window);
size_t qd_window_output_pixels(const qd_window *window);

/* Whether each output pixel reads just the input pixel of the same index. */
bool qd_window_is_pointwise(const qd_window *window);

/* Walks the output pixels of a batch of images in order, and knows which taps of each fall inside its image. */
typedef struct qd_window_cursor {
    const qd_window *window;
    int64_t image;
    struct qd_window_span {
        int64_t position; /* In the output. */
        int64_t origin;   /* The input position of tap 0; may be outside. */
        int64_t first_tap;
        int64_t end_tap; /* Equal to first_tap if no tap is inside. */
    } spans[QD_WINDOW_AXES];
} qd_window_cursor;

qd_window_cursor qd_window_seek(const qd_window *window, size_t output_pixel);
void qd_window_advance(qd_window_cursor *cursor);

/* The index, within the batch, of the input pixel under a tap that is inside. */
static inline size_t qd_window_pixel(const qd_window_cursor *cursor, int64_t z, int64_t y, int64_t x)
{
    const int64_t taps[QD_WINDOW_AXES] = {z, y, x};
    int64_t pixel = cursor->image;
    for (int i = 0; i < QD_WINDOW_AXES; i++) {
        const qd_window_axis *axis = &cursor->window->axes[i];
        pixel = pixel * axis->input + cursor->spans[i].origin + taps[i] * axis->dilation;
    }
    return (size_t)pixel;
}

/* The rows of a matrix that is never stored whole: one for each output pixel, with the channels under each tap. */
typedef struct qd_patches {
    const qd_window *window;
    const uint8_t *images; /* At the first channel that is taken. */
    size_t pixel_bytes;
    size_t taken_bytes; /* Of each pixel: all of it, or one group's channels. */
    uint8_t padding;    /* The byte that taps outside the image are filled with. */
} qd_patches;

void qd_patches_gather(const qd_patches *patches, size_t first_row, size_t rows, uint8_t *out, size_t stride_bytes);

#endif
