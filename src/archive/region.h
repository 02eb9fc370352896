/* A range of an open file: a whole file, or a member of an archive. It is read, not mapped, so that a large one never
 * counts as resident. */
#ifndef QD_ARCHIVE_REGION_H
#define QD_ARCHIVE_REGION_H

#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

typedef struct qd_region {
    int descriptor; /* -1 if there is no file. */
    uint64_t offset;
    uint64_t bytes;
} qd_region;

#define QD_NO_REGION ((qd_region){.descriptor = -1})

/* The whole of a regular file; any other is QD_INVALID_DATA. Close the region even on failure.
 * Errors call the file `label`. */
qd_status qd_region_open(const char *path, const char *label, qd_region *region, qd_error *err);
void qd_region_close(qd_region *region);

/* A range of a region, with a descriptor of its own. Close it even on failure. */
qd_status qd_region_share(const qd_region *region, uint64_t offset, uint64_t bytes, qd_region *part, qd_error *err);

/* Reads exactly `bytes`; a range past the region's end is QD_INVALID_DATA. */
qd_status qd_region_read(const qd_region *region, uint64_t offset, void *data, size_t bytes, qd_error *err);

/* A region in memory. The buffer, which may start before it, holds the reference and outlasts the descriptor. */
typedef struct qd_mapping {
    qd_buffer *buffer;
    uint8_t *data;
    size_t bytes;
} qd_mapping;

qd_status qd_region_map(const qd_region *region, qd_mapping *mapping, qd_error *err);

#endif
