/* The rows of a layout end to end, as arrays of all samples: shards, or a file for each sample. */
#ifndef QD_DATA_JOINED_H
#define QD_DATA_JOINED_H

#include "data/layout.h"

typedef struct qd_joined {
    qd_array *arrays; /* For the model's inputs, in its order, and then any labels. */
    size_t array_count;
    size_t *starts;      /* Each row's first sample, and last the number of samples. */
    bool rows_fit_model; /* Whether each could also be fed whole. */
} qd_joined;

/* Opens every file. `*joined` is NULL if the rows cannot be joined: their samples differ in shape, or the first axis of
 * an input is no batch. The layout must have a model. */
qd_status qd_join(qd_layout *layout, qd_arena *arena, qd_joined **joined, qd_error *err);

/* As a qd_format's `read`. */
qd_status qd_joined_read(const qd_joined *joined, qd_layout *layout, size_t array, size_t first, size_t count,
                         void *elements, qd_error *err);

#endif
