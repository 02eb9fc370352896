#include "ops/math/equation.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"

/* A symbol is the ASCII code of a letter or, below QD_MAX_RANK, an axis of the ellipsis, counted from its last. */
enum {
    SYMBOLS = 128,
    NO_ELLIPSIS = -1,
};

typedef struct term {
    int letter_count;
    uint8_t letters[QD_MAX_RANK];
    int ellipsis; /* How many letters come before it. */
} term;

typedef struct syntax {
    size_t factor_count;
    term factors[QD_MOST_FACTORS];
    term result;
} syntax;

static bool is_letter(int c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Moves past blanks, and then past `token` if that is next. */
static bool take(const char **at, const char *token)
{
    *at += strspn(*at, " ");
    bool is_next = strncmp(*at, token, strlen(token)) == 0;
    *at += is_next ? strlen(token) : 0;
    return is_next;
}

static qd_status add_letter(term *to, int letter, qd_error *err)
{
    if (to->letter_count == QD_MAX_RANK)
        return qd_fail(err, QD_UNSUPPORTED, "a term has more than %d axes", QD_MAX_RANK);
    to->letters[to->letter_count++] = (uint8_t)letter;
    return QD_OK;
}

static qd_status parse_term(const char **at, term *parsed, qd_error *err)
{
    *parsed = (term){.ellipsis = NO_ELLIPSIS};
    for (;;) {
        if (take(at, "...")) {
            if (parsed->ellipsis != NO_ELLIPSIS)
                return qd_fail(err, QD_INVALID_MODEL, "a term has two ellipses");
            parsed->ellipsis = parsed->letter_count;
        } else if (is_letter(**at)) {
            QD_TRY(add_letter(parsed, *(*at)++, err));
        } else {
            return QD_OK;
        }
    }
}

static int count_in(const term *terms, size_t term_count, int letter)
{
    int count = 0;
    for (size_t t = 0; t < term_count; t++)
        for (int i = 0; i < terms[t].letter_count; i++)
            count += terms[t].letters[i] == letter;
    return count;
}

/* With no arrow, the result has the ellipsis, and then the letters that appear once, in the order of their codes. */
static qd_status imply_result(syntax *parsed, qd_error *err)
{
    parsed->result = (term){.ellipsis = 0};
    for (int letter = 'A'; letter <= 'z'; letter++)
        if (count_in(parsed->factors, parsed->factor_count, letter) == 1)
            QD_TRY(add_letter(&parsed->result, letter, err));
    return QD_OK;
}

static qd_status parse_text(const char *at, size_t input_count, syntax *parsed, qd_error *err)
{
    parsed->factor_count = 0;
    do {
        if (parsed->factor_count == QD_MOST_FACTORS)
            return qd_fail(err, QD_UNSUPPORTED, "it has more than %d factors", QD_MOST_FACTORS);
        QD_TRY(parse_term(&at, &parsed->factors[parsed->factor_count++], err));
    } while (take(&at, ","));
    QD_TRY(take(&at, "->") ? parse_term(&at, &parsed->result, err) : imply_result(parsed, err));
    if (*at)
        return qd_fail(err, QD_INVALID_MODEL, "it cannot be read from '%s' on", at);
    if (parsed->factor_count != input_count)
        return qd_fail(err, QD_INVALID_MODEL, "it has %zu factors, for %zu inputs", parsed->factor_count, input_count);
    for (int i = 0; i < parsed->result.letter_count; i++) {
        int letter = parsed->result.letters[i];
        if (count_in(&parsed->result, 1, letter) > 1 || count_in(parsed->factors, parsed->factor_count, letter) == 0)
            return qd_fail(err, QD_INVALID_MODEL, "the result's '%c' is repeated, or is in no factor", letter);
    }
    return QD_OK;
}

static qd_status parse(const qd_node *node, syntax *parsed, qd_error *err)
{
    const char *text = qd_attr_string(node, "equation", "");
    QD_TRY_IN(parse_text(text, node->input_count, parsed, err), err, "equation '%.100s'", text);
    return QD_OK;
}

qd_status qd_equation_check(const qd_node *node, qd_error *err)
{
    syntax parsed;
    return parse(node, &parsed, err);
}

typedef struct labeller {
    qd_equation *equation;
    uint8_t numbers[SYMBOLS]; /* One more than a symbol's label; 0 until it has one. */
} labeller;

static uint8_t label_of(labeller *labels, const term *of, int rank, int axis)
{
    int dots = rank - of->letter_count;
    int past_dots = of->ellipsis + dots;
    int symbol = axis < of->ellipsis ? of->letters[axis]
                 : axis < past_dots  ? past_dots - 1 - axis
                                     : of->letters[axis - dots];
    if (!labels->numbers[symbol]) {
        labels->equation->sizes[labels->equation->label_count++] = 1;
        labels->numbers[symbol] = labels->equation->label_count;
    }
    return labels->numbers[symbol] - 1;
}

static qd_status bind_factor(labeller *labels, const term *factor, size_t slot, const qd_shape *shape, qd_error *err)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        uint8_t label = label_of(labels, factor, shape->rank, axis);
        int64_t *size = &labels->equation->sizes[label];
        labels->equation->factors[slot][axis] = label;
        if (*size == 1)
            *size = shape->dims[axis];
        if (shape->dims[axis] != 1 && shape->dims[axis] != *size)
            return qd_fail(err, QD_INVALID_DATA,
                           "axis %d of input %zu has length %" PRId64 ", and its label has %" PRId64, axis, slot,
                           shape->dims[axis], *size);
    }
    return QD_OK;
}

/* An ellipsis that the result lacks is summed over. */
static qd_status find_result_rank(const qd_call *call, const syntax *parsed, int *rank, qd_error *err)
{
    int most_dots = 0;
    for (size_t slot = 0; slot < parsed->factor_count; slot++) {
        const term *factor = &parsed->factors[slot];
        int dots = call->inputs[slot]->shape.rank - factor->letter_count;
        if (dots < 0 || (dots > 0 && factor->ellipsis == NO_ELLIPSIS))
            return qd_fail(err, QD_INVALID_DATA, "input %zu has %d axes, and the equation gives it %d", slot,
                           call->inputs[slot]->shape.rank, factor->letter_count);
        most_dots = QD_MAX(most_dots, dots);
    }
    *rank = parsed->result.letter_count + (parsed->result.ellipsis == NO_ELLIPSIS ? 0 : most_dots);
    if (*rank > QD_MAX_RANK)
        return qd_fail(err, QD_UNSUPPORTED, "the result would have more than %d axes", QD_MAX_RANK);
    return QD_OK;
}

qd_status qd_equation_bind(const qd_call *call, qd_equation *equation, qd_error *err)
{
    syntax parsed;
    int rank = 0;
    QD_TRY(parse(call->node, &parsed, err));
    QD_TRY(find_result_rank(call, &parsed, &rank, err));
    *equation = (qd_equation){.result.rank = rank};
    labeller labels = {.equation = equation};
    for (int axis = 0; axis < rank; axis++)
        label_of(&labels, &parsed.result, rank, axis);
    for (size_t slot = 0; slot < parsed.factor_count; slot++)
        QD_TRY(bind_factor(&labels, &parsed.factors[slot], slot, &call->inputs[slot]->shape, err));
    memcpy(equation->result.dims, equation->sizes, (size_t)rank * sizeof(int64_t));
    return qd_shape_check(&equation->result, QD_INVALID_DATA, err);
}
