/* Einsum's equations. Each letter, and each axis that the ellipsis stands for, becomes a numbered label. */
#ifndef QD_OPS_MATH_EQUATION_H
#define QD_OPS_MATH_EQUATION_H

#include "ops/op.h"

enum {
    QD_MOST_FACTORS = 16,
    QD_MOST_LABELS = 52 + QD_MAX_RANK,
};

/* Labels are numbered as they first appear, starting with the result: so its axis i has label i. */
typedef struct qd_equation {
    uint8_t factors[QD_MOST_FACTORS][QD_MAX_RANK]; /* The label of each axis of each input. */
    int64_t sizes[QD_MOST_LABELS];                 /* An axis of size 1 broadcasts to its label's. */
    uint8_t label_count;
    qd_shape result;
} qd_equation;

/* Checks what the node alone shows: the syntax, the number of terms, and the result's letters. */
qd_status qd_equation_check(const qd_node *node, qd_error *err);

/* Fits the equation to the shapes of the inputs. */
qd_status qd_equation_bind(const qd_call *call, qd_equation *equation, qd_error *err);

#endif
