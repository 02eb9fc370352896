/* A tar of files that is never written out, but can be read at any offset. Zero one to start it. */
#ifndef QD_ARCHIVE_TAR_VIEW_H
#define QD_ARCHIVE_TAR_VIEW_H

#include "archive/region.h"
#include "base/arena.h"
#include "base/memory.h"

/* A header, or a member's contents. Zeros lie between them. */
typedef struct qd_tar_piece {
    uint64_t offset;
    qd_mapping contents;
    const char *path; /* If set, the contents are only a size, and are read from this file. */
} qd_tar_piece;

typedef struct qd_tar_view {
    QD_LIST(qd_tar_piece) pieces;
    qd_arena arena;
    uint64_t members_end;
} qd_tar_view;

void qd_tar_view_deinit(qd_tar_view *tar);

/* Appends a member, and takes a reference to its buffer. */
qd_status qd_tar_view_add(qd_tar_view *tar, const char *name, const qd_mapping *contents, qd_error *err);

/* Appends the file FOLDER/NAME, which is open only while it is read: a folder may have more than can be mapped. */
qd_status qd_tar_view_add_file(qd_tar_view *tar, const char *folder, const char *name, uint64_t bytes, qd_error *err);

uint64_t qd_tar_view_bytes(const qd_tar_view *tar);

/* What has been read does not stay resident. */
qd_status qd_tar_view_read(const qd_tar_view *tar, uint64_t offset, void *data, size_t bytes, qd_error *err);

#endif
