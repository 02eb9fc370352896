#include "data/text/numeral.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "data/cast.h"

#define MINUS_SIGN "\u2212"

enum {
    MOST_EXACT_POWER = 22, /* Of ten, in a double. */
    HUGE_EXPONENT = 100000,
};

typedef struct cursor {
    const char *at;
    const char *end;
} cursor;

static bool take(cursor *text, const char *wanted)
{
    size_t bytes = strlen(wanted);
    bool is_there = (size_t)(text->end - text->at) >= bytes && memcmp(text->at, wanted, bytes) == 0;
    text->at += is_there ? bytes : 0;
    return is_there;
}

/* True if it is a minus. */
static bool take_sign(cursor *text)
{
    return !take(text, "+") && (take(text, "-") || take(text, MINUS_SIGN));
}

static bool is_at_digit(const cursor *text)
{
    return text->at < text->end && *text->at >= '0' && *text->at <= '9';
}

/* Returns how many there were. */
static size_t take_digits(cursor *text, qd_numeral *numeral)
{
    const char *start = text->at;
    for (; is_at_digit(text); text->at++)
        if (numeral->digit_count > 0 || *text->at != '0')
            numeral->digits[numeral->digit_count++] = *text->at;
    return (size_t)(text->at - start);
}

static bool take_exponent(cursor *text, qd_numeral *numeral)
{
    bool is_negative = take_sign(text);
    if (!is_at_digit(text))
        return false;
    int exponent = 0;
    for (; is_at_digit(text); text->at++)
        exponent = QD_MIN(10 * exponent + (*text->at - '0'), HUGE_EXPONENT);
    numeral->exponent += is_negative ? -exponent : exponent;
    return true;
}

static bool take_mark(cursor *text)
{
    return take(text, ".") || take(text, ",");
}

/* What is left of 1,234,567.8 after its second group. A date, like 1.12.2026, has no group of three there. */
static qd_numeral_kind read_further_groups(cursor *text, qd_numeral *numeral)
{
    while (take_mark(text))
        if (take_digits(text, numeral) == 0)
            return QD_NUMERAL_TEXT;
    return text->at == text->end ? QD_NUMERAL_GROUPED : QD_NUMERAL_TEXT;
}

static qd_numeral_kind read_digits(cursor text, qd_numeral *numeral)
{
    size_t whole_digits = take_digits(&text, numeral);
    size_t fraction_digits = 0;
    bool starts_group = whole_digits >= 1 && whole_digits <= 3 && numeral->digit_count == whole_digits;
    if (take_mark(&text)) {
        numeral->mark = text.at[-1];
        fraction_digits = take_digits(&text, numeral);
        numeral->exponent = -(int)fraction_digits;
    }
    /* "1," is a number and a separator. */
    if (whole_digits + fraction_digits == 0 || (numeral->mark == ',' && fraction_digits == 0))
        return QD_NUMERAL_TEXT;

    if (take(&text, "e") || take(&text, "E"))
        return take_exponent(&text, numeral) && text.at == text.end ? QD_NUMERAL_DIGITS : QD_NUMERAL_TEXT;
    numeral->may_be_grouped = starts_group && fraction_digits == 3;
    if (text.at == text.end)
        return QD_NUMERAL_DIGITS;
    return numeral->may_be_grouped ? read_further_groups(&text, numeral) : QD_NUMERAL_TEXT;
}

static bool is_word(cursor text, const char *word)
{
    return (size_t)(text.end - text.at) == strlen(word) && strncasecmp(text.at, word, strlen(word)) == 0;
}

