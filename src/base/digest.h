/* SHA-256 in lower-case hex: the id of every model and dataset. */
#ifndef QD_BASE_DIGEST_H
#define QD_BASE_DIGEST_H

#include <nettle/sha2.h>
#include <stddef.h>

#include "base/error.h"

typedef struct qd_digest {
    char hex[2 * SHA256_DIGEST_SIZE + 1];
} qd_digest;

/* A digest in the making. It owns nothing, so it may be dropped at any point. */
typedef struct qd_hasher {
    struct sha256_ctx state;
} qd_hasher;

void qd_hasher_init(qd_hasher *hasher);
void qd_hasher_update(qd_hasher *hasher, const void *data, size_t bytes);

/* Leaves the hasher as it was after qd_hasher_init. */
qd_digest qd_hasher_finish(qd_hasher *hasher);

qd_digest qd_digest_bytes(const void *data, size_t bytes);

/* Reads a regular file piece by piece. The error names the path. */
qd_status qd_digest_file(const char *path, qd_digest *digest, qd_error *err);

#endif
