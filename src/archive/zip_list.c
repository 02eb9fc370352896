/* A zip file's directory. The numbers added to a record's address are its fields' offsets in PKWARE's APPNOTE. */
#include "archive/zip.h"

#include <string.h>
#include <sys/stat.h>

#include "base/numbers.h"

enum {
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    ENTRY_BYTES = 46,
    MAX_COMMENT_BYTES = 65535,
    MAX_DIRECTORY_BYTES = 16 << 20,
    MAX_DEFLATE_RATIO = 1032,
    FLAG_ENCRYPTED = 1,
    MADE_ON_UNIX = 3,
    METHOD_STORED = 0,
    METHOD_DEFLATED = 8,
};

typedef struct directory {
    uint64_t count;
    uint64_t bytes;
    uint64_t offset;
} directory;

static qd_status fail_directory(qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA, "the file is corrupt: its zip directory is malformed");
}

static qd_status read_end64(const qd_region *file, uint64_t offset, directory *found, qd_error *err)
{
    uint8_t end[END64_BYTES];
    QD_TRY(qd_region_read(file, offset, end, sizeof end, err));
    if (qd_zip_number(end, 4) != QD_ZIP_END64_SIGNATURE)
        return fail_directory(err);
    *found = (directory){qd_zip_number(end + 32, 8), qd_zip_number(end + 40, 8), qd_zip_number(end + 48, 8)};
    return QD_OK;
}

/* The end record is last in the file, but for a comment. */
static qd_status find_directory(const qd_region *file, qd_arena *arena, directory *found, qd_error *err)
{
    size_t tail_bytes = QD_MIN(file->bytes, LOCATOR_BYTES + END_BYTES + MAX_COMMENT_BYTES);
    uint8_t *tail = qd_arena_alloc(arena, tail_bytes, 1);
    if (!tail)
        return qd_fail_memory(err);
    QD_TRY(qd_region_read(file, file->bytes - tail_bytes, tail, tail_bytes, err));

    for (size_t stop = tail_bytes; stop >= END_BYTES; stop--) {
        const uint8_t *end = tail + stop - END_BYTES;
        if (qd_zip_number(end, 4) != QD_ZIP_END_SIGNATURE || qd_zip_number(end + 20, 2) > tail_bytes - stop)
            continue;
        if (end - tail >= LOCATOR_BYTES && qd_zip_number(end - LOCATOR_BYTES, 4) == QD_ZIP_LOCATOR_SIGNATURE)
            return read_end64(file, qd_zip_number(end - LOCATOR_BYTES + 8, 8), found, err);
        *found = (directory){qd_zip_number(end + 10, 2), qd_zip_number(end + 12, 4), qd_zip_number(end + 16, 4)};
        return QD_OK;
    }
    return qd_fail(err, QD_INVALID_DATA, "the file is truncated: it ends before its zip directory; copy it again");
}

/* The zip64 block has eight bytes for each of these fields that overflowed its four, in this order. */
static void widen_fields(qd_zip_member *member, const uint8_t *block, size_t bytes)
{
    uint64_t *fields[] = {&member->bytes, &member->packed_bytes, &member->header_offset};
    size_t used = 0;
    for (size_t i = 0; i < QD_COUNT(fields) && bytes - used >= 8; i++) {
        if (*fields[i] == UINT32_MAX) {
            *fields[i] = qd_zip_number(block + used, 8);
            used += 8;
        }
    }
}

static void read_extra_blocks(qd_zip_member *member, const uint8_t *extra, size_t bytes)
{
    for (size_t at = 0; bytes - at >= 4;) {
        size_t block_bytes = QD_MIN(qd_zip_number(extra + at + 2, 2), bytes - at - 4);
        if (qd_zip_number(extra + at, 2) == QD_ZIP_EXTRA_ZIP64)
            widen_fields(member, extra + at + 4, block_bytes);
        at += 4 + block_bytes;
    }
}

