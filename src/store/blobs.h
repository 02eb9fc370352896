/* The blob store: the bytes of files, kept under their ids and never changed. Safe from any thread. */
#ifndef QD_STORE_BLOBS_H
#define QD_STORE_BLOBS_H

#include "store/path.h"
#include "store/types.h"

typedef struct qd_blobs qd_blobs;

struct qd_blobs {
    /* Stores the scratch file `source`, which may be gone afterwards. On QD_OK the blob survives a loss of power. */
    qd_status (*put)(qd_blobs *blobs, qd_file_kind kind, const qd_id *id, const char *source, qd_error *err);

    /* Gives a local file with the blob's bytes, to be read only. Once open, it stays readable if the blob is removed.
     */
    qd_status (*fetch)(qd_blobs *blobs, qd_file_kind kind, const qd_id *id, qd_local_path *path, qd_error *err);

    /* Succeeds if the blob is not there. */
    qd_status (*remove)(qd_blobs *blobs, qd_file_kind kind, const qd_id *id, qd_error *err);

    /* Fails if blobs could not be stored even with room for them. Cheap enough to be polled. */
    qd_status (*ping)(qd_blobs *blobs, qd_error *err);
    void (*destroy)(qd_blobs *blobs);
};

/* Opens or creates a folder of blobs, on the file system of the scratch files. A newer format is QD_UNSUPPORTED. */
qd_status qd_folder_blobs_open(const char *folder, qd_blobs **blobs, qd_error *err);

#endif
