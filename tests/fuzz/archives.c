#include "tests/fuzz/archives.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "tests/fuzz/fuzz.h"

enum {
    TAR_BLOCK_BYTES = 512,
    TAR_CHECKSUM_AT = 148,
    TAR_CHECKSUM_BYTES = 8,
    TAR_MAGIC_AT = 257,

    /* Of the header before a member. */
    ZIP_METHOD_AT = 8,
    ZIP_CHECKSUM_AT = 14,
    ZIP_SIZE_AT = 18,
    ZIP_NAME_SIZE_AT = 26,
    ZIP_EXTRA_SIZE_AT = 28,
    ZIP_HEADER_BYTES = 30,

    MOST_WINDOW_BYTES = 32,
};

static size_t number_at(const uint8_t *data, size_t bytes)
{
    size_t number = 0;
    memcpy(&number, data, bytes);
    return number;
}

static void mend_tar_header(uint8_t *header)
{
    memset(header + TAR_CHECKSUM_AT, ' ', TAR_CHECKSUM_BYTES);
    unsigned sum = 0;
    for (size_t i = 0; i < TAR_BLOCK_BYTES; i++)
        sum += header[i];
    snprintf((char *)header + TAR_CHECKSUM_AT, TAR_CHECKSUM_BYTES, "%06o", sum);
}

/* The directory has a copy of the checksum, which is found by its old value. */
static void mend_zip_member(uint8_t *header, size_t bytes)
{
    size_t start =
        ZIP_HEADER_BYTES + number_at(header + ZIP_NAME_SIZE_AT, 2) + number_at(header + ZIP_EXTRA_SIZE_AT, 2);
    size_t end = start + number_at(header + ZIP_SIZE_AT, 4);
    if (number_at(header + ZIP_METHOD_AT, 2) != 0 || end > bytes)
        return;
    uint32_t sum = (uint32_t)crc32_z(0, header + start, end - start);
    uint8_t *copy = memmem(header + end, bytes - end, header + ZIP_CHECKSUM_AT, sizeof sum);
    if (copy)
        memcpy(copy, &sum, sizeof sum);
    memcpy(header + ZIP_CHECKSUM_AT, &sum, sizeof sum);
}

/* Backwards, so that an archive inside another comes first. */
static void mend_checksums(uint8_t *data, size_t bytes)
{
    for (size_t at = bytes; at-- > 0;)
        if (data[at] == 'P' && bytes - at >= ZIP_HEADER_BYTES && memcmp(data + at, "PK\3\4", 4) == 0)
            mend_zip_member(data + at, bytes - at);
    for (size_t at = 0; at + TAR_BLOCK_BYTES <= bytes; at += TAR_BLOCK_BYTES)
        if (memcmp(data + at + TAR_MAGIC_AT, "ustar", 5) == 0)
            mend_tar_header(data + at);
}

/* Changes a few bytes and moves no others. It tries to stay out of the zeros that fill most of a small tar. */
static void mutate_window(dice *d, uint8_t *data, size_t bytes)
{
    size_t at = roll(d, bytes);
    for (int tries = 0; tries < 4 && data[at] == 0; tries++)
        at = roll(d, bytes);
    size_t window_bytes = 1 + roll(d, QD_MIN(bytes - at, MOST_WINDOW_BYTES));
    LLVMFuzzerMutate(data + at, window_bytes, window_bytes);
}

size_t mutate_archive(dice *d, uint8_t *data, size_t bytes, size_t most_bytes)
{
    if (bytes == 0 || one_in(d, 4))
        bytes = LLVMFuzzerMutate(data, bytes, most_bytes);
    else
        mutate_window(d, data, bytes);
    if (!one_in(d, 16))
        mend_checksums(data, bytes);
    return bytes;
}