/* `magnitude` is the text after its sign. */
static qd_numeral_kind read_word(cursor text, cursor magnitude, qd_numeral *numeral)
{
    static const char *const gaps[] = {"", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-", "\\n"};
    if (is_word(magnitude, "nan"))
        return QD_NUMERAL_NAN;
    if (is_word(magnitude, "inf") || is_word(magnitude, "infinity"))
        return QD_NUMERAL_INFINITY;
    if (is_word(text, "true") || is_word(text, "false")) {
        numeral->digits[0] = '1';
        numeral->digit_count = is_word(text, "true");
        return QD_NUMERAL_TRUTH;
    }
    for (size_t i = 0; i < QD_COUNT(gaps); i++)
        if (is_word(text, gaps[i]))
            return QD_NUMERAL_MISSING;
    return QD_NUMERAL_TEXT;
}

void qd_numeral_read(qd_numeral *numeral, const char *text, size_t bytes)
{
    memset(numeral, 0, offsetof(qd_numeral, digits));
    if (bytes > QD_MOST_NUMERAL_BYTES)
        return;
    const cursor all = {text, text + bytes};
    cursor magnitude = all;
    numeral->is_negative = take_sign(&magnitude);
    numeral->kind = read_digits(magnitude, numeral);
    if (numeral->kind == QD_NUMERAL_TEXT)
        numeral->kind = read_word(all, magnitude, numeral);
    for (; numeral->digit_count > 0 && numeral->digits[numeral->digit_count - 1] == '0'; numeral->digit_count--)
        numeral->exponent++;
    if (numeral->digit_count == 0)
        numeral->exponent = 0;
}

static bool is_finite(const qd_numeral *numeral)
{
    return numeral->kind == QD_NUMERAL_DIGITS || numeral->kind == QD_NUMERAL_TRUTH;
}

bool qd_numeral_is_whole(const qd_numeral *numeral)
{
    return is_finite(numeral) && numeral->exponent >= 0;
}

/* The digits and as many `zeros`; false if that is past 64 bits. */
static bool join_digits(const qd_numeral *numeral, size_t zeros, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < numeral->digit_count + zeros; i++) {
        int digit = i < numeral->digit_count ? numeral->digits[i] - '0' : 0;
        if (!qd_checked_mul(*number, 10, number) || !qd_checked_add(*number, digit, number))
            return false;
    }
    return true;
}

static double nearest_magnitude(const qd_numeral *numeral)
{
    /* With both factors exact, the one rounding is the right one. */
    uint64_t digits;
    if (join_digits(numeral, 0, &digits) && digits <= 1ULL << DBL_MANT_DIG &&
        abs(numeral->exponent) <= MOST_EXACT_POWER) {
        double power = 1;
        for (int i = 0; i < abs(numeral->exponent); i++)
            power *= 10;
        return numeral->exponent < 0 ? (double)digits / power : (double)digits * power;
    }
    /* Without a decimal point, every locale reads it alike. */
    char text[QD_MOST_NUMERAL_BYTES + sizeof "e-2147483648"];
    snprintf(text, sizeof text, "%.*se%d", (int)numeral->digit_count, numeral->digits, numeral->exponent);
    return strtod(text, NULL);
}

static bool convert(qd_dtype from, void *value, qd_dtype to, void *element)
{
    qd_error unused;
    return qd_cast(&(qd_tensor){from, QD_SCALAR_SHAPE, value, NULL}, to, element, &unused) == QD_OK;
}

static bool store_float(const qd_numeral *numeral, qd_dtype dtype, void *element)
{
    double number = numeral->kind == QD_NUMERAL_NAN ? NAN : INFINITY;
    if (is_finite(numeral))
        number = nearest_magnitude(numeral);
    bool has_value = numeral->kind == (isinf(number) ? QD_NUMERAL_INFINITY : QD_NUMERAL_NAN) || isfinite(number);
    number = numeral->is_negative ? -number : number;
    return has_value && convert(QD_F64, &number, dtype, element);
}

static bool store_integer(const qd_numeral *numeral, qd_dtype dtype, void *element)
{
    uint64_t magnitude;
    if (!qd_numeral_is_whole(numeral) || !join_digits(numeral, (size_t)numeral->exponent, &magnitude))
        return false;
    if (!numeral->is_negative)
        return convert(QD_U64, &magnitude, dtype, element);
    return magnitude <= 1ULL << 63 && convert(QD_I64, &(int64_t){(int64_t)(0 - magnitude)}, dtype, element);
}

bool qd_numeral_store(const qd_numeral *numeral, qd_dtype dtype, void *element)
{
    return (qd_dtype_is_float(dtype) ? store_float : store_integer)(numeral, dtype, element);
}
