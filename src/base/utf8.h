/* Telling UTF-8 from other bytes. */
#ifndef QD_BASE_UTF8_H
#define QD_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>

/* The length of the well-formed UTF-8 sequence at `text`, or 0. */
static inline size_t qd_utf8_sequence_bytes(const unsigned char *text)
{
    static const unsigned shortest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;

    size_t bytes = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    unsigned point = text[0] & (0x7fU >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= shortest[bytes] && point <= 0x10ffff && !surrogate ? bytes : 0;
}

static inline bool qd_is_utf8(const char *text)
{
    for (size_t bytes; *text; text += bytes) {
        bytes = qd_utf8_sequence_bytes((const unsigned char *)text);
        if (bytes == 0)
            return false;
    }
    return true;
}

#endif
