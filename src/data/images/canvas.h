/* The tensors of one feed, onto which images are drawn one by one. */
#ifndef QD_DATA_IMAGES_CANVAS_H
#define QD_DATA_IMAGES_CANVAS_H

#include "archive/region.h"
#include "data/images/recipe.h"

/* Zero one to start it, and set the recipe. */
typedef struct qd_canvas {
    const qd_recipe *recipe;
    qd_tensor inputs[QD_MOST_IMAGE_INPUTS]; /* In the model's order. */
    qd_image_size size;
} qd_canvas;

void qd_canvas_deinit(qd_canvas *canvas);

/* Gives the tensors their types and shapes for so many images, but no elements. `largest` has the greatest height and
 * width that the images come to. */
qd_status qd_canvas_lay_out(qd_canvas *canvas, size_t samples, qd_image_size largest, qd_error *err);

/* Gives them elements, all zero. */
qd_status qd_canvas_clear(qd_canvas *canvas, qd_error *err);

/* Decodes a file, and draws it as that sample. */
qd_status qd_canvas_draw(qd_canvas *canvas, size_t sample, const qd_region *file, qd_error *err);

#endif
