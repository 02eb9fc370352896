/* A dataset that is a folder. A service gets it as a tar of its data files, so that is what its id is of, here too. */
#ifndef QD_CLI_DATA_FOLDER_H
#define QD_CLI_DATA_FOLDER_H

#include "archive/tar_view.h"
#include "base/digest.h"

/* Errors name the path. Deinit the tar even on failure. */
qd_status qd_data_folder_view(const char *path, qd_tar_view *tar, qd_error *err);

qd_status qd_data_folder_digest(const char *path, qd_digest *digest, qd_error *err);

#endif
