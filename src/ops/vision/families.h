/* Pooling, sampling and detection. */
#define QD_VISION_FAMILIES(X) X(pool) X(pool_codes) X(resize)
