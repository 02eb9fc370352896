/* One request's run, and running several as one batch. */
#ifndef QD_API_INFERENCE_ERRAND_H
#define QD_API_INFERENCE_ERRAND_H

#include "api/inference/desk.h"

/* Takes the outputs, which hold only during the call, of a run that served `merged` requests. It may be called on
 * another request's thread. */
typedef qd_status qd_answer(void *context, const qd_tensor *outputs, size_t merged, qd_error *err);

typedef struct qd_errand {
    const qd_tensor *inputs; /* One for each of the graph's. */
    qd_answer *answer;
    bool (*is_abandoned)(void *context); /* Whether nobody waits for the answer any more. Called on any thread. */
    void *context;
    qd_error *err;

    qd_status status;            /* Once it has run. */
    size_t output_bytes;         /* Likewise. */
    struct qd_errand *companion; /* The next one of its batch. */
} qd_errand;

size_t qd_errand_input_bytes(const qd_errand *errand, const qd_graph *graph);

/* The first size of all its inputs. It is 0, and the errand can join no batch, if they differ or any input is empty. */
size_t qd_errand_samples(const qd_errand *errand, const qd_graph *graph);

/* Whether the inputs of two that have samples agree past their first axes. */
bool qd_errands_match(const qd_errand *a, const qd_errand *b, const qd_graph *graph);

/* Runs `first` and its companions as one batch or, if that fails, one by one, so that each fails only by its own fault.
 */
void qd_errands_run(qd_errand *first, const qd_desk *desk);

#endif
