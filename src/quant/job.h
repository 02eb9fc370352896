/* A quantization job, from files to a file and a report. It knows nothing of HTTP, queues or the store. */
#ifndef QD_QUANT_JOB_H
#define QD_QUANT_JOB_H

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/threads.h"

/* `stage` is a static string: "load", "prepare", "plan", "analyse", "search", "emit" or "verify". `fraction` is of the
 * whole job, from 0 to 1, and never goes back. It is called on the job's own thread, up to once for each feed. */
typedef void qd_progress(void *context, const char *stage, double fraction);

typedef struct qd_job_file {
    const char *path; /* NULL if there is no such file. */
    const char *id;   /* Its SHA-256 in hex, for the report. */
} qd_job_file;

typedef struct qd_job_spec {
    qd_job_file model;
    qd_job_file calibration;
    qd_job_file validation;
    json_t *config; /* An object, or NULL for the defaults. Not changed. */
    /* Whether the paths are the user's own, so that external data is read and written beside them. If not, a model
     * with external data is an archive, and so is such a result (onnx/onnx.h). */
    bool data_is_beside;

    /* Only for qd_job_run. */
    const char *output_path;
    const char *report_path; /* Where the caller will put the report, which must not be the model's data; or NULL. */
    const char *page_path;   /* Likewise for the report as a page. */
    qd_threads *threads;
    const char *device; /* These two are for qd_choose_device, unless the config has a wish of its own. */
    size_t device_turn;
    qd_progress *progress; /* May be NULL. */
    void *progress_context;
} qd_job_spec;

/* Makes every check that needs no run of the model: the config, the operators, the rules, and the datasets' fit.
 * Gives the config with its defaults filled in, which is itself a valid config. Safe from any thread. */
qd_status qd_job_check(const qd_job_spec *spec, json_t **config, qd_error *err);

/* Makes those checks, runs the job, writes the result to `output_path`, which is no pipe or device, and gives the
 * report. A file that is there already is replaced only by a result that has run. A job on a large model keeps
 * its scratch files in the same folder. */
qd_status qd_job_run(const qd_job_spec *spec, json_t **report, qd_error *err);

#endif
