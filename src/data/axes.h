/* How an array's axes are read as those of a model's input. */
#ifndef QD_DATA_AXES_H
#define QD_DATA_AXES_H

#include "data/source.h"

typedef enum qd_portion {
    QD_ALL_SAMPLES,  /* Along its first axis, which need not be as long as a fixed batch. */
    QD_SOME_SAMPLES, /* Likewise, but it is one file of many, so it may well be a single sample. */
    QD_ONE_FEED,
} qd_portion;

/* Gives the array's shape, with an axis of size 1 added if it lacks one. An array of samples may also keep one axis
 * more than the input has: it is then a stack of whole feeds. Fails if no reading fits, or several do. */
qd_status qd_fit_axes(const qd_array *array, const qd_port *port, qd_portion portion, qd_shape *shape, qd_error *err);

/* Whether that is so of every input. A guess from their names, for data that could be cut into samples or fed whole. */
bool qd_first_axes_are_batches(const qd_graph *model);

/* The shape must have fewer than QD_MAX_RANK axes. */
qd_shape qd_shape_with_axis(const qd_shape *shape, int axis);

#endif
