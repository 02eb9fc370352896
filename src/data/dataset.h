/* A dataset as a stream of feeds for one model: arrays of samples that are cut into batches, or a series of whole
 * feeds. It is a file, an archive or a folder. Memory does not grow with the number of samples, but for the files'
 * names. */
#ifndef QD_DATA_DATASET_H
#define QD_DATA_DATASET_H

#include "graph/graph.h"

typedef struct qd_dataset qd_dataset;

/* Checks that a file is a dataset in a format that quantd reads, and unpacks to no absurd size, with no model in mind.
 */
qd_status qd_dataset_check_file(const char *path, qd_error *err);

/* Zeroed, the defaults. What it points to must outlast the dataset. */
typedef struct qd_dataset_options {
    size_t batch_size;                      /* The samples in a feed; 0 means the model's fixed batch, else 1. */
    bool is_one_feed;                       /* Each array goes to its input whole, whatever its first axis means. */
    const struct qd_preprocess *preprocess; /* How images become tensors; or NULL. */
    bool needs_labels;                      /* A format that knows why it has none then fails. */
    void (*warn)(void *context, const char *warning); /* May be NULL, and may hear the same warning again. */
    void *warn_context;
} qd_dataset_options;

/* Opens a dataset, and checks that it has an array of a fitting type and shape for every input of `graph`, on which it
 * does not depend afterwards. Failures are QD_INVALID_DATA, and do not quote the path. Not thread-safe. */
qd_status qd_dataset_open(const char *path, const qd_graph *graph, const qd_dataset_options *options,
                          qd_dataset **dataset, qd_error *err);

void qd_dataset_destroy(qd_dataset *dataset);

/* At least 1. The last feed may be short if the model's batch is free. */
size_t qd_dataset_feed_count(const qd_dataset *dataset);

/* Samples at the end that are in no feed, because they do not fill the model's fixed batch. */
size_t qd_dataset_unused_samples(const qd_dataset *dataset);

/* The settings with which its images become tensors, all filled in; NULL if it has no images. */
const struct qd_preprocess *qd_dataset_preprocess(const qd_dataset *dataset);

typedef struct qd_feed {
    const qd_tensor *inputs; /* One for each input of the graph, in its order and of its types. */
    size_t first_sample;     /* Of a whole feed, its own index. */
    size_t samples;          /* Of a whole feed, the first axis if all inputs agree on it; else 1. */
    const char *name;        /* Of a whole feed's file; else NULL. */
    const qd_tensor *labels; /* Its part of the array 'labels', as that is typed; NULL if there is none. */
} qd_feed;

/* Reads a feed, which holds until the next read. Any order works, but a compressed file is quick only forwards. */
qd_status qd_dataset_read(qd_dataset *dataset, size_t index, qd_feed *feed, qd_error *err);

#endif
