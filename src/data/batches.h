/* The arrays of a source, bound to a model's inputs and cut into feeds. dataset.h has the rules. */
#ifndef QD_DATA_BATCHES_H
#define QD_DATA_BATCHES_H

#include "data/source.h"

typedef struct qd_batches qd_batches;

typedef struct qd_batching {
    const qd_graph *graph;
    size_t batch_size;
    bool whole; /* Each array goes to its input whole, as one feed. */
} qd_batching;

/* It borrows the source's arrays. */
qd_status qd_batches_create(qd_source *source, const qd_batching *asked, qd_batches **batches, qd_error *err);
void qd_batches_destroy(qd_batches *batches);

size_t qd_batches_feed_count(const qd_batches *batches);
size_t qd_batches_unused_samples(const qd_batches *batches);
qd_status qd_batches_read(qd_batches *batches, size_t index, qd_feed *feed, qd_error *err);

#endif
