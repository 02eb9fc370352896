/* What the nodes between layers can do with 8-bit codes. */
#ifndef QD_QUANT_CARRIERS_H
#define QD_QUANT_CARRIERS_H

#include "graph/graph.h"

typedef enum qd_carrier {
    QD_CARRIES_NOTHING,
    QD_CARRIES_SAME_CODES, /* It moves or picks the elements of its first input. */
    QD_CARRIES_NEW_CODES,  /* It averages or joins its inputs, and the result has a range of its own. */
    QD_CARRIES_FUNCTION,   /* It can be part of an activation function. */
    QD_CARRIES_SUMS,       /* Likewise, and it can add two tensors of codes... */
    QD_CARRIES_PRODUCTS,   /* ...or multiply them. */
} qd_carrier;

qd_carrier qd_carrier_of(const qd_node *node);

/* Relu or Clip. Accepts NULL. */
bool qd_is_clamp(const qd_node *node);

/* Whether elements of its inputs appear, as they are, in its outputs. */
bool qd_passes_elements(const qd_node *node);

/* Whether an image goes through it and stays one. */
bool qd_keeps_channels(const qd_node *node);

bool qd_reads_shapes_only(const qd_node *node);

/* ONNX Runtime's quantized AveragePool does not load with `dilations`, and averages the edges wrongly in ceil_mode. */
bool qd_is_fragile_pool(const qd_node *node);

/* Whether it gives the elements of its first input, in their order. Accepts NULL. */
bool qd_only_reshapes(const qd_node *node);

/* Whether it leaves one mean for each channel of an image. */
bool qd_averages_space(const qd_node *node);

/* Whether multiplying each channel of its first input, an image, by a positive number does the same to its output. */
bool qd_passes_channel_scales(const qd_node *node);

#endif
