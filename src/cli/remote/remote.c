#include "cli/remote/remote.h"

#include <stdlib.h>
#include <string.h>

#include "base/chance.h"
#include "base/json_text.h"
#include "cli/remote/download.h"
#include "cli/remote/follow.h"
#include "cli/remote/interrupt.h"
#include "cli/remote/upload.h"
#include "store/types.h"

typedef struct remote_job {
    const qd_job_spec *spec;
    qd_link link;
    qd_digest model;
    qd_digest calibration;
    qd_digest validation;
    char path[PATH_MAX]; /* "/jobs/ID", once the service has taken it. */
    qd_id result;
    qd_error late_failure; /* Unless its status is QD_OK, why a job that has a result failed. */
} remote_job;

qd_status qd_remote_parse_url(const char *text, void *options, qd_error *err)
{
    /* The text is not quoted, in case it has a secret. */
    if (!qd_http_is_url(text))
        return qd_fail(err, QD_INVALID_REQUEST, "the URL must start with http:// or https://, and a host");
    if (strpbrk(text, "@?#"))
        return qd_fail(err, QD_INVALID_REQUEST,
                       "the URL may have no user, query or fragment; a token goes in --token-file or %s",
                       QD_TOKEN_VARIABLE);
    ((qd_remote_options *)options)->url = text;
    return QD_OK;
}

/* Submitting */

static qd_status upload_inputs(remote_job *self, qd_error *err)
{
    const qd_job_spec *spec = self->spec;
    qd_onnx_source source = {spec->model.path, .data_is_beside = true,
                             .outputs = {spec->output_path, spec->report_path, spec->page_path}};
    char data_path[PATH_MAX];
    QD_TRY(qd_path_format(data_path, err, "%s" QD_DATA_SUFFIX, spec->output_path));
    const char *external_data = json_string_value(json_object_get(spec->config, "external_data"));
    if (!external_data || strcasecmp(external_data, "never") != 0)
        source.outputs[3] = data_path;

    QD_TRY(qd_upload_model(&self->link, source, &self->model, err));
    if (spec->calibration.path)
        QD_TRY(qd_upload_dataset(&self->link, spec->calibration.path, &self->calibration, err));
    if (spec->validation.path)
        QD_TRY(qd_upload_dataset(&self->link, spec->validation.path, &self->validation, err));
    return QD_OK;
}

/* Gives text for free(), or NULL. Numbers keep all their digits, unlike those that are shown to people. */
static char *write_order(const remote_job *self)
{
    const qd_job_spec *spec = self->spec;
    json_t *order = json_pack("{s:s, s:s*, s:s*, s:O*}", "model", self->model.hex, "calibration",
                              spec->calibration.path ? self->calibration.hex : NULL, "validation",
                              spec->validation.path ? self->validation.hex : NULL, "config", spec->config);
    char *text = qd_json_dump(order, JSON_COMPACT);
    json_decref(order);
    return text;
}

/* With one key for all the tries, an answer that is lost makes no second job. */
static qd_status post_order(qd_link *link, char *order, json_t **job, qd_error *err)
{
    qd_digest chance;
    QD_TRY(qd_chance_draw(&chance, err));
    char key[128];
    snprintf(key, sizeof key, "Idempotency-Key: %s", chance.hex);

    /* Even after an interrupt, since only the answer says which job to cancel. */
    link->must_finish = true;
    qd_status status =
        qd_link_ask(link, &(qd_link_call){"POST", "/quantize", key, .body = qd_http_body_of_text(order)}, job, err);
    link->must_finish = false;
    return status;
}

static qd_status submit(remote_job *self, qd_error *err)
{
    char *order = write_order(self);
    json_t *job = NULL;
    qd_status status = order ? post_order(&self->link, order, &job, err) : qd_fail_memory(err);
    free(order);
    QD_TRY(status);
    const char *id = json_string_value(json_object_get(job, "id"));
    status = id ? qd_path_format(self->path, err, "/jobs/%s", id)
                : qd_fail(err, QD_URI_FAILED, "%s did not answer with a job", self->link.url);
    json_decref(job);
    return status;
}

/* Waiting */

static qd_status cancel(remote_job *self, qd_error *err)
{
    char path[PATH_MAX];
    QD_TRY(qd_path_format(path, err, "%s/cancel", self->path));
    self->link.must_finish = true;
    QD_TRY_IN(qd_link_try(&self->link, &(qd_link_call){"POST", .path = path}, NULL, err), err,
              "interrupted, but the job could not be cancelled");
    return qd_fail(err, QD_CONFLICT, "interrupted: the job is cancelled");
}

/* A job may fail and have a result. If it only missed its budget, its report will say so. */
static qd_status read_outcome(const json_t *job, remote_job *self, qd_error *err)
{
    const json_t *error = json_object_get(job, "error");
    const char *model = json_string_value(json_object_get(json_object_get(job, "result"), "model"));
    if (model) {
        self->result = qd_id_from(model);
        if (json_is_object(error) && qd_link_fail_as(error, &self->late_failure) == QD_BUDGET_NOT_MET)
            self->late_failure.status = QD_OK;
        return QD_OK;
    }
    return json_is_object(error) ? qd_link_fail_as(error, err)
                                 : qd_fail(err, QD_CONFLICT, "the job was cancelled on the service");
}

static qd_status submit_and_await(remote_job *self, qd_error *err)
{
    QD_TRY(submit(self, err));
    qd_link_tell(&self->link, "the job is %s%s", self->link.url, self->path);
    json_t *job;
    qd_status status = qd_follow_job(&self->link, self->path, &job, err);
    if (status != QD_OK)
        return qd_interrupt_is_pending() ? cancel(self, err) : status;
    status = read_outcome(job, self, err);
    json_decref(job);
    return status;
}

static qd_status obtain_result(remote_job *self, qd_error *err)
{
    QD_TRY(upload_inputs(self, err));
    /* Until now there was nothing to undo. */
    qd_interrupt_defer();
    qd_status status = submit_and_await(self, err);
    bool has_lost_an_input = status == QD_DAMAGED || (status == QD_NOT_FOUND && !self->path[0]);
    if (!has_lost_an_input)
        return status;

    qd_link_tell(&self->link, "%s (sending the inputs again)", err->message);
    self->link.sends_all = true;
    QD_TRY(upload_inputs(self, err));
    return submit_and_await(self, err);
}

static qd_status run(remote_job *self, json_t **report, qd_error *err)
{
    QD_TRY(obtain_result(self, err));
    char path[PATH_MAX];
    QD_TRY(qd_path_format(path, err, "%s/report", self->path));
    QD_TRY(qd_link_ask(&self->link, &(qd_link_call){"GET", .path = path}, report, err));
    QD_TRY(qd_download_model(&self->link, self->result.text, self->spec->output_path, err));
    if (self->late_failure.status == QD_OK)
        return QD_OK;
    return qd_fail(err, self->late_failure.status, "%s is written, but the job failed: %s", self->spec->output_path,
                   self->late_failure.message);
}

qd_status qd_remote_run(const qd_remote_options *options, const qd_job_spec *spec, json_t **report, qd_error *err)
{
    remote_job self = {.spec = spec};
    qd_status status = qd_link_init(&self.link, options, err);
    if (status == QD_OK)
        status = run(&self, report, err);
    qd_link_deinit(&self.link);
    return status;
}
