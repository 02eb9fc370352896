/* From the attributes that convolution and pooling share to a window. */
#ifndef QD_OPS_NN_WINDOW_SHAPE_H
#define QD_OPS_NN_WINDOW_SHAPE_H

#include "graph/graph.h"
#include "kernels/window.h"

#define QD_WINDOW_ATTRIBUTES "auto_pad:string dilations:ints pads:ints strides:ints"

/* An operator's `check`. */
qd_status qd_window_check(const qd_node *node, qd_error *err);

/* `input` and `*output` are channels-last; the output has as many channels as the input. */
qd_status qd_window_infer(const qd_node *node, const qd_shape *input, const int64_t *kernel, size_t kernel_rank,
                          qd_window *window, qd_shape *output, qd_error *err);

#endif
