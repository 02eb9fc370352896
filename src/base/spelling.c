#include "base/spelling.h"

#include <string.h>

#include "base/numbers.h"

enum {
    LONGEST = 255 /* Longer words are compared by their start. */
};

/* Levenshtein's, a row at a time. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST + 1];
    size_t b_length = strnlen(b, LONGEST);
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replace = diagonal + (a[i] != b[j - 1]);
            size_t insert_or_delete = QD_MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = QD_MIN(replace, insert_or_delete);
        }
    }
    return row[b_length];
}

void qd_suggestions_offer(qd_suggestions *suggestions, const char *candidate)
{
    size_t distance = edit_distance(suggestions->word, candidate);
    for (size_t i = 0; i < QD_SUGGESTIONS && candidate; i++) {
        const char *held = suggestions->nearest[i];
        size_t held_distance = suggestions->distances[i];
        if (held && strcmp(held, candidate) == 0)
            return;
        if (held && held_distance <= distance)
            continue;
        suggestions->nearest[i] = candidate;
        suggestions->distances[i] = distance;
        candidate = held;
        distance = held_distance;
    }
}
