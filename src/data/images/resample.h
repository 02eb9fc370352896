/* Resizing with the arithmetic of Pillow, which most vision models were trained with: a filter is stretched to cover
 * all the pixels that shrink into one, rows are done before columns, and each pass rounds to 8 bits. */
#ifndef QD_DATA_IMAGES_RESAMPLE_H
#define QD_DATA_IMAGES_RESAMPLE_H

#include "data/images/picture.h"

/* The numbers are Pillow's. */
typedef enum qd_filter {
    QD_FILTER_NEAREST,
    QD_FILTER_LANCZOS,
    QD_FILTER_BILINEAR,
    QD_FILTER_BICUBIC,
    QD_FILTER_BOX,
    QD_FILTER_HAMMING,
    QD_FILTER_COUNT
} qd_filter;

/* A part of a picture as it is after resizing. Where it reaches past an edge, it is black. */
typedef struct qd_image_window {
    qd_image_size resized;
    int top;
    int left;
    qd_image_size size;
} qd_image_window;

/* Computes only the window. Deinit the result even on failure. */
qd_status qd_resample(const qd_picture *source, qd_filter filter, const qd_image_window *window, qd_picture *result,
                      qd_error *err);

#endif
