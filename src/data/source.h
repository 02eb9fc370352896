/* A file as named arrays whose elements are read by the range: all that a dataset needs to know of a format.
 * A new format is one file that defines a qd_format, and a line in source.c. */
#ifndef QD_DATA_SOURCE_H
#define QD_DATA_SOURCE_H

#include "archive/region.h"
#include "base/arena.h"
#include "graph/tensor.h"

typedef struct qd_array {
    const char *name; /* Unique in its source. */
    qd_dtype dtype;
    qd_shape shape;
} qd_array;

typedef struct qd_source {
    const struct qd_format *format;
    qd_region file;
    qd_arena arena;

    /* Set by the format's `open`. */
    qd_array *arrays;
    size_t array_count;
    void *state;
} qd_source;

typedef struct qd_format {
    const char *magic; /* What its files start with. */

    /* Lists the arrays, and checks that the file is large enough to hold them. It reads no elements. */
    qd_status (*open)(qd_source *source, qd_error *err);

    /* Reads `count` elements from element `first` on, in the array's own type and this machine's byte order. */
    qd_status (*read)(qd_source *source, size_t array, size_t first, size_t count, void *elements, qd_error *err);

    /* Releases what is not in the arena. It is called even if `open` failed. */
    void (*close)(qd_source *source);
} qd_format;

/* Picks the format by the file's contents. A malformed file is QD_INVALID_DATA. Not thread-safe.
 * It takes over `*file`, even on failure, and leaves QD_NO_REGION there. */
qd_status qd_source_open(qd_region *file, qd_source **source, qd_error *err);
void qd_source_destroy(qd_source *source);

/* NULL if there is none. */
const qd_array *qd_source_find(const qd_source *source, const char *name);

/* As the format's `read`, but converted to `dtype`; fails if that harms a value (data/cast.h).
 * If `elements` is NULL it only checks. */
qd_status qd_source_read(qd_source *source, const qd_array *array, size_t first, size_t count, qd_dtype dtype,
                         void *elements, qd_error *err);

#endif
