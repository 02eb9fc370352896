/* Normalisations. */
#define QD_NORM_FAMILIES(X) X(normalize)
