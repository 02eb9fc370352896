#include "archive/tar.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum {
    MAX_HEADERS = 1 << 21,
    MAX_EXTENSION_BYTES = 1 << 20,
    BINARY_NUMBER = 0x80, /* As the first byte of a number: the rest is big-endian, not octal. */
};

typedef struct header {
    char name[100];
    char mode[8];
    char owner[8];
    char group[8];
    char size[12];
    char time[12];
    char checksum[8];
    char type;
    char link[100];
    char magic[6];
    char version[2];
    char unused[80];
    char prefix[155];
    char padding[12];
} header;

_Static_assert(sizeof(header) == QD_TAR_BLOCK_BYTES, "a header is read as it lies in the file");

static const uint8_t zeros[QD_TAR_BLOCK_BYTES];

static uint64_t padding_of(uint64_t bytes)
{
    return -bytes % QD_TAR_BLOCK_BYTES;
}

/* UINT64_MAX if it is out of range. */
static uint64_t parse_number(const char *field, size_t bytes)
{
    uint64_t number = 0;
    if ((uint8_t)field[0] == BINARY_NUMBER) {
        for (size_t i = 1; i < bytes; i++)
            number = number >> 56 ? UINT64_MAX : number << 8 | (uint8_t)field[i];
        return number;
    }
    char text[16] = {0};
    memcpy(text, field, bytes);
    return strtoull(text, NULL, 8);
}

static unsigned checksum_of(header block)
{
    memset(block.checksum, ' ', sizeof block.checksum);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof block; i++)
        sum += ((const uint8_t *)&block)[i];
    return sum;
}

bool qd_tar_is_header(const uint8_t block[QD_TAR_BLOCK_BYTES])
{
    const header *found = (const header *)block;
    return memcmp(found->magic, "ustar", 5) == 0 &&
           parse_number(found->checksum, sizeof found->checksum) == checksum_of(*found);
}

/* Reading */

/* What the entries before a member say of it, in place of its own header. */
typedef struct overrides {
    char *name;
    bool has_bytes;
    uint64_t bytes;
    bool is_sparse;
} overrides;

static qd_status fail_corrupt(qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA, "the tar file is corrupt: a header is malformed");
}

/* Each record is "LENGTH KEY=VALUE\n", and its length counts all of that. */
static qd_status parse_pax(char *text, size_t bytes, qd_arena *arena, overrides *next, qd_error *err)
{
    for (char *record = text; record < text + bytes;) {
        char *key;
        uint64_t length = strtoull(record, &key, 10);
        if (*key++ != ' ' || length > (size_t)(text + bytes - record) || record + length <= key)
            return fail_corrupt(err);
        record += length;
        record[-1] = '\0';
        if (strncmp(key, "path=", 5) == 0)
            next->name = qd_arena_strdup(arena, key + 5);
        if (strncmp(key, "size=", 5) == 0) {
            next->has_bytes = true;
            next->bytes = strtoull(key + 5, NULL, 10);
        }
        next->is_sparse |= strncmp(key, "GNU.sparse", 10) == 0;
    }
    return QD_OK;
}

static qd_status read_extension(qd_archive *archive, char type, uint64_t offset, uint64_t bytes, overrides *next,
                                qd_error *err)
{
    if (bytes > MAX_EXTENSION_BYTES)
        return fail_corrupt(err);
    char *text = qd_alloc_zeroed(bytes + 1, 1);
    qd_status status = text ? qd_region_read(&archive->file, offset, text, bytes, err) : qd_fail_memory(err);
    if (status == QD_OK && type == 'L')
        next->name = qd_arena_strdup(&archive->arena, text);
    if (status == QD_OK && type == 'x')
        status = parse_pax(text, bytes, &archive->arena, next, err);
    qd_free(text);
    return status;
}

static qd_member_kind kind_of(char type)
{
    if (type == '0' || type == '7' || type == '\0')
        return QD_MEMBER_FILE;
    if (type == '1' || type == '2')
        return QD_MEMBER_LINK;
    return type == '5' ? QD_MEMBER_FOLDER : QD_MEMBER_SPECIAL;
}

static char *name_of(const header *block, qd_arena *arena)
{
    /* GNU's magic ends in a space, and its header has other things where the prefix would be. */
    int prefix_bytes = block->magic[5] == '\0' ? (int)strnlen(block->prefix, sizeof block->prefix) : 0;
    return qd_arena_printf(arena, "%.*s%s%.*s", prefix_bytes, block->prefix, prefix_bytes > 0 ? "/" : "",
                           (int)sizeof block->name, block->name);
}

