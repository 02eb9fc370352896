#include "net/body.h"

#include <string.h>

#include "archive/tar_view.h"
#include "base/numbers.h"

enum {
    PIECE_BYTES = 256 << 10
};

static qd_status read_text(void *text, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    (void)err;
    memcpy(data, (const char *)text + offset, bytes);
    return QD_OK;
}

qd_http_body qd_http_body_of_text(char *text)
{
    return (qd_http_body){strlen(text), read_text, text};
}

static qd_status read_region(void *region, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    return qd_region_read(region, offset, data, bytes, err);
}

qd_http_body qd_http_body_of_region(qd_region *region)
{
    return (qd_http_body){region->bytes, read_region, region};
}

static qd_status read_tar(void *tar, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    return qd_tar_view_read(tar, offset, data, bytes, err);
}

qd_http_body qd_http_body_of_tar(qd_tar_view *tar)
{
    return (qd_http_body){qd_tar_view_bytes(tar), read_tar, tar};
}

qd_status qd_http_body_pour(qd_http_body body, qd_http_sink *sink, void *context, qd_error *err)
{
    char *piece = qd_alloc(QD_MIN(body.bytes, PIECE_BYTES), 1);
    qd_status status = piece ? QD_OK : qd_fail_memory(err);
    for (uint64_t done = 0; status == QD_OK && done < body.bytes; done += PIECE_BYTES) {
        size_t bytes = QD_MIN(body.bytes - done, PIECE_BYTES);
        status = body.read(body.source, done, piece, bytes, err);
        if (status == QD_OK)
            status = sink(context, piece, bytes, err);
    }
    qd_free(piece);
    return status;
}

static qd_status hash_piece(void *hasher, const char *data, size_t bytes, qd_error *err)
{
    (void)err;
    qd_hasher_update(hasher, data, bytes);
    return QD_OK;
}

qd_status qd_http_body_digest(qd_http_body body, qd_digest *digest, qd_error *err)
{
    qd_hasher hasher;
    qd_hasher_init(&hasher);
    QD_TRY(qd_http_body_pour(body, hash_piece, &hasher, err));
    *digest = qd_hasher_finish(&hasher);
    return QD_OK;
}
