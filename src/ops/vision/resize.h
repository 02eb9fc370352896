/* The two ways in which Resize computes. In both, the output is not empty, and differs from the input on some axis. */
#ifndef QD_OPS_VISION_RESIZE_H
#define QD_OPS_VISION_RESIZE_H

#include "ops/vision/resampling.h"

/* The mode "nearest", for any type. */
size_t qd_resize_nearest_scratch_bytes(const qd_resampling *plan);
void qd_resize_nearest(const qd_resampling *plan, const qd_call *call);

/* The modes "linear" and "cubic", for floats and integers of up to 32 bits. */
size_t qd_resize_filter_scratch_bytes(const qd_resampling *plan, const qd_call *call);
void qd_resize_filter(const qd_resampling *plan, const qd_call *call);

#endif
