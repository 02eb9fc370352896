/* Normalisations and losses. */
#define QD_NORM_FAMILIES(X) X(normalize) X(batch_norm) X(fused_norm) X(local_response) X(loss)
