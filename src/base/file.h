/* Writing files and folders. Every error names the path; a full disk is QD_DISK_FULL. */
#ifndef QD_BASE_FILE_H
#define QD_BASE_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/error.h"

typedef enum qd_durability {
    QD_NO_SYNC,
    QD_SYNC, /* The bytes and the name are on the disk before the call returns. */
} qd_durability;

/* A file that is written under a temporary name, so that its path holds either the old bytes or all the new ones.
 * What cannot be replaced (a pipe, a device, /dev/stdout) is written directly. */
typedef struct qd_new_file {
    FILE *stream;
    int failure; /* The errno of the first append that failed. */
    char path[PATH_MAX];
    char temporary[PATH_MAX]; /* Empty if the path is written directly. */
} qd_new_file;

/* On success, the caller ends the file with either qd_file_commit or qd_file_abandon. */
qd_status qd_file_begin(qd_new_file *file, const char *path, qd_error *err);

/* Buffered. A failure is kept for qd_file_commit to report. */
void qd_file_append(qd_new_file *file, const void *data, size_t bytes);

/* Reports such a failure now, or lets the temporary file be read back. A file that is zeroed passes. */
qd_status qd_file_flush(qd_new_file *file, qd_error *err);

/* Ends the file, and leaves nothing behind if that fails. */
qd_status qd_file_commit(qd_new_file *file, qd_durability durability, qd_error *err);

/* Does nothing to a file that is zeroed or has ended. */
void qd_file_abandon(qd_new_file *file);

/* All three steps at once. */
qd_status qd_file_write(const char *path, const void *data, size_t bytes, qd_durability durability, qd_error *err);

/* Fails if qd_file_begin would, but changes nothing: for use before long work. */
qd_status qd_file_check_writable(const char *path, qd_error *err);

/* Builds a path, or fails if it is empty or too long. */
qd_status qd_path_format(char path[PATH_MAX], qd_error *err, const char *format, ...) QD_PRINTF(3, 4);

bool qd_is_folder(const char *path);

/* Whether qd_file_begin would write the path directly. */
bool qd_is_stream(const char *path);

/* Whether both paths lead to one existing file. */
bool qd_file_same(const char *path, const char *other);

/* Writes through interruptions and short writes. On false, errno has the cause. */
bool qd_write_all(int descriptor, const void *data, size_t bytes);

/* Makes a folder and those above it, unless they are there. */
qd_status qd_make_folders(const char *path, qd_error *err);

/* Puts a file's bytes on the disk. */
qd_status qd_sync_file(const char *path, qd_error *err);

/* Puts on the disk the folder that holds `path`, so that a name made or changed in it lasts. */
qd_status qd_sync_parent(const char *path, qd_error *err);

#endif
