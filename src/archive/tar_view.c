#include "archive/tar_view.h"

#include <string.h>

#include "archive/tar.h"
#include "base/numbers.h"

enum {
    END_MARK_BYTES = 2 * QD_TAR_BLOCK_BYTES
};

void qd_tar_view_deinit(qd_tar_view *tar)
{
    for (size_t i = 0; i < tar->pieces.count; i++)
        qd_buffer_release(tar->pieces.items[i].contents.buffer);
    qd_free(tar->pieces.items);
    qd_arena_deinit(&tar->arena);
}

static void add_piece(qd_tar_view *tar, const qd_mapping *contents, const char *path)
{
    qd_buffer_retain(contents->buffer);
    tar->pieces.items[tar->pieces.count++] = (qd_tar_piece){tar->members_end, *contents, path};
    tar->members_end += qd_round_up(contents->bytes, QD_TAR_BLOCK_BYTES);
}

static qd_status add_member(qd_tar_view *tar, const char *name, const qd_mapping *contents, const char *path,
                            qd_error *err)
{
    qd_mapping header = {0};
    header.data = qd_tar_header(name, contents->bytes, &tar->arena, &header.bytes);
    if (!header.data || !qd_list_reserve(&tar->pieces, 2))
        return qd_fail_memory(err);
    add_piece(tar, &header, NULL);
    add_piece(tar, contents, path);
    return QD_OK;
}

qd_status qd_tar_view_add(qd_tar_view *tar, const char *name, const qd_mapping *contents, qd_error *err)
{
    return add_member(tar, name, contents, NULL, err);
}

qd_status qd_tar_view_add_file(qd_tar_view *tar, const char *folder, const char *name, uint64_t bytes, qd_error *err)
{
    const char *path = qd_arena_printf(&tar->arena, "%s/%s", folder, name);
    return path ? add_member(tar, name, &(qd_mapping){.bytes = bytes}, path, err) : qd_fail_memory(err);
}

uint64_t qd_tar_view_bytes(const qd_tar_view *tar)
{
    return tar->members_end + END_MARK_BYTES;
}

static qd_status read_piece(const qd_tar_piece *piece, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    if (!piece->path) {
        memcpy(data, piece->contents.data + offset, bytes);
        qd_buffer_evict(piece->contents.buffer, piece->contents.data + offset, bytes);
        return QD_OK;
    }
    qd_region file;
    qd_status status = qd_region_open(piece->path, piece->path, &file, err);
    if (status == QD_OK && file.bytes != piece->contents.bytes)
        status = qd_fail(err, QD_INVALID_DATA, "%s has changed while it was read", piece->path);
    if (status == QD_OK)
        status = qd_region_read(&file, offset, data, bytes, err);
    qd_region_close(&file);
    return status;
}

/* The last that starts at or before the offset. */
static size_t piece_at(const qd_tar_view *tar, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = tar->pieces.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (tar->pieces.items[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

qd_status qd_tar_view_read(const qd_tar_view *tar, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    memset(data, 0, bytes);
    for (size_t i = piece_at(tar, offset); i < tar->pieces.count && tar->pieces.items[i].offset < offset + bytes; i++) {
        const qd_tar_piece *piece = &tar->pieces.items[i];
        uint64_t start = QD_MAX(offset, piece->offset);
        uint64_t end = QD_MIN(offset + bytes, piece->offset + piece->contents.bytes);
        if (start < end)
            QD_TRY(read_piece(piece, start - piece->offset, (uint8_t *)data + (start - offset), end - start, err));
    }
    return QD_OK;
}
