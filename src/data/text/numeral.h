/* Numbers as they are written in text files. Nothing here depends on the locale. */
#ifndef QD_DATA_TEXT_NUMERAL_H
#define QD_DATA_TEXT_NUMERAL_H

#include "graph/tensor.h"

typedef enum qd_numeral_kind {
    QD_NUMERAL_TEXT,    /* No number. */
    QD_NUMERAL_MISSING, /* Nothing, or a word for that, such as NA or null. */
    QD_NUMERAL_DIGITS,
    QD_NUMERAL_GROUPED, /* Digits with several marks among them: 1,234.5. It has no value. */
    QD_NUMERAL_TRUTH,   /* True or false. */
    QD_NUMERAL_NAN,
    QD_NUMERAL_INFINITY,
} qd_numeral_kind;

enum {
    QD_MOST_NUMERAL_BYTES = 512 /* Anything longer is text. */
};

typedef struct qd_numeral {
    qd_numeral_kind kind;
    char mark;           /* The decimal point or comma that it has, or NUL. */
    bool may_be_grouped; /* The mark could also separate thousands: 1,234. */
    bool is_negative;

    /* Its value is the digits, which have no zero at either end, times a power of ten. */
    size_t digit_count;
    int exponent;
    char digits[QD_MOST_NUMERAL_BYTES];
} qd_numeral;

/* Reads all of the text, which has no blanks round it. */
void qd_numeral_read(qd_numeral *numeral, const char *text, size_t bytes);

static inline bool qd_numeral_is_number(const qd_numeral *numeral)
{
    return numeral->kind != QD_NUMERAL_TEXT && numeral->kind != QD_NUMERAL_MISSING;
}

/* 3, 3.0, 3e2 and true are. */
bool qd_numeral_is_whole(const qd_numeral *numeral);

/* Writes one element. A float is rounded to float64 and then to its type, as by NumPy, and an integer is exact. False
 * if the numeral has no value, or if that would be harmed (data/cast.h). */
bool qd_numeral_store(const qd_numeral *numeral, qd_dtype dtype, void *element);

#endif
