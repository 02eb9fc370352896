/* The blob store: the bytes of files, which never change. It knows nothing of what is wanted (see qd_blob_records).
 * Safe from any thread. A call may take as long as a transfer does, so none belongs on a loop's thread. */
#ifndef QD_STORE_BLOBS_H
#define QD_STORE_BLOBS_H

#include "store/path.h"
#include "store/types.h"

typedef struct qd_blobs qd_blobs;

/* A local file with a blob's bytes, to be read only. While it is open, no cache drops it from its path; if the blob is
 * removed, the descriptor still reads it. Zeroed, it is closed. */
typedef struct qd_fetched {
    qd_local_path path;
    int descriptor;
} qd_fetched;

void qd_fetched_close(qd_fetched *file);

typedef qd_status qd_blob_visitor(void *context, const qd_blob *blob, qd_error *err);

struct qd_blobs {
    /* Stores the scratch file `source`, which may be gone afterwards, in place of whatever is there. On QD_OK the blob
     * survives a loss of power. */
    qd_status (*put)(qd_blobs *blobs, const qd_blob *blob, const char *source, qd_error *err);

    /* QD_DAMAGED if the blob is missing, or its bytes do not have its id as their hash. */
    qd_status (*fetch)(qd_blobs *blobs, const qd_blob *blob, qd_fetched *file, qd_error *err);

    /* Visits the blobs in any order, until the visitor fails. */
    qd_status (*list)(qd_blobs *blobs, qd_blob_visitor *visit, void *context, qd_error *err);

    /* Succeeds if the blob is not there. */
    qd_status (*remove)(qd_blobs *blobs, const qd_blob *blob, qd_error *err);

    /* Fails if blobs could not be stored even with room for them. Cheap enough to be polled. */
    qd_status (*ping)(qd_blobs *blobs, qd_error *err);

    /* For a stop: from now on, calls that wait for a server soon fail with QD_UNAVAILABLE. NULL if there is no server.
     */
    void (*hang_up)(qd_blobs *blobs);
    void (*destroy)(qd_blobs *blobs);
};

/* Opens or creates a folder of blobs, on the file system of the scratch files. A newer format is QD_UNSUPPORTED. */
qd_status qd_folder_blobs_open(const char *folder, qd_blobs **blobs, qd_error *err);

/* Opens one that is there, and changes nothing in it. */
qd_status qd_folder_blobs_inspect(const char *folder, qd_blobs **blobs, qd_error *err);

/* Opens or begins a store at s3://BUCKET/PREFIX, with the variables of docs/s3.md. The bucket must be there. Copies are
 * cached in a folder, best on the file system of the scratch files. While the server is down, calls fail with
 * QD_UNAVAILABLE, most of them after trying for 20 seconds; what it refuses is QD_IO_ERROR. */
qd_status qd_s3_blobs_open(const char *url, const char *cache_folder, size_t cache_bytes, qd_blobs **blobs,
                           qd_error *err);

/* Opens one that is there, and changes nothing in it. It caches nothing, and so empties a cache that is in the folder.
 */
qd_status qd_s3_blobs_inspect(const char *url, const char *cache_folder, qd_blobs **blobs, qd_error *err);

#endif
