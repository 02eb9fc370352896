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

/* The steps of those two, for operators that size their output by another rule. */

/* Fails unless the list has at most `per_axis` values for each axis, none below `least` and none absurdly large. */
qd_status qd_window_check_list(const qd_node *node, const char *name, int64_t least, size_t per_axis, qd_error *err);

/* Whether 'auto_pad' is `mode`. */
bool qd_window_pads_as(const qd_node *node, const char *mode);

/* Element `index` of a list that must have `count` elements; it keeps `*value` if the list is absent. */
qd_status qd_window_setting(const qd_node *node, const char *name, size_t count, size_t index, int64_t *value,
                            qd_error *err);

/* Fills in all but the `output` of each axis, and the padding that depends on it. */
qd_status qd_window_read(const qd_node *node, const qd_shape *input, const int64_t *kernel, size_t kernel_rank,
                         qd_window *window, qd_error *err);

#endif
