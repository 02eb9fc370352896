/* Runs a job again and again, with one allocation in every STRIDE failing in turn. Each run must either say that memory
 * ran out, or give the bytes of a run that met no failure. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "quant/job.h"
#include "tests/tools/faults.h"

static qd_status run_job(const qd_job_spec *spec, qd_digest *result, qd_error *err)
{
    json_t *report;
    QD_TRY(qd_job_run(spec, &report, err));
    json_decref(report);
    return qd_digest_file(spec->output_path, result, err);
}

static qd_status strain(const qd_job_spec *spec, size_t stride, qd_error *err)
{
    qd_digest wanted;
    QD_TRY(run_job(spec, &wanted, err));
    size_t total = faults->calls;
    for (size_t number = 1; number <= total; number += stride) {
        fail_allocations(number, number);
        qd_digest got;
        qd_status status = run_job(spec, &got, err);
        if (status == QD_OK && strcmp(got.hex, wanted.hex) != 0)
            return qd_fail(err, QD_INTERNAL, "the result has other bytes");
        if (status != QD_OK && status != QD_OUT_OF_MEMORY)
            return status;
    }
    printf("%zu\n", total);
    return QD_OK;
}

int main(int argc, char **argv)
{
    size_t stride = argc == 6 ? strtoul(argv[5], NULL, 10) : 0;
    if (stride == 0) {
        fprintf(stderr, "Usage: strain_job MODEL CALIBRATION CONFIG RESULT STRIDE\n");
        return 2;
    }
    qd_job_spec spec = {
        .model.path = argv[1],
        .calibration.path = argv[2],
        .config = json_loads(argv[3], 0, NULL),
        .output_path = argv[4],
    };
    qd_error err;
    qd_status status = qd_threads_create(1, &spec.threads, &err);
    if (status == QD_OK)
        status = strain(&spec, stride, &err);
    if (status != QD_OK)
        fprintf(stderr, "allocation %zu: %s: %s\n", faults->first, qd_status_code(status), err.message);
    qd_threads_destroy(spec.threads);
    json_decref(spec.config);
    return status != QD_OK;
}
