#include "data/images/exif.h"

#include <stdbool.h>

/* From TIFF 6.0, section 2. An entry has a tag, a type, a count and a value. */
enum {
    DIRECTORY_OFFSET_AT = 4,
    ENTRY_BYTES = 12,
    TYPE_AT = 2,
    VALUE_AT = 8,
    TYPE_LONG = 4,
    ORIENTATION_TAG = 0x112,
    LAST_ORIENTATION = 8,
};

/* 0 past the end. */
static uint32_t number_at(const uint8_t *tiff, size_t bytes, size_t offset, size_t width)
{
    if (offset + width > bytes)
        return 0;
    bool is_big_endian = tiff[0] == 'M';
    uint32_t number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | tiff[offset + (is_big_endian ? i : width - 1 - i)];
    return number;
}

int qd_exif_orientation(const uint8_t *tiff, size_t bytes)
{
    size_t directory = number_at(tiff, bytes, DIRECTORY_OFFSET_AT, sizeof(uint32_t));
    size_t entry_count = number_at(tiff, bytes, directory, sizeof(uint16_t));
    for (size_t i = 0; i < entry_count; i++) {
        size_t entry = directory + sizeof(uint16_t) + i * ENTRY_BYTES;
        if (number_at(tiff, bytes, entry, sizeof(uint16_t)) != ORIENTATION_TAG)
            continue;
        bool is_long = number_at(tiff, bytes, entry + TYPE_AT, sizeof(uint16_t)) == TYPE_LONG;
        uint32_t orientation = number_at(tiff, bytes, entry + VALUE_AT, is_long ? sizeof(uint32_t) : sizeof(uint16_t));
        return orientation <= LAST_ORIENTATION ? (int)orientation : 0;
    }
    return 0;
}