/* Reads the entry at `*at`, and moves past it. */
static qd_status read_entry(const uint8_t **at, const uint8_t *end, qd_arena *arena, qd_zip_member *member,
                            qd_error *err)
{
    const uint8_t *entry = *at;
    if (end - entry < ENTRY_BYTES || qd_zip_number(entry, 4) != QD_ZIP_ENTRY_SIGNATURE)
        return fail_directory(err);
    size_t name_bytes = qd_zip_number(entry + 28, 2);
    size_t extra_bytes = qd_zip_number(entry + 30, 2);
    size_t entry_bytes = ENTRY_BYTES + name_bytes + extra_bytes + qd_zip_number(entry + 32, 2);
    if (entry_bytes > (size_t)(end - entry) || memchr(entry + ENTRY_BYTES, 0, name_bytes))
        return fail_directory(err);
    *at += entry_bytes;

    uint64_t method = qd_zip_number(entry + 10, 2);
    *member = (qd_zip_member){
        .name = qd_arena_copy(arena, entry + ENTRY_BYTES, name_bytes),
        .deflated = method == METHOD_DEFLATED,
        .is_link = entry[5] == MADE_ON_UNIX && S_ISLNK(qd_zip_number(entry + 40, 2)),
        .crc = (uint32_t)qd_zip_number(entry + 16, 4),
        .packed_bytes = qd_zip_number(entry + 20, 4),
        .bytes = qd_zip_number(entry + 24, 4),
        .header_offset = qd_zip_number(entry + 42, 4),
    };
    QD_TRY(qd_arena_status(arena, err));
    read_extra_blocks(member, entry + ENTRY_BYTES + name_bytes, extra_bytes);
    if (qd_zip_number(entry + 8, 2) & FLAG_ENCRYPTED)
        return qd_fail(err, QD_INVALID_DATA, "'%s' is encrypted", member->name);
    if (method != METHOD_STORED && method != METHOD_DEFLATED)
        return qd_fail(err, QD_INVALID_DATA, "'%s' is compressed with zip method %d; only deflate is supported",
                       member->name, (int)method);
    return QD_OK;
}

/* After this, a member's size is no mere claim, and memory may be set aside by it. */
static bool is_plausible(const qd_zip_member *member, uint64_t file_bytes)
{
    if (member->header_offset > file_bytes || member->packed_bytes > file_bytes - member->header_offset)
        return false;
    return member->deflated ? member->bytes / MAX_DEFLATE_RATIO <= member->packed_bytes
                            : member->bytes == member->packed_bytes;
}

qd_status qd_zip_list(const qd_region *file, qd_arena *arena, qd_zip_member **members, size_t *count, qd_error *err)
{
    directory found = {0};
    QD_TRY(find_directory(file, arena, &found, err));
    if (found.bytes > file->bytes || found.count > found.bytes / ENTRY_BYTES)
        return fail_directory(err);
    if (found.bytes > MAX_DIRECTORY_BYTES)
        return qd_fail(err, QD_INVALID_DATA, "the zip directory is larger than %d MiB; give so many files as a tar",
                       MAX_DIRECTORY_BYTES >> 20);

    uint8_t *entries = qd_arena_alloc(arena, found.bytes, 1);
    *members = QD_ARENA_NEW(arena, qd_zip_member, found.count);
    *count = found.count;
    if (!entries || !*members)
        return qd_fail_memory(err);
    QD_TRY(qd_region_read(file, found.offset, entries, found.bytes, err));

    const uint8_t *at = entries;
    uint64_t packed_bytes = 0;
    for (size_t i = 0; i < found.count; i++) {
        QD_TRY(read_entry(&at, entries + found.bytes, arena, &(*members)[i], err));
        if (!is_plausible(&(*members)[i], file->bytes))
            return fail_directory(err);
        /* Members that share their bytes could make a small file hold any amount. */
        packed_bytes += (*members)[i].packed_bytes;
        if (packed_bytes > file->bytes)
            return qd_fail(err, QD_INVALID_DATA, "the file is corrupt: members of the zip overlap");
    }
    return QD_OK;
}
