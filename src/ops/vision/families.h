/* Pooling, sampling and detection. */
/* clang-format off */
#define QD_VISION_FAMILIES(X) \
    X(col2im) X(deform_conv) X(grid) X(nms) X(place) X(pool) X(pool_codes) X(resize) X(roi_align) X(roi_pool)
/* clang-format on */
