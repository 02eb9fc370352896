/* Places in this machine's file system. */
#ifndef QD_STORE_PATH_H
#define QD_STORE_PATH_H

#include <limits.h>

#include "base/error.h"

typedef struct qd_local_path {
    char text[PATH_MAX];
} qd_local_path;

/* FOLDER/NAME. If that is too long, the path is left empty. */
qd_status qd_local_path_join(qd_local_path *path, const char *folder, const char *name, qd_error *err);

/* Fails unless it is a folder that takes new files, given the room. It writes nothing. */
qd_status qd_local_path_check_writable(const qd_local_path *folder, qd_error *err);

/* Removes a file, or a folder and all in it, as far as it can, and empties the path. Links are not followed. */
void qd_local_path_remove(qd_local_path *path);

#endif
