/* The files in a tar, a gzipped tar, a zip or a folder, in any order. Nothing is ever written under a member's name.
 *
 * A tar's members are used where they lie. The others pass through a temporary file (spill.h), so memory does not grow
 * with the size of any. A malformed archive is QD_INVALID_DATA. Nothing here is thread-safe. */
#ifndef QD_ARCHIVE_ARCHIVE_H
#define QD_ARCHIVE_ARCHIVE_H

#include "archive/zip.h"

typedef enum qd_archive_kind {
    QD_NO_ARCHIVE,
    QD_ARCHIVE_TAR,
    QD_ARCHIVE_GZIP,
    QD_ARCHIVE_ZIP,
} qd_archive_kind;

typedef enum qd_member_kind {
    QD_MEMBER_FILE,
    QD_MEMBER_FOLDER,
    QD_MEMBER_LINK,
    QD_MEMBER_SPECIAL,
} qd_member_kind;

typedef struct qd_member {
    char *name;
    qd_member_kind kind;
    uint64_t bytes;
    uint64_t offset;             /* In a tar. */
    const qd_zip_member *zipped; /* In a zip; else NULL. */
} qd_member;

typedef struct qd_archive {
    qd_region file;
    char *folder; /* Its path, if it is one; else NULL. */
    qd_arena arena;
    /* Once it is open: only files, less the litter of archivers, under tidy names in natural order (2 before 10). */
    QD_LIST(qd_member) members;
} qd_archive;

/* By its first bytes. */
qd_archive_kind qd_archive_kind_of(const qd_region *file);

/* Opens an archive in which some file's name ends in `suffix`. It refuses one with a link, a name that leads out of
 * it, or a name twice. `*archive` is NULL if the file is no archive, or is a zip with no such file, since other formats
 * are zips too. A NULL suffix takes any archive. It does not keep `file`. */
qd_status qd_archive_open(const qd_region *file, const char *suffix, qd_archive **archive, qd_error *err);

/* Symbolic links are followed, and hidden files left out. */
qd_status qd_archive_open_folder(const char *path, qd_archive **archive, qd_error *err);

void qd_archive_destroy(qd_archive *archive);

/* By its tidy name; NULL if there is none. */
const qd_member *qd_archive_find(const qd_archive *archive, const char *name);

/* Only a member that is compressed is copied. The caller closes `*contents`, even on failure. */
qd_status qd_archive_extract(const qd_archive *archive, const qd_member *member, qd_region *contents, qd_error *err);

/* Reads the first bytes of a member, and unpacks no more. */
qd_status qd_archive_peek(const qd_archive *archive, const qd_member *member, void *data, size_t bytes, qd_error *err);

/* Whether macOS or Windows adds such a path to a folder, or to an archive of one. */
bool qd_is_litter(const char *name);

bool qd_has_suffix(const char *name, const char *suffix);

/* Drops a path's empty and "." parts, in place. False if it is absolute or has a ".." part. */
bool qd_tidy_path(char *path);

#endif