/* Reads the entry whose contents start at `*offset`, and moves past them. */
static qd_status read_entry(qd_archive *archive, const header *block, uint64_t *offset, overrides *next, qd_error *err)
{
    bool is_extension = block->type && strchr("xgLK", block->type);
    uint64_t start = *offset;
    uint64_t bytes = next->has_bytes && !is_extension ? next->bytes : parse_number(block->size, sizeof block->size);
    if (bytes > archive->file.bytes - start)
        return qd_fail(err, QD_INVALID_DATA, "the tar file is truncated inside '%.100s'; copy it again", block->name);
    *offset += bytes + padding_of(bytes);
    if (is_extension)
        return read_extension(archive, block->type, start, bytes, next, err);

    const qd_member member = {
        .name = next->name ? next->name : name_of(block, &archive->arena),
        .kind = next->is_sparse ? QD_MEMBER_SPECIAL : kind_of(block->type),
        .bytes = bytes,
        .offset = start,
    };
    *next = (overrides){0};
    QD_TRY(qd_arena_status(&archive->arena, err));
    return qd_list_push(&archive->members, member) ? QD_OK : qd_fail_memory(err);
}

qd_status qd_tar_list(qd_archive *archive, qd_error *err)
{
    overrides next = {0};
    uint64_t offset = 0;
    for (size_t count = 0; count < MAX_HEADERS; count++) {
        header block;
        QD_TRY(qd_region_read(&archive->file, offset, &block, sizeof block, err));
        if (memcmp(&block, zeros, sizeof block) == 0)
            return QD_OK;
        if (!qd_tar_is_header((const uint8_t *)&block))
            return fail_corrupt(err);
        offset += sizeof block;
        QD_TRY(read_entry(archive, &block, &offset, &next, err));
    }
    return qd_fail(err, QD_INVALID_DATA, "the tar file has more than %d entries", MAX_HEADERS);
}

/* Writing */

static void format_size(header *block, uint64_t bytes)
{
    const size_t octal_digits = sizeof block->size - 1;
    if (bytes >> 3 * octal_digits == 0) {
        snprintf(block->size, sizeof block->size, "%011" PRIo64, bytes);
        return;
    }
    block->size[0] = (char)BINARY_NUMBER;
    for (size_t i = sizeof block->size - 1; bytes > 0; i--, bytes >>= 8)
        block->size[i] = (char)bytes;
}

static header header_of(char type, const char *name, uint64_t bytes)
{
    header block = {
        .mode = "0000644",
        .owner = "0000000",
        .group = "0000000",
        .time = "00000000000",
        .type = type,
        .magic = "ustar",
        .version = {'0', '0'},
    };
    snprintf(block.name, sizeof block.name, "%s", name);
    format_size(&block, bytes);
    snprintf(block.checksum, sizeof block.checksum, "%07o", checksum_of(block));
    return block;
}

uint8_t *qd_tar_header(const char *name, uint64_t member_bytes, qd_arena *arena, size_t *bytes)
{
    /* As GNU has it, a long name is the contents of an entry before the member. */
    size_t name_bytes = strlen(name) + 1;
    size_t extra = name_bytes > sizeof(header){0}.name ? 1 + qd_ceil_div(name_bytes, sizeof(header)) : 0;
    header *blocks = QD_ARENA_NEW(arena, header, extra + 1);
    if (!blocks)
        return NULL;
    if (extra > 0) {
        blocks[0] = header_of('L', "././@LongLink", name_bytes);
        memcpy(blocks + 1, name, name_bytes);
    }
    blocks[extra] = header_of('0', name, member_bytes);
    *bytes = (extra + 1) * sizeof(header);
    return (uint8_t *)blocks;
}

void qd_tar_begin_member(qd_new_file *file, const char *name, uint64_t bytes)
{
    header block = header_of('0', name, bytes);
    qd_file_append(file, &block, sizeof block);
}

void qd_tar_end_member(qd_new_file *file, uint64_t bytes)
{
    qd_file_append(file, zeros, padding_of(bytes));
}

void qd_tar_end(qd_new_file *file)
{
    qd_file_append(file, zeros, sizeof zeros);
    qd_file_append(file, zeros, sizeof zeros);
}
