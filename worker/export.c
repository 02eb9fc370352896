#include "worker/export.h"

#include <string.h>

#include "archive/archive.h"
#include "base/clock.h"
#include "net/uri/local.h"
#include "net/uri/transfer.h"
#include "onnx/onnx.h"

#define MODEL_SUFFIX ".onnx"

enum {
    CLAIM_CHECK_INTERVAL_MS = 500
};

/* Where the files go */

typedef struct places {
    qd_uri data;
    qd_uri model;
    qd_uri report;
} places;

static qd_status name_places(const qd_uri *output, places *to, qd_error *err)
{
    if (qd_uri_path_ends_with(output, MODEL_SUFFIX)) {
        to->model = *output;
        QD_TRY(qd_uri_with_ending(output, strlen(MODEL_SUFFIX), ".report.json", &to->report, err));
    } else {
        size_t slashes = qd_uri_path_ends_with(output, "/") ? 1 : 0;
        QD_TRY(qd_uri_with_ending(output, slashes, "/model" MODEL_SUFFIX, &to->model, err));
        QD_TRY(qd_uri_with_ending(output, slashes, "/report.json", &to->report, err));
    }
    return qd_uri_with_ending(&to->model, 0, QD_DATA_SUFFIX, &to->data, err);
}

/* It is the files that must be allowed: the prefix DIR/ does not cover DIR itself. */
static qd_status admit_places(const qd_uri_policy *policy, const char *output_uri, places *to, qd_error *err)
{
    qd_uri output;
    QD_TRY(qd_uri_policy_parse(output_uri, &output, err));
    QD_TRY(name_places(&output, to, err));
    QD_TRY(qd_uri_policy_check(policy, &to->model, err));
    QD_TRY(qd_uri_policy_check(policy, &to->report, err));
    return qd_uri_policy_check(policy, &to->data, err);
}

qd_status qd_export_check(const qd_uri_policy *policy, const char *output_uri, qd_error *err)
{
    places to;
    QD_TRY(admit_places(policy, output_uri, &to, err));
    if (to.model.scheme == QD_SCHEME_FILE)
        QD_TRY_IN(qd_local_check(policy, &to.model, err), err, "%s", qd_uri_label_of(&to.model).text);
    return QD_OK;
}

/* Writing them */

static qd_status put_path(const qd_transfer *transfer, const char *path, const qd_uri *uri, qd_error *err)
{
    qd_region file;
    qd_status status = qd_region_open(path, "the result", &file, err);
    if (status == QD_OK)
        status = qd_uri_put(transfer, uri, qd_http_body_of_region(&file), err);
    qd_region_close(&file);
    return status;
}

/* The model names its data file, so it is unpacked under the name that it will have. */
static qd_status unpack_and_put(const qd_transfer *transfer, const char *tar_path, const qd_local_path *folder,
                                const places *to, qd_error *err)
{
    char final_path[PATH_MAX];
    char model[PATH_MAX];
    char data[PATH_MAX];
    QD_TRY(qd_uri_decode_path(&to->model, final_path, err));
    QD_TRY(qd_path_format(model, err, "%s%s", folder->text, strrchr(final_path, '/')));
    QD_TRY(qd_path_format(data, err, "%s" QD_DATA_SUFFIX, model));
    QD_TRY(qd_onnx_unpack(tar_path, model, err));
    QD_TRY(put_path(transfer, data, &to->data, err));
    return put_path(transfer, model, &to->model, err);
}

static qd_status put_model(const qd_export *export, const qd_transfer *transfer, const places *to, qd_error *err)
{
    qd_region file;
    qd_status status = qd_region_open(export->result_path, "the result", &file, err);
    bool is_tar = status == QD_OK && qd_archive_kind_of(&file) == QD_ARCHIVE_TAR;
    qd_region_close(&file);
    QD_TRY(status);
    if (!is_tar)
        return put_path(transfer, export->result_path, &to->model, err);

    qd_local_path folder;
    QD_TRY(qd_scratch_make_folder(&export->store->scratch, &folder, err));
    status = unpack_and_put(transfer, export->result_path, &folder, to, err);
    qd_local_path_remove(&folder);
    return status;
}

static qd_status put_all(const qd_export *export, const qd_transfer *transfer, qd_error *err)
{
    places to;
    QD_TRY(admit_places(transfer->policy, export->output_uri, &to, err));
    QD_TRY(put_model(export, transfer, &to, err));
    return qd_uri_put(transfer, &to.report, qd_http_body_of_text((char *)export->report), err);
}

typedef struct fence {
    const qd_export *export;
    double next_check_ms;
    bool is_void;
} fence;

/* It asks the store itself, so that a worker which was frozen past its lease finds out before its next step. */
static bool has_lost_claim(void *context)
{
    fence *self = context;
    qd_records *records = self->export->store->records;
    if (!self->is_void && qd_clock_ms() >= self->next_check_ms) {
        qd_error err;
        self->next_check_ms = qd_clock_ms() + CLAIM_CHECK_INTERVAL_MS;
        self->is_void = records->queue->check(records, self->export->claim, &err) == QD_CONFLICT;
    }
    return self->is_void;
}

qd_status qd_export_run(const qd_export *export, qd_error *err)
{
    fence guard = {.export = export};
    const qd_transfer transfer = {export->terms.policy, export->terms.retry_s, has_lost_claim, &guard};
    qd_status status = put_all(export, &transfer, err);
    return guard.is_void ? qd_fail(err, QD_CONFLICT, "the job has been cancelled, or given to another worker") : status;
}
