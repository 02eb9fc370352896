/* Statistics of a layer's input, for each of its channels. Values that are not finite count as 0. */
#ifndef QD_QUANT_CHANNELS_H
#define QD_QUANT_CHANNELS_H

#include <stddef.h>

typedef struct qd_channel {
    float low; /* The range holds 0. */
    float high;
    double sum;
    double energy;   /* The sum of squares. */
    float influence; /* The energy of the weights that read it: how much an error in it matters. Set by smoothing. */
} qd_channel;

typedef struct qd_channels {
    size_t count;
    double rows; /* How many values of each channel were seen. */
    qd_channel items[];
} qd_channels;

#endif
