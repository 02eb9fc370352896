#include "base/digest.h"

#include <nettle/base16.h>

#include "base/buffer.h"
#include "base/numbers.h"

enum {
    PIECE_BYTES = 1 << 20
};

void qd_hasher_init(qd_hasher *hasher)
{
    sha256_init(&hasher->state);
}

void qd_hasher_update(qd_hasher *hasher, const void *data, size_t bytes)
{
    if (bytes > 0)
        sha256_update(&hasher->state, bytes, data);
}

qd_digest qd_hasher_finish(qd_hasher *hasher)
{
    uint8_t binary[SHA256_DIGEST_SIZE];
    sha256_digest(&hasher->state, sizeof binary, binary);
    qd_digest digest = {0};
    base16_encode_update(digest.hex, sizeof binary, binary);
    return digest;
}

qd_digest qd_digest_bytes(const void *data, size_t bytes)
{
    qd_hasher hasher;
    qd_hasher_init(&hasher);
    qd_hasher_update(&hasher, data, bytes);
    return qd_hasher_finish(&hasher);
}

qd_status qd_digest_file(const char *path, qd_digest *digest, qd_error *err)
{
    qd_buffer *file;
    QD_TRY(qd_buffer_map(path, &file, err));

    qd_hasher hasher;
    qd_hasher_init(&hasher);
    for (size_t done = 0; done < file->bytes; done += PIECE_BYTES) {
        size_t bytes = QD_MIN(file->bytes - done, PIECE_BYTES);
        qd_hasher_update(&hasher, file->data + done, bytes);
        qd_buffer_evict(file, file->data + done, bytes);
    }
    qd_buffer_release(file);
    *digest = qd_hasher_finish(&hasher);
    return QD_OK;
}
