/* A file, or a collection of files, as named arrays whose elements are read by the range: all that a dataset needs to
 * know of a format. A new format is one file that defines a qd_format, and a line in formats.c. */
#ifndef QD_DATA_SOURCE_H
#define QD_DATA_SOURCE_H

#include "base/arena.h"
#include "data/collection.h"
#include "data/dataset.h"

#define QD_LABELS "labels"

/* What a format is told. It lasts as long as the source. */
typedef struct qd_reading {
    const qd_graph *model; /* Only its ports are there. NULL when a file is checked with no model in mind. */
    qd_dataset_options options;
} qd_reading;

typedef struct qd_array {
    const char *name; /* Unique in its source. */
    qd_dtype dtype;   /* QD_UNTYPED if it holds no plain numbers, which matters only if an input needs it. */
    qd_shape shape;   /* It has passed qd_shape_check. */
} qd_array;

/* Of columns, or of an object's members. */
typedef struct qd_field_names {
    const char *const *items;
    size_t count;
} qd_field_names;

typedef struct qd_source {
    const struct qd_format *format;
    const qd_reading *reading;
    qd_region file;            /* Of a file's format; else QD_NO_REGION. */
    qd_collection *collection; /* Of a collection's format; else NULL. */
    qd_arena arena;

    /* Set by the format's `open`. The arrays hold all samples, along their first axes. */
    qd_array *arrays;
    size_t array_count;
    void *state;
    const struct qd_preprocess *preprocess; /* Only of images. */
    qd_field_names features; /* What a text calls the numbers that make up a sample of a lone input, in that order. */

    /* Where samples differ in shape, `open` sets a count instead, and `turn` sets the arrays of one whole feed. */
    size_t feed_count;
    size_t feed_samples;   /* Set by a `turn` that knows better than the first axis does. */
    const char *feed_name; /* For messages, so `turn` sets it first. It may be NULL, and lasts until the next turn. */
    bool may_hold_all_samples; /* Its only feed is to be cut into batches, if that fits the model. */
} qd_source;

typedef struct qd_format {
    /* Whether a file is in this format. NULL for a collection's, which formats.c chooses by all its files. */
    bool (*recognises)(const qd_head *head);

    /* Lists the arrays, and checks that the file holds them. */
    qd_status (*open)(qd_source *source, qd_error *err);

    /* Only for a format that may set `feed_count`. Feeds are asked for in any order, but mostly forwards. */
    qd_status (*turn)(qd_source *source, size_t feed, qd_error *err);

    /* Reads `count` elements from element `first` on, in the array's own type and this machine's byte order.
     * The range may be empty, and need not start or end with a sample. */
    qd_status (*read)(qd_source *source, size_t array, size_t first, size_t count, void *elements, qd_error *err);

    /* Releases what is not in the arena. It is called even if `open` failed, and may be NULL. */
    void (*close)(qd_source *source);
} qd_format;

/* Opens a file, or the files of a folder or archive, in the format that the contents show. A malformed one is
 * QD_INVALID_DATA. A source is not thread-safe. */
qd_status qd_source_open(const char *path, const qd_reading *reading, qd_source **source, qd_error *err);

/* Likewise for one file of a collection, which must outlast the source. */
qd_status qd_source_open_member(const qd_collection *collection, const qd_member *member, const qd_reading *reading,
                                qd_source **source, qd_error *err);

void qd_source_destroy(qd_source *source);

/* Calls the format's `turn`. */
qd_status qd_source_turn(qd_source *source, size_t feed, qd_error *err);

/* NULL if there is none. */
const qd_array *qd_source_find(const qd_source *source, const char *name);

/* The array of that name or, for a model with one input, the only one that could be meant; else NULL. */
const qd_array *qd_source_find_input(const qd_source *source, const qd_port *port);

/* As the format's `read`, but converted to `dtype`; fails if that harms a value (data/cast.h).
 * If `elements` is NULL it only checks. */
qd_status qd_source_read(qd_source *source, const qd_array *array, size_t first, size_t count, qd_dtype dtype,
                         void *elements, qd_error *err);

/* For the `open` of a format whose files hold one array. It borrows the name, which may be empty. */
qd_status qd_source_set_lone_array(qd_source *source, const char *name, qd_dtype dtype, const qd_shape *shape,
                                   qd_error *err);

/* Adds a warning to the job's report, at any time. The report says which dataset it is about, and drops repeats. */
void qd_reading_warn(const qd_reading *reading, const char *format, ...) QD_PRINTF(2, 3);

#endif
