/* Copies a job's result and report to its `output_uri`. That names either the model, if it ends in .onnx, or a folder:
 *
 *     DIR/NAME.onnx    NAME.onnx.data     NAME.report.json
 *     DIR/model.onnx   model.onnx.data    report.json
 *
 * Safe from any thread. */
#ifndef QD_WORKER_EXPORT_H
#define QD_WORKER_EXPORT_H

#include "store/store.h"

typedef struct qd_uri_policy qd_uri_policy;

/* Makes every check that sends and changes nothing. */
qd_status qd_export_check(const qd_uri_policy *policy, const char *output_uri, qd_error *err);

typedef struct qd_export_terms {
    const qd_uri_policy *policy;
    double retry_s; /* For each file. */
} qd_export_terms;

typedef struct qd_export {
    qd_export_terms terms;
    qd_store *store;
    const qd_claim *claim;
    const char *output_uri;
    const char *result_path; /* An .onnx file, or a tar of one and its data. */
    const char *report;
} qd_export;

/* Writes the data, the model and the report, in that order, so that whoever sees one finds those before it.
 * It breaks off with QD_CONFLICT within about a second of the claim's becoming void. */
qd_status qd_export_run(const qd_export *export, qd_error *err);

#endif
