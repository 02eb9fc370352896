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
    qd_arena_deinit(&tar->headers);
}

static void add_piece(qd_tar_view *tar, const qd_mapping *contents)
{
    qd_buffer_retain(contents->buffer);
    tar->pieces.items[tar->pieces.count++] = (qd_tar_piece){tar->members_end, *contents};
    tar->members_end += qd_round_up(contents->bytes, QD_TAR_BLOCK_BYTES);
}

qd_status qd_tar_view_add(qd_tar_view *tar, const char *name, const qd_mapping *contents, qd_error *err)
{
    qd_mapping header = {0};
    header.data = qd_tar_header(name, contents->bytes, &tar->headers, &header.bytes);
    if (!header.data || !qd_list_reserve(&tar->pieces, 2))
        return qd_fail_memory(err);
    add_piece(tar, &header);
    add_piece(tar, contents);
    return QD_OK;
}

uint64_t qd_tar_view_bytes(const qd_tar_view *tar)
{
    return tar->members_end + END_MARK_BYTES;
}

void qd_tar_view_read(const qd_tar_view *tar, uint64_t offset, void *data, size_t bytes)
{
    memset(data, 0, bytes);
    for (size_t i = 0; i < tar->pieces.count; i++) {
        const qd_tar_piece *piece = &tar->pieces.items[i];
        uint64_t start = QD_MAX(offset, piece->offset);
        uint64_t end = QD_MIN(offset + bytes, piece->offset + piece->contents.bytes);
        if (start >= end)
            continue;
        const uint8_t *from = piece->contents.data + (start - piece->offset);
        memcpy((uint8_t *)data + (start - offset), from, end - start);
        qd_buffer_evict(piece->contents.buffer, from, end - start);
    }
}
