/* A job's datasets: opening them, warning of their flaws, and deciding which samples serve for what. */
#ifndef QD_QUANT_JOB_DATA_H
#define QD_QUANT_JOB_DATA_H

#include "quant/config/config.h"
#include "quant/job.h"
#include "quant/judge/judge.h"
#include "quant/plan.h"
#include "quant/samples.h"
#include "quant/workshop.h"

typedef struct qd_job_data {
    qd_dataset *calibration; /* Either is NULL if the job has none. */
    qd_dataset *validation;
    size_t calibration_samples; /* As far as they have been counted. */
    qd_samples shaping;
    qd_samples judging;
    bool is_held_out; /* Whether the samples that judge are not those that shape. */
} qd_job_data;

/* Opens the datasets, checks that they fit the graph, and fills in the config's preprocessing of images. `shop` is NULL
 * if the job is only checked: the files are then checked too, and nothing is warned of. Deinit it even on failure. */
qd_status qd_job_data_init(qd_job_data *data, const qd_job_spec *spec, qd_workshop *shop, const qd_graph *graph,
                           qd_config *config, qd_error *err);
void qd_job_data_deinit(qd_job_data *data);

/* Counts the samples, and warns of those that are left over or suspect. */
qd_status qd_job_data_inspect(qd_job_data *data, qd_workshop *shop, const qd_graph *graph, qd_error *err);

/* After that: chooses the samples that shape the result and those that judge it, and warns if too few set ranges. */
void qd_job_data_divide(qd_job_data *data, qd_workshop *shop, const qd_graph *graph, const qd_plan *plan);

/* Once the result has been judged. */
void qd_warn_of_few_judges(const qd_job_data *data, qd_workshop *shop, const qd_judge *judge, bool has_budget);

#endif
