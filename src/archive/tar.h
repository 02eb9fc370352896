/* Tar files: ustar, with the long names and large sizes of GNU and pax. A malformed one is QD_INVALID_DATA. */
#ifndef QD_ARCHIVE_TAR_H
#define QD_ARCHIVE_TAR_H

#include "archive/archive.h"
#include "base/file.h"

enum {
    QD_TAR_BLOCK_BYTES = 512
};

bool qd_tar_is_header(const uint8_t block[QD_TAR_BLOCK_BYTES]);

/* Appends the members of the archive's file to its list, with their names as they are stored. */
qd_status qd_tar_list(qd_archive *archive, qd_error *err);

/* The blocks that come before a member's contents, for a name of any length; NULL if memory is short. */
uint8_t *qd_tar_header(const char *name, uint64_t member_bytes, qd_arena *arena, size_t *bytes);

/* To write a member: begin it, append exactly `bytes` to the file, and end it. A name has under 100 bytes.
 * No time or owner is recorded, so the same contents give the same archive. */
void qd_tar_begin_member(qd_new_file *file, const char *name, uint64_t bytes);
void qd_tar_end_member(qd_new_file *file, uint64_t bytes);
void qd_tar_end(qd_new_file *file);

#endif
