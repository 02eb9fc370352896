/* A folder on the disk, listed as an archive is. */
#ifndef QD_ARCHIVE_FOLDER_H
#define QD_ARCHIVE_FOLDER_H

#include "archive/archive.h"

/* Appends the files at any depth of the archive's folder to its list, but for hidden ones. Links are followed. */
qd_status qd_folder_list(qd_archive *archive, qd_error *err);

#endif
