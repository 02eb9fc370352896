/* Who computes when. There is a seat for each thread of the pool, and a request runs, on its own thread, only while it
 * has one; the pool's helpers fill the seats that are empty. Requests wait in order of arrival, and only if all seats
 * are taken. One that gets a seat takes along those behind it that can share its batch.
 *
 * A run that has had its seat for a time slice loses it to one that waits, and queues again after its current operator.
 * So a slow request delays the others by little. Safe from any thread. */
#ifndef QD_API_INFERENCE_SCHEDULER_H
#define QD_API_INFERENCE_SCHEDULER_H

#include "api/inference/errand.h"
#include "base/histogram.h"

typedef struct qd_scheduler qd_scheduler;

/* A model, with what the scheduler keeps of it. It comes from loading.h. */
typedef struct qd_runner {
    qd_desk_terms terms;
    qd_charge mapped_weights;
    size_t runs; /* In progress, with a seat or not. */
    QD_LIST(qd_desk *) idle_desks;
    double growth; /* The bytes of outputs for each byte of inputs, in the last run. */
} qd_runner;

/* Destroys the program too. Only when no errand of it is left. */
void qd_runner_deinit(qd_runner *runner);

typedef struct qd_scheduler_options {
    qd_threads *threads; /* Must outlive the scheduler. */
    size_t max_batch;    /* The most requests in one run. */
    qd_device *device;
    qd_inference_limits limits;
} qd_scheduler_options;

qd_status qd_scheduler_create(qd_scheduler_options options, qd_scheduler **scheduler, qd_error *err);
void qd_scheduler_destroy(qd_scheduler *scheduler);

typedef struct qd_scheduler_load {
    size_t requests;                 /* That are computing, or waiting to. */
    const qd_histogram *batch_sizes; /* The requests in each run so far. */
} qd_scheduler_load;

qd_scheduler_load qd_scheduler_load_of(const qd_scheduler *scheduler);

/* Gives the caller a desk that the runner keeps for later runs; NULL if it has none. */
qd_desk *qd_scheduler_take_idle_desk(qd_scheduler *scheduler, qd_runner *runner);

/* Returns once the errand has been answered, or has failed. */
qd_status qd_scheduler_run(qd_scheduler *scheduler, qd_runner *runner, qd_errand errand);

#endif
