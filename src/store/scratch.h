/* Files on their way into the store. They lie in a scratch folder, which is cleared at each start. */
#ifndef QD_STORE_SCRATCH_H
#define QD_STORE_SCRATCH_H

#include "base/digest.h"
#include "store/path.h"
#include "store/types.h"

/* Makes the folder, and removes what an earlier process left there. */
qd_status qd_scratch_clear(const qd_local_path *scratch, qd_error *err);

/* A new, empty folder in it. The caller removes it with qd_local_path_remove. */
qd_status qd_scratch_make_folder(const qd_local_path *scratch, qd_local_path *folder, qd_error *err);

/* QD_DISK_FULL if a file of that size could only fill the disk, to the cost of the running jobs. */
qd_status qd_scratch_check_room(const qd_local_path *scratch, uint64_t bytes, qd_error *err);

/* A whole file in the scratch folder. */
typedef struct qd_staged_file {
    qd_file_record record; /* Its kind, id and size. */
    qd_local_path path;
    qd_blob blob; /* Has a sequence number if an unfinished delivery has moved the bytes there. */
} qd_staged_file;

/* A staged file that is written, and hashed, piece by piece. */
typedef struct qd_upload {
    qd_staged_file file;
    qd_hasher hasher;
    int descriptor;
} qd_upload;

qd_status qd_upload_create(const qd_local_path *scratch, qd_file_kind kind, qd_upload **upload, qd_error *err);
qd_status qd_upload_append(qd_upload *upload, const void *data, size_t bytes, qd_error *err);

/* Gives the file its id. Call it once, after the last piece. */
void qd_upload_finish(qd_upload *upload);

/* Removes the file, unless the store has taken it. */
void qd_upload_destroy(qd_upload *upload);

#endif
