#include "store/description.h"

#include <string.h>

#include "base/json.h"

json_t *qd_json_timestamp(qd_timestamp moment)
{
    return moment ? json_string(qd_timestamp_format(moment).text) : json_null();
}

static json_t *describe_id(const qd_id *id)
{
    return qd_id_is_set(id) ? json_string(id->text) : json_null();
}

static json_t *describe_inputs(const qd_job_record *job)
{
    return json_pack("{s:o, s:o, s:o}", "model", describe_id(&job->inputs[QD_INPUT_MODEL]), "calibration",
                     describe_id(&job->inputs[QD_INPUT_CALIBRATION]), "validation",
                     describe_id(&job->inputs[QD_INPUT_VALIDATION]));
}

static json_t *describe_result(const qd_job_record *job)
{
    if (!qd_id_is_set(&job->result))
        return json_null();
    return json_pack("{s:s, s:o}", "model", job->result.text, "version",
                     job->version ? json_integer(job->version) : json_null());
}

static json_t *describe_error(const qd_error *error)
{
    if (error->status == QD_OK)
        return json_null();
    return json_pack("{s:s, s:o}", "code", qd_status_code(error->status), "detail", qd_json_text(error->message));
}

static json_t *without_query(json_t *config, const char *key)
{
    const char *uri = json_string_value(json_object_get(config, key));
    const char *query = uri ? strchr(uri, '?') : NULL;
    if (!query)
        return config;
    json_t *copy = json_deep_copy(config);
    copy = qd_json_with_member(copy, key, json_stringn(uri, (size_t)(query - uri)));
    json_decref(config);
    return copy;
}

static json_t *describe_config(json_t *config)
{
    return without_query(without_query(json_incref(config), "output_uri"), "callback_url");
}

json_t *qd_job_describe(const qd_job_record *job)
{
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s?, s:f, s:o, s:o, s:o, s:o, s:I, s:o, s:o, s:o}",
                     "id", job->id.text,
                     "state", qd_job_state_name(job->state),
                     "stage", job->stage[0] ? job->stage : NULL,
                     "progress", job->progress,
                     "inputs", describe_inputs(job),
                     "config", describe_config(job->config),
                     "result", describe_result(job),
                     "error", describe_error(&job->error),
                     "attempts", (json_int_t)job->attempts,
                     "created_at", qd_json_timestamp(job->created_at),
                     "started_at", qd_json_timestamp(job->started_at),
                     "finished_at", qd_json_timestamp(job->finished_at));
    /* clang-format on */
}
