/* Sliding a pool's kernel over channels-last images. */
#ifndef QD_OPS_VISION_POOLING_H
#define QD_OPS_VISION_POOLING_H

#include "ops/nn/window_shape.h"
#include "ops/op.h"
#include "ops/vision/pool_kernels.h"

#define QD_POOL_ATTRIBUTES QD_WINDOW_ATTRIBUTES " kernel_shape:ints! ceil_mode:int"

typedef struct qd_pooling {
    qd_window window;
    size_t channels;
    bool counts_padding;
    qd_pool_kernel *kernel; /* The operator sets this, and what the kernel needs of `box` beyond its geometry. */
    qd_pool_box box;
} qd_pooling;

/* A node without 'kernel_shape' pools whole images, which may have any number of axes. */
qd_status qd_pooling_infer(const qd_node *node, const qd_shape *input, qd_pooling *pool, qd_shape *output,
                           qd_error *err);

void qd_pooling_run(const qd_pooling *pool, qd_threads *threads, const qd_tensor *x, const qd_tensor *y);

#endif
