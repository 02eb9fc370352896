#include "archive/spill.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "base/numbers.h"

enum {
    PIECE_BYTES = 32 * 1024,
    HARMLESS_BYTES = 1 << 30,
    MAX_GROWTH = 100,
    GZIP_WINDOW = 16 + MAX_WBITS, /* zlib's way of asking for a gzip header. */
};

qd_status qd_spill_check_growth(uint64_t packed_bytes, uint64_t unpacked_bytes, qd_error *err)
{
    if (unpacked_bytes <= HARMLESS_BYTES || unpacked_bytes / MAX_GROWTH <= packed_bytes)
        return QD_OK;
    return qd_fail(err, QD_TOO_LARGE, "the archive unpacks to over %d times its size; give it as a plain tar",
                   MAX_GROWTH);
}

static qd_status create_temporary(qd_region *region, qd_error *err)
{
    *region = QD_NO_REGION;
    const char *folder = getenv("TMPDIR");
    folder = folder && folder[0] ? folder : "/tmp";
    char path[PATH_MAX];
    QD_TRY(qd_path_format(path, err, "%s/quantd-XXXXXX", folder));
    region->descriptor = mkostemp(path, O_CLOEXEC);
    if (region->descriptor < 0)
        return qd_fail_errno(err, "cannot make a temporary file in %s (set TMPDIR to another folder)", folder);
    unlink(path);
    return QD_OK;
}

static qd_status append(qd_region *region, const void *data, size_t bytes, qd_error *err)
{
    region->bytes += bytes;
    return qd_write_all(region->descriptor, data, bytes) ? QD_OK : qd_fail_errno(err, "cannot write a temporary file");
}

static qd_status copy_member(qd_zip_cursor *cursor, uint64_t bytes, qd_region *unpacked, qd_error *err)
{
    uint8_t piece[PIECE_BYTES];
    while (unpacked->bytes < bytes) {
        size_t step = QD_MIN(bytes - unpacked->bytes, sizeof piece);
        QD_TRY(qd_zip_read(cursor, unpacked->bytes, piece, step, err));
        QD_TRY(append(unpacked, piece, step, err));
    }
    return QD_OK;
}

static qd_status inflate_member(const qd_region *file, const qd_zip_member *member, qd_region *unpacked, qd_error *err)
{
    qd_zip_cursor *cursor;
    QD_TRY(create_temporary(unpacked, err));
    QD_TRY(qd_zip_cursor_create(file, member, &cursor, err));
    qd_status status = copy_member(cursor, member->bytes, unpacked, err);
    qd_zip_cursor_destroy(cursor);
    return status;
}

qd_status qd_spill_unless_stored(const qd_region *file, const qd_zip_member *member, qd_region *unpacked, qd_error *err)
{
    *unpacked = QD_NO_REGION;
    QD_TRY(qd_spill_check_growth(file->bytes, member->bytes, err));
    if (member->deflated)
        return inflate_member(file, member, unpacked, err);
    uint64_t offset;
    QD_TRY(qd_zip_locate(file, member, &offset, err));
    return qd_region_share(file, offset, member->bytes, unpacked, err);
}

qd_status qd_spill_copy(const qd_region *file, qd_region *copy, qd_error *err)
{
    QD_TRY(create_temporary(copy, err));
    uint8_t piece[PIECE_BYTES];
    while (copy->bytes < file->bytes) {
        size_t step = QD_MIN(file->bytes - copy->bytes, sizeof piece);
        QD_TRY(qd_region_read(file, copy->bytes, piece, step, err));
        QD_TRY(append(copy, piece, step, err));
    }
    return QD_OK;
}

typedef struct inflater {
    z_stream stream;
    uint8_t packed[PIECE_BYTES];
    uint8_t piece[PIECE_BYTES];
} inflater;

static qd_status inflate_file(inflater *self, const qd_region *file, qd_region *unpacked, qd_error *err)
{
    z_stream *stream = &self->stream;
    int result = Z_OK;
    for (uint64_t done = 0; result != Z_STREAM_END || done - stream->avail_in < file->bytes;) {
        /* Parallel compressors write one stream after another. */
        if (result == Z_STREAM_END)
            inflateReset(stream);
        if (stream->avail_in == 0) {
            stream->next_in = self->packed;
            stream->avail_in = (unsigned)QD_MIN(file->bytes - done, PIECE_BYTES);
            QD_TRY(qd_region_read(file, done, self->packed, stream->avail_in, err));
            done += stream->avail_in;
        }
        stream->next_out = self->piece;
        stream->avail_out = PIECE_BYTES;
        result = inflate(stream, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR)
            return qd_fail_memory(err);
        if (result != Z_OK && result != Z_STREAM_END)
            return qd_fail(err, QD_INVALID_DATA, "the gzip file is truncated or corrupt; copy it again");
        QD_TRY(append(unpacked, self->piece, PIECE_BYTES - stream->avail_out, err));
        QD_TRY(qd_spill_check_growth(file->bytes, unpacked->bytes, err));
    }
    return QD_OK;
}

qd_status qd_spill_gzip(const qd_region *file, qd_region *unpacked, qd_error *err)
{
    QD_TRY(create_temporary(unpacked, err));
    inflater self = {.stream = {.zalloc = qd_zlib_allocate, .zfree = qd_zlib_release}};
    if (inflateInit2(&self.stream, GZIP_WINDOW) != Z_OK)
        return qd_fail_memory(err);
    qd_status status = inflate_file(&self, file, unpacked, err);
    inflateEnd(&self.stream);
    return status;
}
