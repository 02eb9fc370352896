/* Unpacking into a temporary file, which has no name and so goes with its descriptor. It is in $TMPDIR, or /tmp.
 * The caller closes `*unpacked`, even on failure. */
#ifndef QD_ARCHIVE_SPILL_H
#define QD_ARCHIVE_SPILL_H

#include "archive/zip.h"

qd_status qd_spill_gzip(const qd_region *file, qd_region *unpacked, qd_error *err);

/* A member that is not deflated is used where it lies, once its checksum has been tested. */
qd_status qd_spill_unless_stored(const qd_region *file, const qd_zip_member *member, qd_region *unpacked,
                                 qd_error *err);

/* For a file that somebody may change while it is mapped. */
qd_status qd_spill_copy(const qd_region *file, qd_region *copy, qd_error *err);

/* Refuses a small file that would fill the disk. */
qd_status qd_spill_check_growth(uint64_t packed_bytes, uint64_t unpacked_bytes, qd_error *err);

#endif
