/* How close one output of a result is to the source's, accumulated over feeds. docs/quantizing.md defines the figures.
 * Elements that the source itself makes NaN or infinite are left out; if only the result does, the figures are NaN. */
#ifndef QD_QUANT_FIDELITY_H
#define QD_QUANT_FIDELITY_H

#include "graph/graph.h"

typedef struct qd_energies {
    double signal;
    double noise;
    double result;
    double shared; /* The dot product of the two. */
} qd_energies;

void qd_energies_add(qd_energies *energies, const float *want, const float *got, size_t count);

/* Between -200 and 200, or NaN. */
double qd_sqnr_db(const qd_energies *energies);

typedef enum qd_scores {
    QD_NOT_SCORES,
    QD_LOGITS,
    QD_PROBABILITIES,
} qd_scores;

/* Zero one to start it, and set `is_from_product`. */
typedef struct qd_fidelity {
    bool is_from_product; /* The output comes straight from a Gemm or MatMul. */
    qd_scores scores;     /* Settled by the first feed with a signal. */
    qd_energies energies;
    double cosine_sum;
    size_t samples;
    double kl_sum;
    size_t agreeing_rows;
    size_t rows;
    size_t misshapen_feeds; /* In which the two had different shapes, and could not be compared. */
} qd_fidelity;

bool qd_comes_from_product(const qd_value *output);

/* Adds a feed of `samples`. `mask` is its attention mask, or NULL. */
qd_status qd_fidelity_add(qd_fidelity *fidelity, const qd_tensor *want, const qd_tensor *got, size_t samples,
                          const qd_tensor *mask, qd_error *err);

#endif
