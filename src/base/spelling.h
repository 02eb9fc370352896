/* Finding what a misspelt word was meant to be. */
#ifndef QD_BASE_SPELLING_H
#define QD_BASE_SPELLING_H

#include <stddef.h>

enum {
    QD_SUGGESTIONS = 3
};

/* Set `word`, zero the rest, and offer every candidate. */
typedef struct qd_suggestions {
    const char *word;
    const char *nearest[QD_SUGGESTIONS]; /* Borrowed; the nearest first, and NULL where there were too few. */
    size_t distances[QD_SUGGESTIONS];
} qd_suggestions;

void qd_suggestions_offer(qd_suggestions *suggestions, const char *candidate);

#endif
