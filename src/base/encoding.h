/* Text as editors and spreadsheets save it, turned into UTF-8. */
#ifndef QD_BASE_ENCODING_H
#define QD_BASE_ENCODING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct qd_encoding {
    size_t unit_bytes; /* 1 for UTF-8 and Latin-1, 2 for UTF-16, 4 for UTF-32. */
    bool big_endian;
    size_t mark_bytes; /* Of the byte-order mark that the text starts with. */
} qd_encoding;

/* By the first four bytes. Without a mark, UTF-16 is known only if it starts with two ASCII characters. */
qd_encoding qd_encoding_of(const uint8_t *head, size_t bytes);

static inline uint32_t qd_encoding_unit(const qd_encoding *encoding, const uint8_t *at)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding->unit_bytes; i++)
        unit = unit << 8 | at[encoding->big_endian ? i : encoding->unit_bytes - 1 - i];
    return unit;
}

/* Writes at most 2 * `bytes` of well-formed UTF-8, with no NUL after them, and returns their end. A byte that is not
 * UTF-8 is read as Latin-1, a unit that is no character becomes U+FFFD, and part of one at the end is left out. */
char *qd_encoding_decode(const qd_encoding *encoding, const uint8_t *text, size_t bytes, char *utf8);

#endif
