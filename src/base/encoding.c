#include "base/encoding.h"

#include <string.h>

#include "base/numbers.h"
#include "base/utf8.h"

enum {
    HIGH_SURROGATES = 0xd800,
    LOW_SURROGATES = 0xdc00,
    SURROGATES_OF_A_KIND = 0x400,
    LAST_POINT = 0x10ffff,
    REPLACEMENT = 0xfffd,
};

static bool is_ascii(uint8_t byte)
{
    return byte > 0 && byte < 0x80;
}

qd_encoding qd_encoding_of(const uint8_t *head, size_t bytes)
{
    static const struct {
        const char *mark;
        qd_encoding encoding;
    } marked[] = {
        {"\xef\xbb\xbf", {1, false, 3}}, {"\xff\xfe\0\0", {4, false, 4}}, {"\0\0\xfe\xff", {4, true, 4}},
        {"\xff\xfe", {2, false, 2}},     {"\xfe\xff", {2, true, 2}},
    };
    for (size_t i = 0; i < QD_COUNT(marked); i++) {
        size_t mark_bytes = marked[i].encoding.mark_bytes;
        if (bytes >= mark_bytes && memcmp(head, marked[i].mark, mark_bytes) == 0)
            return marked[i].encoding;
    }
    for (size_t high = 0; high < 2 && bytes >= 4; high++)
        if (head[high] == 0 && head[high + 2] == 0 && is_ascii(head[1 - high]) && is_ascii(head[3 - high]))
            return (qd_encoding){.unit_bytes = 2, .big_endian = high == 0};
    return (qd_encoding){.unit_bytes = 1};
}

static char *put_point(char *utf8, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    if (point > LAST_POINT || point - HIGH_SURROGATES < 2 * SURROGATES_OF_A_KIND)
        point = REPLACEMENT;
    int followers = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *utf8++ = (char)(leads[followers] | point >> 6 * followers);
    while (followers-- > 0)
        *utf8++ = (char)(0x80 | (point >> 6 * followers & 0x3f));
    return utf8;
}

static char *decode_bytes(const uint8_t *text, size_t bytes, char *utf8)
{
    for (size_t at = 0; at < bytes;) {
        if (text[at] < 0x80) {
            *utf8++ = (char)text[at++];
            continue;
        }
        uint8_t sequence[4] = {0};
        memcpy(sequence, text + at, QD_MIN(bytes - at, sizeof sequence));
        size_t length = qd_utf8_sequence_bytes(sequence);
        utf8 = length > 0 ? mempcpy(utf8, sequence, length) : put_point(utf8, text[at]);
        at += QD_MAX(length, 1);
    }
    return utf8;
}

char *qd_encoding_decode(const qd_encoding *encoding, const uint8_t *text, size_t bytes, char *utf8)
{
    size_t step = encoding->unit_bytes;
    if (step == 1)
        return decode_bytes(text, bytes, utf8);
    for (size_t at = 0; at + step <= bytes; at += step) {
        uint32_t point = qd_encoding_unit(encoding, text + at);
        uint32_t next = at + 2 * step <= bytes ? qd_encoding_unit(encoding, text + at + step) : 0;
        if (point - HIGH_SURROGATES < SURROGATES_OF_A_KIND && next - LOW_SURROGATES < SURROGATES_OF_A_KIND) {
            point = 0x10000 + (point - HIGH_SURROGATES) * SURROGATES_OF_A_KIND + (next - LOW_SURROGATES);
            at += step;
        }
        utf8 = put_point(utf8, point);
    }
    return utf8;
}
