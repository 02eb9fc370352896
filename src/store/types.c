#include "store/types.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

static const char *const state_names[] = {
    [QD_JOB_QUEUED] = "queued", [QD_JOB_RUNNING] = "running",     [QD_JOB_SUCCEEDED] = "succeeded",
    [QD_JOB_FAILED] = "failed", [QD_JOB_CANCELLED] = "cancelled",
};

qd_id qd_id_from(const char *text)
{
    qd_id id = {{0}};
    snprintf(id.text, sizeof id.text, "%s", text);
    return id;
}

const char *qd_file_kind_name(qd_file_kind kind)
{
    return kind == QD_MODEL_FILE ? "model" : "dataset";
}

const char *qd_job_state_name(qd_job_state state)
{
    return state_names[state];
}

bool qd_job_state_parse(const char *name, qd_job_state *state)
{
    for (size_t i = 0; i < QD_COUNT(state_names); i++) {
        if (strcmp(state_names[i], name) == 0) {
            *state = (qd_job_state)i;
            return true;
        }
    }
    return false;
}

const char *qd_job_input_name(qd_job_input input)
{
    static const char *const names[QD_INPUT_COUNT] = {"model", "calibration", "validation"};
    return names[input];
}

void qd_job_record_deinit(qd_job_record *job)
{
    json_decref(job->config);
    job->config = NULL;
}

bool qd_job_has_moved(const qd_job_record *before, const qd_job_record *after)
{
    return before->state != after->state || strcmp(before->stage, after->stage) != 0 ||
           before->progress != after->progress || before->claims != after->claims;
}
