/* The files of a folder, a tar, a gzipped tar or a zip, as one list. Nothing here is thread-safe. */
#ifndef QD_DATA_COLLECTION_H
#define QD_DATA_COLLECTION_H

#include "archive/archive.h"

#define QD_NESTED_ARCHIVE "it is an archive within a folder or another archive; unpack it, or give it alone"

enum {
    QD_HEAD_BYTES = 4096
};

/* What a file is recognised by. */
typedef struct qd_head {
    uint8_t data[QD_HEAD_BYTES + 1]; /* Zeros follow the first `bytes`. */
    size_t bytes;
    uint64_t file_bytes;
    const char *name; /* In its collection; empty for a file on its own, since an upload has no name. */
} qd_head;

qd_status qd_head_read(const qd_region *file, qd_head *head, qd_error *err);
bool qd_head_starts_with(const qd_head *head, const char *magic);

typedef struct qd_collection {
    qd_archive *archive;
    /* At least one, by their paths in natural order. Hidden files, a README, a licence, models and what macOS and
     * Windows add are left out. */
    const qd_member *members;
    size_t count;
    size_t top_bytes; /* The folders that all paths start with, as the length of "data/train/". */
} qd_collection;

/* Symbolic links in the folder are followed. */
qd_status qd_collection_open_folder(const char *path, qd_collection **collection, qd_error *err);

/* The file must be an archive (qd_archive_kind_of), and is not kept. */
qd_status qd_collection_open_archive(const qd_region *file, qd_collection **collection, qd_error *err);

void qd_collection_destroy(qd_collection *collection);

/* Unpacks no more of the member than its head. */
qd_status qd_collection_head(const qd_collection *collection, const qd_member *member, qd_head *head, qd_error *err);

/* The caller closes `*contents`, even on failure. Errors do not name the member. */
qd_status qd_collection_extract(const qd_collection *collection, const qd_member *member, qd_region *contents,
                                qd_error *err);

/* What follows a path's last slash. */
const char *qd_base_name(const char *path);

/* From the last dot of that on; empty if it has none. */
const char *qd_suffix_of(const char *path);

/* The length of the folders, within the first `bytes` of a path, that another path starts with too. */
size_t qd_shared_folder_bytes(const char *path, size_t bytes, const char *other);

#endif
